"""What passes between workers and the learner."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from selfplay.networks.definition import Arrays
from selfplay.settings import Settings


class Lineup(NamedTuple):
    """Whom a league's games are played against."""

    members: tuple[str, ...]
    shares: np.ndarray
    """[the learning seat, members]: the share of that seat's games. The rest are self-play."""


@dataclass(frozen=True)
class Weights:
    """Everything a player needs from the learner."""

    version: int
    """The learner's step when these were taken."""
    networks: dict[str, Arrays]
    progress: float = 0.0
    """How far the run's schedules have got, from 0 to 1."""
    lineup: Lineup | None = None

    def of(self, name: str) -> Arrays:
        """A learned model's step finds its weights among the whole model's."""
        return self.networks[name.removesuffix(step_name(""))]


def step_name(network: str) -> str:
    """Under which a player finds the step of this published network, if that is a learned model."""
    return f"{network}.step"


@dataclass(frozen=True)
class Experience:
    version: int
    """The version of the weights that played it."""
    games: int
    moves: int
    samples: dict[str, Arrays]
    """Columns of equal length for each of the algorithm's buffers."""
    returns: float = 0.0
    """The first player's returns, summed over the finished games."""
    work: dict[str, int] = field(default_factory=dict)
    """Counts of `simulations` and network `evaluations`."""
    metrics: dict[str, list[float]] = field(default_factory=dict)
    """Measurements of the games, whose means the run records."""


class PlayerSettings(Settings):
    precision: Literal["auto", "fp32", "bf16", "int8"] = "auto"
    """`fp32`, `bf16` or `int8`. `auto` is fp32, [unless another is much faster and chooses the same
    moves](performance.md#precision)."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where a worker's network runs. With `auto`, workers beside the learner [share its
    GPU](gpu.md#one-gpu-for-learning-and-self-play) for a large network. With `cuda`, each reserves an eighth of a GPU,
    and the learner half of one."""
    batch: int | None = Field(None, ge=1, le=1_000_000)
    """Games that a worker plays at once.
    Default: by the game"""
    memory_mb: int = Field(512, ge=1, le=1_000_000)
    """What a worker may spend on games, trees and unsent samples."""

    @model_validator(mode="after")
    def _int8_is_for_cpus(self) -> Self:
        if self.precision == "int8" and self.device == "cuda":
            raise ValueError("int8 runs on CPUs only, so with device: cuda take bf16")
        return self
