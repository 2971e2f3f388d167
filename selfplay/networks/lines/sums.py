"""The first layer of a network with line inputs, on a CPU: the sum of the weights of the inputs that are 1.

About one input in eight is, so this gives what the fixed layers and a dense product would, in a fraction of the time.
"""

import numpy as np

from selfplay.kernels import inlined, kernel
from selfplay.networks.definition import Arrays, Definition
from selfplay.networks.lines.layout import Layer, LineLayout, line_layout

# A cell counts 1 for the mover's stone and this for the opponent's, so that one sum along a line counts both.
_OPPONENT = 1024


class LineSums:
    """From features [n, features] to the layer's results [n, width]."""

    LAYER = "trunk.layers.0"

    @classmethod
    def of(cls, definition: Definition, weights: Arrays) -> "LineSums":
        layout = line_layout(*definition.spec.tensor_shape[1:], definition.args["line"])
        return cls(layout, Layer(weights[f"{cls.LAYER}.weight"], weights[f"{cls.LAYER}.bias"]))

    def __init__(self, layout: LineLayout, layer: Layer) -> None:
        self._layout = layout
        self._weight, self._bias = np.ascontiguousarray(layer.weight.T), np.array(layer.bias)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        if features.shape[1:] != (width := self._layout.first_held[0],):  # the kernel checks no bounds
            raise ValueError(f"The network takes {width} features a row, not an array of {features.shape}.")
        sums = np.empty((len(features), len(self._bias)), np.float32)
        _sum_weights(self._layout, features, self._weight, self._bias, self._scratch(), sums)
        return sums

    def weight_gradient(self, features: np.ndarray, sums_gradient: np.ndarray) -> np.ndarray:
        """[width, inputs]"""
        gradient = np.zeros_like(self._weight)
        _spread_gradient(self._layout, features, sums_gradient, self._scratch(), gradient)
        return gradient.T

    def _scratch(self) -> np.ndarray:
        return np.empty((3, len(self._weight)), np.uint32)


@inlined
def _list_ones(layout: LineLayout, features: np.ndarray, scratch: np.ndarray) -> int:
    """Write the inputs that are 1 to scratch[0], and return their number.

    Where a guess would often be wrong there is no branch: an entry is written, and counted only if it belongs.
    """
    ones, stones, held = scratch[0], scratch[1], scratch[2]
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
    weight: np.ndarray,
    bias: np.ndarray,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    ones = scratch[0]
    for row in range(len(features)):
        count, total = _list_ones(layout, features[row], scratch), sums[row]
        for unit in range(len(bias)):
            total[unit] = bias[unit]
        # Four rows to a pass, which saves three quarters of the stores.
        for index in range(0, count - 3, 4):
            a, b, c, d = ones[index], ones[index + 1], ones[index + 2], ones[index + 3]
            for unit in range(len(bias)):
                total[unit] += weight[a, unit] + weight[b, unit] + weight[c, unit] + weight[d, unit]
        for index in range(count - count % 4, count):
            for unit in range(len(bias)):
                total[unit] += weight[ones[index], unit]


@kernel
def _spread_gradient(
    layout: LineLayout,
    features: np.ndarray,
    sums_gradient: np.ndarray,
    scratch: np.ndarray,
    gradient: np.ndarray,
) -> None:
    for row in range(len(features)):
        for one in scratch[0, : _list_ones(layout, features[row], scratch)]:
            for unit in range(gradient.shape[1]):
                gradient[one, unit] += sums_gradient[row, unit]
