"""The job file's `network`, and the architecture that it gives for a game."""

from typing import Literal

from pydantic import Field

from selfplay.errors import InputError
from selfplay.games.base import GameSpec
from selfplay.networks.model import Architecture, Head
from selfplay.settings import Settings

# On smaller boards an MLP learns more in the same time, because it plays many times more games.
SMALLEST_RESNET_BOARD = 9
MOST_CELLS_WITH_LINES = 400
# Workers get a network as one ONNX message, which holds 2 GiB.
MOST_WEIGHTS = 500_000_000


class NetworkSettings(Settings):
    kind: Literal["auto", "mlp", "resnet"] = "auto"
    """`auto` takes a ResNet for boards of 9×9 and up, and an MLP otherwise."""
    width: int | None = Field(None, ge=1, le=8192)
    """Units per hidden layer, or channels per convolution."""
    first_width: int | None = Field(None, ge=1, le=8192)
    """Units in an MLP's first layer, if not `width`."""
    depth: int | None = Field(None, ge=1, le=128)
    """Hidden layers, or residual blocks."""
    inputs: Literal["plain", "lines"] = "plain"
    """`lines`, for an MLP on Connect Four, adds who holds each line, and the cells that complete one."""

    def architecture(self, spec: GameSpec, head: Head, layer_norm: bool = False) -> Architecture:
        shape = spec.tensor_shape
        is_board, with_lines = len(shape) == 3, self.inputs == "lines"
        kind = self.kind
        if kind == "auto":
            is_large = is_board and min(shape[1:]) >= SMALLEST_RESNET_BOARD
            kind = "resnet" if is_large and not with_lines else "mlp"
        if with_lines and not (
            kind == "mlp"
            and 2 <= spec.connect <= max(shape[1:])
            and shape[1] * shape[2] <= MOST_CELLS_WITH_LINES
        ):
            raise InputError(
                f"network.inputs: lines is for an MLP on connect_four, with up to {MOST_CELLS_WITH_LINES} cells "
                "and a line that fits the board. Set it to plain."
            )
        if self.first_width and kind != "mlp":
            raise InputError("network.first_width is for an MLP. Leave it out, or set network.kind to mlp.")
        dense_width = 128 if spec.features < 128 else 256
        architecture = Architecture(
            kind=kind,
            width=self.width or (32 if kind == "resnet" and is_board else dense_width),
            depth=self.depth or 2,
            head=head,
            tensor_shape=shape,
            players=spec.players,
            actions=spec.actions,
            squash=not spec.binary_features,
            layer_norm=layer_norm and kind == "mlp",
            line=spec.connect if with_lines else 0,
            first_width=self.first_width or 0,
        )
        if architecture.weights > MOST_WEIGHTS:
            raise InputError(
                f"This network has {architecture.weights:,} weights, and the limit is {MOST_WEIGHTS:,}. "
                "Lower network.width or network.depth."
            )
        return architecture
