"""What passes between workers and the learner."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from pydantic import Field

from selfplay.model import Arrays
from selfplay.settings import Settings


@dataclass(frozen=True)
class Weights:
    """Everything a player needs from the learner."""

    version: int
    """The learner's step when these were taken. Players' schedules follow it."""
    networks: dict[str, Arrays]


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


class PlayerSettings(Settings):
    precision: Literal["auto", "fp32"] = "auto"
    """The arithmetic of the workers' network."""
    batch: int | None = Field(None, ge=1, le=1_000_000)
    """Games that one worker plays at once. By default, what suits the game and fits `memory_mb`."""
    memory_mb: int = Field(512, ge=1, le=1_000_000)
    """What one worker may spend on games, trees and unsent samples."""


class Player(Protocol):
    """The self-play loop of one worker."""

    def load(self, weights: Weights) -> None:
        """Use these weights from the next move on. Comes before the first `play`."""

    def play(self) -> Experience:
        """Advance every game a little: milliseconds to a few seconds, by the game and the network."""
