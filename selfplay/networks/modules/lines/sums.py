"""The first layer of a network with line inputs, on a CPU: the sum of the weights of the inputs that are 1.

About one input in eight is, so this gives what the fixed layers and a dense product would, in a fraction of the time.
"""

from collections.abc import Iterator

import numpy as np

from selfplay.kernels import kernel
from selfplay.kernels.vectors import (
    LANES,
    SET_BITS,
    add_scaled,
    aligned_zeros,
    append_set_bits,
    load,
    store,
    sum_of_rows,
    tiled,
)
from selfplay.networks.definition import Arrays, Definition
from selfplay.networks.modules.lines.layout import Layer, LineLayout, line_layout

_ROWS_AT_ONCE = 256
# Times eight bytes of 0 or 1, this leaves them as the bits of the top byte.
_GATHER_BITS = 0x0102040810204080


class LineSums:
    """From features [n, features] to the layer's results [n, width]."""

    LAYER = "trunk.layers.0"

    @classmethod
    def of(cls, definition: Definition, weights: Arrays, rounded: bool) -> "LineSums":
        layout = line_layout(*definition.spec.tensor_shape[1:], definition.args["line"])
        return cls(layout, Layer(weights[f"{cls.LAYER}.weight"], weights[f"{cls.LAYER}.bias"]), rounded)

    def __init__(self, layout: LineLayout, layer: Layer, rounded: bool = False) -> None:
        """`rounded` weights have 16 bits, and take half as long to read. No sum of them can overflow."""
        self._layout = layout
        self._width, self._inputs = layer.weight.shape
        weight, self._step = layer.weight, 1.0
        if rounded:
            most = max(weight.clip(min=0).sum(axis=1).max(), -weight.clip(max=0).sum(axis=1).min(), 1e-6)
            self._step = float(most) / max(1, np.iinfo(np.int16).max - self._inputs)
            weight = np.rint(weight / self._step).astype(np.int16)
        self._tiles, self._bias = tiled(weight, layer.bias)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        if features.shape[1:] != (width := self._layout.first_held[0],):  # the kernel checks no bounds
            raise ValueError(f"The network takes {width} features a row, not an array of {features.shape}.")
        sums = np.empty((len(features), len(self._bias)), np.float32)
        ones = np.empty(_ROWS_AT_ONCE * self._inputs + 8, np.uint32)
        packed = np.empty((-(-self._inputs // 8), _ROWS_AT_ONCE), np.uint8)
        for rows, flags in self._flags(features):
            ends = np.empty(len(sums[rows]), np.int64)
            _list_ones(flags, SET_BITS, packed, ones, ends)
            _sum_weights(ones, ends, self._tiles, self._step, self._bias, sums[rows])
        return np.ascontiguousarray(sums[:, : self._width])

    def weight_gradient(self, features: np.ndarray, sums_gradient: np.ndarray) -> np.ndarray:
        """[width, inputs]"""
        if padding := len(self._bias) - self._width:
            sums_gradient = np.pad(sums_gradient, ((0, 0), (0, padding)))
        gradient, parts = aligned_zeros(*self._tiles.shape), aligned_zeros(_ROWS_AT_ONCE, LANES)
        listed, ends = np.empty(_ROWS_AT_ONCE * self._inputs + 8, np.uint32), np.empty(self._inputs, np.int64)
        for rows, flags in self._flags(features):
            _spread_gradient(flags, SET_BITS, sums_gradient[rows], listed, ends, parts, gradient)
        return gradient.transpose(0, 2, 1).reshape(-1, self._inputs)[: self._width]

    def _flags(self, features: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        sizes, flags = (
            np.zeros((count, _ROWS_AT_ONCE), np.uint8) for count in (2, -(-self._inputs // 8) * 8)
        )
        for first in range(0, len(features), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            _mark_inputs(self._layout, features[rows], sizes, flags)
            yield rows, flags


@kernel
def _mark_inputs(layout: LineLayout, features: np.ndarray, sizes: np.ndarray, flags: np.ndarray) -> None:
    """Write uint8 [inputs, rows]. Each innermost loop runs along the rows, so it compiles to vector instructions."""
    rows, cells = len(features), features.shape[1] // 2 - 1
    for row in range(rows):
        for feature in range(features.shape[1]):
            flags[feature, row] = features[row, feature] != 0
    for cell in range(cells):
        own, other, playable = flags[cell], flags[cells + cell], flags[layout.first_playable + cell]
        for row in range(rows):
            playable[row] = (own[row] | other[row]) ^ 1
    flags[layout.first_threat : layout.first_threat + 2 * cells] = 0

    lines = len(layout.cells)
    for line in range(lines):
        for side in range(2):
            sizes[side] = 0
            for cell in layout.cells[line]:
                size, stones = sizes[side], flags[side * cells + cell]
                for row in range(rows):
                    size[row] += stones[row]
        for side in range(2):
            size, against = sizes[side], sizes[1 - side]
            for stated, count in enumerate(layout.counts):
                held, least = flags[layout.first_held[stated] + side * lines + line], np.uint8(count)
                for row in range(rows):
                    held[row] = (size[row] >= least) & (against[row] == 0)
            near = flags[layout.first_held[0] + side * lines + line]
            for cell in layout.cells[line]:
                threat, empty = (
                    flags[layout.first_threat + side * cells + cell],
                    flags[layout.first_playable + cell],
                )
                for row in range(rows):
                    threat[row] |= near[row] & empty[row]

    # So far `playable` has meant empty.
    for cell in range(layout.columns, cells):
        below, playable = cell - layout.columns, flags[layout.first_playable + cell]
        own, other = flags[below], flags[cells + below]
        for row in range(rows):
            playable[row] &= own[row] | other[row]


@kernel
def _list_ones(
    flags: np.ndarray, table: np.ndarray, packed: np.ndarray, ones: np.ndarray, ends: np.ndarray
) -> None:
    """List each row's inputs that are 1, and write where its list ends."""
    words, end = flags.view(np.uint64), 0
    for index in range(len(packed)):
        for word in range(-(-len(ends) // 8)):  # eight rows at once
            bits = np.uint64(0)
            for bit in range(8):
                bits |= words[8 * index + bit, word] << np.uint64(bit)
            packed[index].view(np.uint64)[word] = bits
    for row in range(len(ends)):
        for index in range(len(packed)):
            end = append_set_bits(ones, end, table, packed[index, row], 8 * index)
        ends[row] = end


@kernel
def _sum_weights(
    ones: np.ndarray, ends: np.ndarray, tiles: np.ndarray, step: float, bias: np.ndarray, sums: np.ndarray
) -> None:
    """A tile serves all rows in turn, while it is in the cache."""
    for tile in range(len(tiles)):
        weights, start = tiles[tile], 0
        for row, end in enumerate(ends):
            total = sum_of_rows(weights, ones, start, end)
            store(sums[row], tile * LANES, add_scaled(load(bias, tile * LANES), step, total))
            start = end


@kernel
def _spread_gradient(
    flags: np.ndarray,
    table: np.ndarray,
    sums_gradient: np.ndarray,
    listed: np.ndarray,
    ends: np.ndarray,
    parts: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """An input's gradient is the sum of those of the rows in which it is 1."""
    rows, end = len(sums_gradient), 0
    for index in range(len(ends)):
        flags[index, rows:] = 0
        eights = flags[index].view(np.uint64)
        for eight in range(-(-rows // 8)):
            byte = eights[eight] * np.uint64(_GATHER_BITS) >> np.uint64(56)
            end = append_set_bits(listed, end, table, np.int64(byte), 8 * eight)
        ends[index] = end
    for tile in range(len(gradient)):
        for row in range(rows):
            store(parts, row * LANES, load(sums_gradient[row], tile * LANES))
        sums, start = gradient[tile], 0
        for index, end in enumerate(ends):
            total = sum_of_rows(parts, listed, start, end)
            store(sums, index * LANES, add_scaled(load(sums, index * LANES), 1, total))
            start = end
