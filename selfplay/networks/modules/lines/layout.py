"""Inputs that state what the rules of Connect Four say of a position, two plies ahead at most.

Each is 0 or 1, and is a fixed linear function of the stones, clipped. So they are fixed layers at the front of
the network: features stay plain stone planes, and an exported model needs no code beside it.
"""

import functools
import itertools
from typing import NamedTuple

import numpy as np

_VETO = 60  # outweighs any count of stones or lines
_COUNTS_STATED = 3


class Layer(NamedTuple):
    weight: np.ndarray  # float32 [outputs, inputs], whole numbers
    bias: np.ndarray  # float32 [outputs]


class LineLayers(NamedTuple):
    """Each layer's results for the mover come before the opponent's."""

    near: Layer
    """From the features: a line that one side alone holds lacks one stone."""
    threats: Layer
    """From the features and `near`: an empty cell would complete a line."""
    others: Layer
    """From the features: a line that one side alone holds has at least so many stones; a cell is playable."""


class LineLayout(NamedTuple):
    """Where each kind of input starts, when the features and the three layers' results stand in a row."""

    cells: np.ndarray  # uint32 [lines, length]
    columns: int
    counts: np.ndarray  # int64 [stated]: the numbers of stones that a held line is said to have at least
    first_held: np.ndarray  # int64 [stated]
    first_threat: int
    first_playable: int


@functools.cache
def line_layout(rows: int, columns: int, length: int) -> LineLayout:
    steps = np.arange(length)
    lines = [
        (row + up * steps) * columns + column + right * steps
        for row, column in np.ndindex(rows, columns)
        for up, right in ((0, 1), (1, 0), (1, 1), (1, -1))
        if row + up * steps[-1] < rows and 0 <= column + right * steps[-1] < columns
    ]
    fewer = range(max(1, length - _COUNTS_STATED), length - 1)
    cells, held = rows * columns, 2 * len(lines)
    sizes = [2 * cells + 2, held, 2 * cells, *(held for _ in fewer)]
    near, threats, *others, playable = itertools.accumulate(sizes)
    return LineLayout(
        np.array(lines, np.uint32),
        columns,
        np.array([length - 1, *fewer]),
        np.array([near, *others]),
        threats,
        playable,
    )


@functools.cache
def line_layers(rows: int, columns: int, length: int) -> LineLayers:
    layout, cells = line_layout(rows, columns, length), rows * columns
    lines = np.eye(cells)[layout.cells].sum(axis=1)
    own, other = np.eye(cells, 2 * cells + 2), np.eye(cells, 2 * cells + 2, cells)
    occupied = own + other
    held = np.vstack([lines @ (own - _VETO * other), lines @ (other - _VETO * own)])
    counts = layout.counts[1:]
    playable = (np.eye(cells, k=-columns) - np.eye(cells)) @ occupied
    layers = [
        (held, np.full(len(held), 2 - length)),
        (np.hstack([-_VETO * np.tile(occupied, (2, 1)), np.kron(np.eye(2), lines.T)]), np.zeros(2 * cells)),
        (
            np.vstack([*(held for _ in counts), playable]),
            np.concatenate(
                [*(np.full(len(held), 1 - count) for count in counts), np.arange(cells) < columns]
            ),
        ),
    ]
    return LineLayers(*(Layer(weight.astype(np.float32), bias.astype(np.float32)) for weight, bias in layers))
