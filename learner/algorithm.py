"""What an algorithm supplies, so that one trainer, one worker and one evaluator serve them all."""

import copy
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from learner.replay import Buffer
from selfplay.errors import InputError
from selfplay.experience import Experience, Player, PlayerSettings, Weights
from selfplay.games.base import Game
from selfplay.model import Architecture, Model, NetworkSettings
from selfplay.networks import Network
from selfplay.policy import NetworkPolicy
from selfplay.settings import Settings

Metrics = dict[str, Tensor]

DEFAULT_BUFFER_BYTES = 512 * 2**20
MOST_BUFFER_BYTES = 256 * 2**30
MOST_GRADIENT_NORM = 10.0


class CommonSettings(Settings):
    """A setting left out, or null, gets the value that suits the game; `selfplay check` shows it."""

    learning_rate: float | None = Field(None, gt=0, le=10)
    """Adam's, at the start."""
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


class Learning(ABC):
    """An algorithm's state in the learner. Whatever is registered here is saved and restored."""

    published: tuple[str, ...]
    """The networks that workers need. `exported`, the one that checkpoints hold, always exists."""

    def __init__(self, settings: Any, device: torch.device, rng: np.random.Generator) -> None:
        self.settings, self.device, self.rng = settings, device, rng
        self.networks: dict[str, Network] = {}
        self.optimizers: dict[str, torch.optim.Optimizer] = {}
        self.buffers: dict[str, Buffer] = {}
        """The first is the one that must warm up."""

    @abstractmethod
    def add(self, experience: Experience, step: int) -> float:
        """Store the samples, and return how many updates they pay for."""

    @abstractmethod
    def update(self, step: int) -> Metrics:
        """One gradient step. The metrics include `loss`."""

    def add_network(self, name: str, architecture: Architecture, rate: float, **adam: Any) -> Network:
        network = self.networks[name] = Network(architecture).to(self.device)
        self.optimizers[name] = torch.optim.AdamW(
            network.parameters(), rate, fused=True, **{"weight_decay": 0.0, **adam}
        )
        return network

    def add_copy(self, name: str, original: str) -> Network:
        self.networks[name] = copy.deepcopy(self.networks[original]).requires_grad_(False)
        return self.networks[name]

    def descend(self, name: str, loss: Tensor, step: int) -> None:
        optimizer = self.optimizers[name]
        group = optimizer.param_groups[0]
        group["lr"] = optimizer.defaults["lr"] * anneal(
            1.0, self.settings.final_rate, step, self.settings.anneal_steps
        )
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(group["params"], MOST_GRADIENT_NORM, foreach=True)
        optimizer.step()

    @torch.no_grad()
    def follow(self, name: str, original: str, share: float) -> None:
        """Move a copy's weights towards its original's."""
        torch._foreach_lerp_(
            list(self.networks[name].parameters()), list(self.networks[original].parameters()), share
        )

    def export(self, original: str, step: int) -> None:
        # Early on the average spans the last tenth of the updates, so that the random start is soon forgotten.
        self.follow("exported", original, max(self.settings.weight_averaging, 10 / (10 + step)))


class Algorithm(ABC, Generic[S]):
    """An algorithm fitted to a game. Cheap to build: the learner's state and the players come from it."""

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

    def _fit_buffers(self, defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        fitting = min(defaults["replay_size"], max(1, DEFAULT_BUFFER_BYTES // self.sample_bytes))
        size = given.get("replay_size", fitting)
        warm_up = given.get("warm_up", min(defaults["warm_up"], size))
        if warm_up > size:
            raise InputError(
                f"algorithm.warm_up is {warm_up:,} samples, but the buffer holds {size:,}, so learning would "
                "never start. Lower it, or raise algorithm.replay_size."
            )
        if size * self.sample_bytes > MOST_BUFFER_BYTES:
            raise InputError(
                f"algorithm.replay_size of {size:,} needs {size * self.sample_bytes / 2**30:,.0f} GiB for this "
                f"game. The limit is {MOST_BUFFER_BYTES // 2**30} GiB."
            )
        return {**defaults, **given, "replay_size": size, "warm_up": warm_up}

    def behaviour(self, architecture: Architecture, weights: Weights, name: str) -> NetworkPolicy:
        """A published network as a policy: greedy for action values, else its own distribution."""
        return NetworkPolicy(self.game, Model(architecture, weights.networks[name]), greedy=False)


def anneal(start: float, end: float, step: int, steps: int) -> float:
    """From `start` to `end` in equal ratios, or in equal steps if either is zero."""
    progress = min(1.0, step / steps)
    return start * (end / start) ** progress if start and end else start + (end - start) * progress


def is_compiled(game: Game) -> bool:
    """Such games yield samples a hundred times faster than the others, which calls for other defaults."""
    return game.backend in ("native", "table")
