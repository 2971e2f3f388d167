"""Small MLPs on a CPU: each layer sums the weights of its inputs that are not 0.

Most cells of a board are empty, and after a ReLU half the units are off. In a trained network, far more are.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from selfplay.kernels import cpu_has, kernel
from selfplay.kernels.vectors import (
    LANES,
    SET_BITS,
    add_scaled,
    append_set_bits,
    load,
    outside,
    store,
    tiled,
    zeros,
)
from selfplay.networks.definition import Arrays
from selfplay.networks.export.graph import FEATURES, WEIGHT_PREFIX, Graph

# Larger weights leave the fastest caches, and then a dense product wins.
MOST_HIDDEN_WEIGHTS = 40_000
MOST_FIRST_OR_LAST_WEIGHTS = 160_000
_ROWS_AT_ONCE = 128
# One sum would wait for its own last step. Without AVX-512 it takes enough registers not to.
_TWO_SUMS = cpu_has("avx512f")


class Layer(NamedTuple):
    weight: str
    bias: str
    follows_relu: bool


@functools.lru_cache(16)
def layers_of(graph: Graph) -> tuple[Layer, ...]:
    """Empty, unless the graph is nothing but dense layers and ReLUs, whose result is split into the outputs."""
    nodes = [node for node in graph.model.graph.node if node.op_type != "Constant"]
    weights = {each.name for each in graph.model.graph.input} - {FEATURES}
    layers, given, follows_relu = list[Layer](), FEATURES, False
    for node in nodes:
        options = {each.name: each.i or each.f for each in node.attribute}
        if node.input[:1] != [given]:
            break
        if node.op_type == "Split" and node is nodes[-1]:
            is_whole = options == {"axis": 1} and node.output == graph.outputs and not follows_relu
            return tuple(layers) if is_whole else ()
        is_dense = node.op_type == "Gemm" and options == {"alpha": 1, "beta": 1, "transB": 1}
        if is_dense and len(node.input) == 3 and weights.issuperset(node.input[1:]):
            weight, bias = (name.removeprefix(WEIGHT_PREFIX) for name in node.input[1:])
            layers.append(Layer(weight, bias, follows_relu))
        elif node.op_type != "Relu":
            break
        given, follows_relu = node.output[0], not is_dense
    return ()


def suits(layers: Sequence[Layer], weights: Arrays) -> bool:
    return bool(layers) and all(
        weights[layer.weight].size
        <= (MOST_HIDDEN_WEIGHTS if 0 < index < len(layers) - 1 else MOST_FIRST_OR_LAST_WEIGHTS)
        and weights[layer.bias].shape == weights[layer.weight].shape[:1]
        for index, layer in enumerate(layers)
    )


class SparseMLP:
    """From float32 [n, inputs] to each output [n, size]. `sizes` are in the order of the last layer's units."""

    def __init__(self, layers: Sequence[Layer], weights: Arrays, sizes: dict[str, int]) -> None:
        self._layers = [
            (*tiled(weights[layer.weight], weights[layer.bias]), -np.inf if layer.follows_relu else 0.0)
            for layer in layers
        ]
        ends = np.cumsum(list(sizes.values()))
        self._columns = {name: slice(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)}
        self._inputs = self._layers[0][0].shape[1]
        self._room = _ROWS_AT_ONCE * max(tiles.shape[1] for tiles, _, _ in self._layers) + 8

    def __call__(self, hidden: np.ndarray) -> Arrays:
        if hidden.shape[1:] != (self._inputs,):  # the kernel checks no bounds
            raise ValueError(
                f"The network takes {self._inputs} features a row, not an array of {hidden.shape}."
            )
        listed, ends = np.empty(self._room, np.uint32), np.empty(_ROWS_AT_ONCE, np.int64)
        for tiles, bias, low in self._layers:
            sums = np.empty((len(hidden), len(bias)), np.float32)
            _sum_rows(hidden, low, tiles, bias, _TWO_SUMS, SET_BITS, listed, ends, sums)
            hidden = sums
        return {name: hidden[:, columns].copy() for name, columns in self._columns.items()}


@kernel
def _sum_rows(
    inputs: np.ndarray,
    low: float,
    tiles: np.ndarray,
    bias: np.ndarray,
    two_sums: bool,
    table: np.ndarray,
    listed: np.ndarray,
    ends: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Inputs from `low` to 0 count as 0. A tile serves many rows in turn, while it is in the fastest cache."""
    size = tiles.shape[1]
    for first in range(0, len(inputs), len(ends)):
        rows, end = range(first, min(first + len(ends), len(inputs))), 0
        for row in rows:
            values = inputs[row]
            for index in range(0, size - 7, 8):
                end = append_set_bits(listed, end, table, outside(values, index, low), index)
            for index in range(size - size % 8, size):
                listed[end] = index
                end += not low <= values[index] <= 0
            ends[row - first] = end
        for tile in range(len(tiles)):
            weights, place = tiles[tile], 0
            for row in rows:
                values, end, total = inputs[row], ends[row - first], load(bias, tile * LANES)
                if two_sums:
                    other = zeros()
                    while place + 1 < end:
                        one, two = listed[np.uint64(place)], listed[np.uint64(place + 1)]
                        total = add_scaled(total, values[one], load(weights, one * LANES))
                        other = add_scaled(other, values[two], load(weights, two * LANES))
                        place += 2
                    total = add_scaled(total, 1, other)
                while place < end:
                    one = listed[np.uint64(place)]
                    total = add_scaled(total, values[one], load(weights, one * LANES))
                    place += 1
                store(sums[row], tile * LANES, total)
