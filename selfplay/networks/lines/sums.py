"""The first layer of a network with line inputs, on a CPU: the sum of the weights of the inputs that are 1.

About one input in eight is, so this gives what the fixed layers and a dense product would, in a fraction of the time.
"""

import numpy as np

from selfplay.kernels import inlined, kernel
from selfplay.networks.definition import Arrays, Definition
from selfplay.networks.lines.layout import Layer, LineLayout, line_layout
from selfplay.vectors import LANES, add_scaled, aligned_zeros, load, store, tiled

# A cell counts 1 for the mover's stone and this for the opponent's, so that one sum along a line counts both.
_OPPONENT = 1024
_ROWS_AT_ONCE = 128


class LineSums:
    """From features [n, features] to the layer's results [n, width]."""

    LAYER = "trunk.layers.0"

    @classmethod
    def of(cls, definition: Definition, weights: Arrays) -> "LineSums":
        layout = line_layout(*definition.spec.tensor_shape[1:], definition.args["line"])
        return cls(layout, Layer(weights[f"{cls.LAYER}.weight"], weights[f"{cls.LAYER}.bias"]))

    def __init__(self, layout: LineLayout, layer: Layer) -> None:
        self._layout = layout
        self._width, self._inputs = layer.weight.shape
        self._tiles, self._bias = tiled(*layer)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        if features.shape[1:] != (width := self._layout.first_held[0],):  # the kernel checks no bounds
            raise ValueError(f"The network takes {width} features a row, not an array of {features.shape}.")
        sums = np.empty((len(features), len(self._bias)), np.float32)
        _sum_weights(self._layout, features, self._tiles, self._bias, *self._lists(), sums)
        return np.ascontiguousarray(sums[:, : self._width])

    def weight_gradient(self, features: np.ndarray, sums_gradient: np.ndarray) -> np.ndarray:
        """[width, inputs]"""
        if padding := len(self._bias) - self._width:
            sums_gradient = np.pad(sums_gradient, ((0, 0), (0, padding)))
        gradient = aligned_zeros(*self._tiles.shape)
        rows_of = np.empty((self._inputs, _ROWS_AT_ONCE), np.uint8)
        parts = aligned_zeros(_ROWS_AT_ONCE, LANES)
        _spread_gradient(self._layout, features, sums_gradient, self._lists()[0], rows_of, parts, gradient)
        return gradient.transpose(0, 2, 1).reshape(-1, self._inputs)[: self._width]

    def _lists(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scratch, counts = np.empty((4, self._inputs), np.uint32), np.empty(_ROWS_AT_ONCE, np.int64)
        return scratch, np.empty(_ROWS_AT_ONCE * self._inputs, np.uint32), counts


@inlined
def _list_ones(layout: LineLayout, features: np.ndarray, scratch: np.ndarray, ones: np.ndarray) -> int:
    """Write the inputs that are 1 to `ones`, and return their number.

    Where a guess would often be wrong there is no branch: an entry is written, and counted only if it belongs.
    """
    stones, held = scratch[0], scratch[1]
    cells, count = len(features) // 2 - 1, 0
    for feature in range(len(features)):
        ones[count] = feature
        count += features[feature] != 0
    for cell in range(cells):
        stones[cell] = np.uint32(features[cell]) + _OPPONENT * np.uint32(features[cells + cell])
    for cell in range(cells):
        ones[count] = layout.first_playable + cell
        count += (stones[cell] == 0) & (cell < layout.columns or stones[cell - layout.columns] != 0)

    lines, length = layout.cells.shape
    found = 0
    for line in range(lines):
        total = 0
        for place in range(length):
            total += stones[layout.cells[line, place]]
        own, other = total % _OPPONENT, total // _OPPONENT
        held[found] = (line + lines * (other != 0)) * _OPPONENT + own + other
        found += (own != 0) != (other != 0)

    for index in range(found):
        line, size = held[index] // _OPPONENT, held[index] % _OPPONENT
        for stated in range(len(layout.counts)):
            ones[count] = layout.first_held[stated] + line
            count += size >= layout.counts[stated]
        if size == length - 1:
            side = np.int64(line >= lines)
            for cell in layout.cells[line - side * lines]:
                threat = layout.first_threat + side * cells + cell
                if stones[cell] == 0 and not _is_among(threat, ones[:count]):
                    ones[count] = threat
                    count += 1
    return count


@inlined
def _is_among(wanted: int, listed: np.ndarray) -> bool:
    found = False
    for index in range(len(listed)):
        found |= listed[index] == wanted
    return found


@kernel
def _sum_weights(
    layout: LineLayout,
    features: np.ndarray,
    tiles: np.ndarray,
    bias: np.ndarray,
    scratch: np.ndarray,
    ones: np.ndarray,
    ends: np.ndarray,
    sums: np.ndarray,
) -> None:
    """A tile serves many rows in turn, while it is in the cache."""
    for first in range(0, len(features), len(ends)):
        rows, end = range(first, min(first + len(ends), len(features))), 0
        for row in rows:
            end += _list_ones(layout, features[row], scratch, ones[end:])
            ends[row - first] = end
        for tile in range(len(tiles)):
            weights, place = tiles[tile], 0
            for row in rows:
                total = load(bias, tile * LANES)
                while place < ends[row - first]:
                    total = add_scaled(total, 1, load(weights, ones[np.uint64(place)] * LANES))
                    place += 1
                store(sums[row], tile * LANES, total)


@kernel
def _spread_gradient(
    layout: LineLayout,
    features: np.ndarray,
    sums_gradient: np.ndarray,
    scratch: np.ndarray,
    rows_of: np.ndarray,
    parts: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """An input's gradient is the sum of those of the rows in which it is 1."""
    ones, counts = scratch[2], scratch[3]
    for first in range(0, len(features), len(parts)):
        rows = range(min(len(parts), len(features) - first))
        counts[:] = 0
        for row in rows:
            for one in ones[: _list_ones(layout, features[first + row], scratch, ones)]:
                rows_of[one, counts[one]] = row
                counts[one] += 1
        for tile in range(len(gradient)):
            for row in rows:
                store(parts, row * LANES, load(sums_gradient[first + row], tile * LANES))
            for one in range(len(counts)):
                total = load(gradient[tile], one * LANES)
                for index in range(counts[one]):
                    total = add_scaled(total, 1, load(parts, rows_of[one, index] * LANES))
                store(gradient[tile], one * LANES, total)
