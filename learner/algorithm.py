"""What an algorithm supplies, so that one trainer, one worker and one evaluator serve them all."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
import torch
from pydantic import Field

from learner.learning import Learning
from selfplay.acting.experience import Player, PlayerSettings
from selfplay.errors import InputError
from selfplay.games.base import Game
from selfplay.networks.model import Architecture
from selfplay.networks.settings import NetworkSettings
from selfplay.settings import Settings

DEFAULT_BUFFER_BYTES = 512 * 2**20
MOST_BUFFER_BYTES = 256 * 2**30
PROCESS_BYTES = 400 * 2**20  # an actor with PyTorch and Numba loaded


class CommonSettings(Settings):
    """A setting left out, or null, gets the value that suits the game; `selfplay check` shows it."""

    learning_rate: float | None = Field(None, gt=0, le=10)
    """At the start."""
    final_rate: float | None = Field(None, gt=0, le=1)
    """The share of each learning rate that is left after `anneal_steps`."""
    anneal_steps: int | None = Field(None, ge=1)
    """Updates over which every schedule runs its course."""
    batch_size: int | None = Field(None, ge=1, le=2**20)
    """Samples drawn from a buffer for one update."""
    replay_size: int | None = Field(None, ge=1)
    """Samples that a buffer holds. By default it stays under 512 MiB."""
    warm_up: int | None = Field(None, ge=1)
    """Samples gathered before the first update."""
    weight_averaging: float | None = Field(None, gt=0, le=1)
    """Checkpoints hold a moving average of the weights, which moves by this share per update. 1 turns it off."""


S = TypeVar("S", bound=CommonSettings)


class Algorithm(ABC, Generic[S]):
    """An algorithm fitted to a game. Cheap to build: the learner's state and the players come from it."""

    settings_type: ClassVar[type[CommonSettings]]
    headline: ClassVar[Literal["greedy", "network"]]
    architecture: Architecture
    """Of the exported network."""

    def __init__(self, settings: S, network: NetworkSettings, game: Game) -> None:
        if obstacle := self.obstacle(game):
            raise InputError(obstacle)
        self.game = game
        defaults = self.prepare(settings, network)
        given = {name: value for name, value in settings if value is not None}
        self.settings: Any = settings.model_copy(update=self._fit_buffers(defaults, given))
        if self.buffer_bytes > MOST_BUFFER_BYTES:
            raise InputError(
                f"The buffers need {self.buffer_bytes / 2**30:,.0f} GiB for this game, and the limit is "
                f"{MOST_BUFFER_BYTES // 2**30} GiB. Lower algorithm.replay_size, or NFSP's reservoir_size."
            )

    @staticmethod
    def obstacle(game: Game) -> str | None:
        """Why the algorithm cannot train on this game, if it cannot."""
        return None

    @abstractmethod
    def prepare(self, settings: S, network: NetworkSettings) -> dict[str, Any]:
        """Choose the architecture, and return the game's default for each setting that may be null."""

    @property
    @abstractmethod
    def sample_bytes(self) -> int: ...

    @abstractmethod
    def player(self, settings: PlayerSettings, seed: int) -> Player: ...

    @abstractmethod
    def learning(self, device: torch.device, rng: np.random.Generator) -> Learning: ...

    @property
    def buffer_bytes(self) -> int:
        return self.settings.replay_size * self.sample_bytes

    def learner_bytes(self) -> int:
        """An estimate of the peak. Saving the buffers copies them twice."""
        # Each weight has a gradient, two moments, an average, and copies to publish and to save.
        numbers = (
            16 * self.architecture.weights + 3 * self.settings.batch_size * self.architecture.activations
        )
        return PROCESS_BYTES + 3 * self.buffer_bytes + 4 * numbers

    def worker_bytes(self, workers: PlayerSettings) -> int:
        """An estimate of the peak. Raises if the games cannot fit `workers.memory_mb`."""
        return PROCESS_BYTES + 16 * self.architecture.weights + self.playing_bytes(workers)

    def playing_bytes(self, workers: PlayerSettings) -> int:
        return workers.memory_mb * 2**20

    def _fit_buffers(self, defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        fitting = min(defaults["replay_size"], max(1, DEFAULT_BUFFER_BYTES // self.sample_bytes))
        size = given.get("replay_size", fitting)
        warm_up = given.get("warm_up", min(defaults["warm_up"], size))
        if warm_up > size:
            raise InputError(
                f"algorithm.warm_up is {warm_up:,} samples, but the buffer holds {size:,}, so learning would "
                "never start. Lower it, or raise algorithm.replay_size."
            )
        return {**defaults, **given, "replay_size": size, "warm_up": warm_up}


def is_compiled(game: Game) -> bool:
    """Such games yield samples a hundred times faster than the others, which calls for other defaults."""
    return game.backend in ("native", "table")
