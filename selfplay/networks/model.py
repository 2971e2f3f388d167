"""A network's shape and weights as plain data: what travels to workers and what a checkpoint stores."""

import itertools
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from selfplay.networks.lines import LineLayers, LineLayout, line_layers, line_layout

Arrays = dict[str, np.ndarray]
Head = Literal["policy_value", "policy", "q", "dueling_q"]


@dataclass(frozen=True)
class Architecture:
    kind: Literal["mlp", "resnet"]
    width: int
    depth: int
    head: Head
    tensor_shape: tuple[int, ...]
    players: int
    actions: int
    squash: bool
    """Inputs beyond ±1 are compressed logarithmically, so that raw counts and scores are safe."""
    layer_norm: bool = False
    line: int = 0
    """The stones in a row that win, if the network starts with the layers of `selfplay.networks.lines`."""
    first_width: int = 0
    """Of an MLP's first layer, if that is not `width`."""

    @property
    def features(self) -> int:
        return math.prod(self.tensor_shape) + self.players

    @property
    def line_layers(self) -> LineLayers | None:
        return line_layers(*self.tensor_shape[1:], self.line) if self.line else None

    @property
    def line_layout(self) -> LineLayout | None:
        return line_layout(*self.tensor_shape[1:], self.line) if self.line else None

    @property
    def dense_inputs(self) -> int:
        return self.features + sum(len(layer.bias) for layer in self.line_layers or ())

    @property
    def widths(self) -> list[int]:
        """Of each hidden layer."""
        layers = self.depth if self.kind == "mlp" else 1 + 2 * self.depth
        return [self.first_width or self.width, *[self.width] * (layers - 1)]

    @property
    def convolutional(self) -> bool:
        """A ResNet over anything but planes has dense residual blocks."""
        return self.kind == "resnet" and len(self.tensor_shape) == 3

    @property
    def head_channels(self) -> int:
        """The planes that a convolutional trunk is narrowed to before the dense head."""
        return min(self.width, 8)

    @property
    def trunk_outputs(self) -> int:
        return self.head_channels * self._cells if self.convolutional else self.widths[-1]

    @property
    def outputs(self) -> int:
        """A score per action, then the head's values."""
        return self.actions + {"policy_value": self.players, "dueling_q": 1}.get(self.head, 0)

    @property
    def weights(self) -> int:
        """Without biases."""
        if self.convolutional:
            trunk = 9 * self.width * (self.tensor_shape[0] + 2 * self.depth * self.width)
            return trunk + self.trunk_outputs * self.outputs
        return sum(map(math.prod, itertools.pairwise([self.dense_inputs, *self.widths, self.outputs])))

    @property
    def multiplications(self) -> int:
        """Roughly, for one row."""
        return 18 * self.depth * self.width**2 * self._cells if self.convolutional else self.weights

    @property
    def activations(self) -> int:
        """For one row."""
        return self.dense_inputs + sum(self.widths) * self._cells + self.outputs

    @property
    def _cells(self) -> int:
        return math.prod(self.tensor_shape[1:]) if self.convolutional else 1

    @property
    def scores_are_values(self) -> bool:
        return self.head in ("q", "dueling_q")


@dataclass(frozen=True)
class Model:
    architecture: Architecture
    weights: Arrays
