"""Permutations that may be symmetries: of a board in the tensor, or of a board of actions."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from selfplay.games.base import GameSpec

_SMALLEST_SIDE = 3
# The rotations and reflections of square grids, and of hexagonal ones in axial coordinates, are among these.
_TURNS = [
    np.reshape(entries, (2, 2))
    for entries in itertools.product((0, 1, -1), repeat=4)
    if abs(entries[0] * entries[3] - entries[1] * entries[2]) == 1
]


class _Layout(NamedTuple):
    """Numbers in this order. Any that are left over come last, and never move."""

    planes_before: int
    rows: int
    columns: int
    planes_after: int


def board_shape(spec: GameSpec) -> tuple[int, int] | None:
    """Rows and columns: the tensor's last two axes, or else its first two, if they look like a board's."""
    shape = spec.tensor_shape
    for rows, columns in (shape[-2:], shape[:2]) if len(shape) in (2, 3) else ():
        if max(_SMALLEST_SIDE, max(rows, columns) / 2) <= min(rows, columns):
            return rows, columns
    return None


def feature_guesses(spec: GameSpec, varies: np.ndarray) -> Iterator[np.ndarray]:
    """int64 [features] each. `varies` says which features were seen to change."""
    shape, size, layouts = spec.tensor_shape, math.prod(spec.tensor_shape), []
    if not board_shape(spec):  # it may be planes of a square board, flattened
        sides = [side for side in range(math.isqrt(size), _SMALLEST_SIDE - 1, -1) if size % side**2 == 0]
        for side in sides[:2]:
            layouts += [_Layout(size // side**2, side, side, 1), _Layout(1, side, side, size // side**2)]
    layouts += [
        _Layout(math.prod(shape[:axis]), shape[axis], shape[axis + 1], math.prod(shape[axis + 2 :]))
        for axis in reversed(range(len(shape) - 1))
    ]
    return _guesses(layouts, varies)


def action_guesses(is_met: np.ndarray) -> Iterator[np.ndarray]:
    """int64 [actions] each, for actions that count a board's cells or columns. A last one may be a pass."""
    actions = len(is_met)
    layouts = [
        _Layout(1, rows, cells // rows, 1)
        for cells in ([actions] if math.isqrt(actions) ** 2 == actions else [actions, actions - 1])
        for rows in range(cells, 0, -1)
        if cells % rows == 0 and (rows == 1 or cells <= 2 * rows**2 <= 4 * cells)
    ]
    return _guesses(layouts, is_met)


def _guesses(layouts: list[_Layout], is_used: np.ndarray) -> Iterator[np.ndarray]:
    for layout in layouts:
        size, planes = math.prod(layout), (layout.planes_before, -1, layout.planes_after)
        for cells in _board_orders(is_used[:size].reshape(layout).max(axis=(0, 3))):
            order = np.arange(len(is_used))
            order[:size] = order[:size].reshape(planes)[:, cells].ravel()
            yield order


def _board_orders(is_used: np.ndarray) -> Iterator[np.ndarray]:
    """int64 [cells] each: of the whole rectangle, of a triangle or hexagon within it, and of a board of boards."""
    yield from _turned(np.ones_like(is_used))
    if is_used.any() and not is_used.all():
        yield from _turned(is_used)
    side = math.isqrt(len(is_used))
    if side > 1 and is_used.shape == (side**2, side**2):
        for order in _turned(np.ones((side, side), np.bool_)):
            yield (order[:, None] * side**2 + order).ravel()


def _turned(region: np.ndarray) -> Iterator[np.ndarray]:
    """The orders of the cells that put the region onto itself, and leave the others in place."""
    cells, points = np.flatnonzero(region), np.argwhere(region)
    for turn in _TURNS:
        moved = points @ turn
        moved += points.min(axis=0) - moved.min(axis=0)
        if (moved < region.shape).all() and region[tuple(moved.T)].all():
            order = np.arange(region.size)
            order[cells] = np.ravel_multi_index(tuple(moved.T), region.shape)
            yield order
