"""A network's shape and weights as plain data: what travels to workers and what a checkpoint stores."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from selfplay.games.base import GameSpec
from selfplay.settings import Settings

Arrays = dict[str, np.ndarray]
Head = Literal["policy_value", "policy", "q", "duelling_q"]

# On smaller boards an MLP learns more in the same time, because it plays many times more games.
SMALLEST_RESNET_BOARD = 9


class NetworkSettings(Settings):
    kind: Literal["auto", "mlp", "resnet"] = "auto"
    """`auto` takes a ResNet for boards of 9×9 and up, and an MLP otherwise."""
    width: int | None = Field(None, ge=1, le=8192)
    """Units per hidden layer, or channels per convolution."""
    depth: int | None = Field(None, ge=1, le=128)
    """Hidden layers, or residual blocks."""


class Architecture(Settings):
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

    @classmethod
    def choose(
        cls, settings: NetworkSettings, spec: GameSpec, head: Head, layer_norm: bool = False
    ) -> "Architecture":
        shape = spec.tensor_shape
        is_board = len(shape) == 3
        kind = settings.kind
        if kind == "auto":
            kind = "resnet" if is_board and min(shape[1:]) >= SMALLEST_RESNET_BOARD else "mlp"
        dense_width = 128 if spec.features < 128 else 256
        return cls(
            kind=kind,
            width=settings.width or (32 if kind == "resnet" and is_board else dense_width),
            depth=settings.depth or 2,
            head=head,
            tensor_shape=shape,
            players=spec.players,
            actions=spec.actions,
            squash=not spec.binary_features,
            layer_norm=layer_norm and kind == "mlp",
        )

    @property
    def features(self) -> int:
        return math.prod(self.tensor_shape) + self.players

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
        return self.head_channels * math.prod(self.tensor_shape[1:]) if self.convolutional else self.width

    @property
    def outputs(self) -> int:
        """A score per action, then the head's values."""
        return self.actions + {"policy_value": self.players, "duelling_q": 1}.get(self.head, 0)

    @property
    def scores_are_values(self) -> bool:
        return self.head in ("q", "duelling_q")


@dataclass(frozen=True)
class Model:
    architecture: Architecture
    weights: Arrays
