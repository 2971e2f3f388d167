"""Neural fictitious self-play (Heinrich and Silver 2016): DQN answers the average of its own past answers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from learner.algorithm import EXPORTED, BufferPlan
from learner.algorithms.dqn import QLearning, QSettings, usable_turns
from learner.algorithms.shared.average_policy import (
    AVERAGE_NETWORK,
    average_columns,
    average_reservoir,
    average_samples,
    update_average,
)
from learner.costs import is_compiled
from learner.replay.buffers import sample_bytes
from learner.settings import ByGame, by_game
from learner.training.schedule import anneal
from selfplay.acting.episodes import NO_ROLE, Agent, Pairing
from selfplay.acting.experience import Experience, Weights
from selfplay.acting.player import Player, Worker
from selfplay.acting.rollouts import precomputed, tabulated
from selfplay.networks.definition import Heads

if TYPE_CHECKING:
    from torch import Tensor

    from learner.training.train_state import TrainState
    from selfplay.games.table import Table

BEST_RESPONSE, AVERAGE = range(2)  # behaviours
RECORDING = 0  # the role whose play is averaged
RECORDING_SHARE = 0.25
RIVAL_EPSILON = 0.2  # so that the average is also learned where its own play would not lead
MOST_Q = 16.0


class NFSPSettings(QSettings):
    kind: Literal["nfsp"] = "nfsp"
    anticipation: float = Field(0.2, ge=0, le=1)
    """η: the share of games in which the opponents play the best response instead of the average policy."""
    reservoir_size: ByGame[int] = by_game(ge=1, le=2**30)
    """Samples kept for the average policy.
    Default: 2 million, or what fits 512 MiB"""
    average_batch_size: ByGame[int] = by_game(ge=1, le=2**20)
    """The batch size of the average policy.
    Default: by the game"""
    average_learning_rate: float = Field(3e-3, gt=0, le=10)
    """The learning rate of the average policy."""


class NFSP(QLearning[NFSPSettings]):
    settings_type = NFSPSettings
    policies = ("network", "greedy")
    main_network = AVERAGE_NETWORK
    published = ("q", EXPORTED)
    layer_norm = True
    shared_out = (*QLearning.shared_out, "reservoir_size", "average_batch_size")

    @property
    def largest_q(self) -> float:
        """Most pots are far below the largest. As shares of it, their differences would drown in Adam's steps."""
        return min(self.game.spec.utility_scale, MOST_Q)

    def heads(self) -> Heads:
        return {"policy": self.game.spec.actions}

    def other_networks(self) -> dict[str, Heads]:
        return {"q": self.q_heads()}

    def table(self) -> Table | None:
        return tabulated(self.game)

    def defaults(self) -> dict[str, Any]:
        game = self.game
        average_bytes = sample_bytes(average_columns(self.observations, game.spec.actions))
        batch = 8192 if self.observations.table else 512 if is_compiled(game) else 128
        return {
            "learning_rate": 3e-3 if self.observations.table else 1e-3,
            "final_rate": 0.5,
            "anneal_steps": 20_000,
            "batch_size": batch,
            "replay_size": 100_000,
            "reuse": 1.0 if self.observations.table else 4.0,
            "discount": 0.99 if game.spec.environment else 1.0,
            "n_steps": 1,
            "target_period": 5 if self.observations.table else 100,
            "epsilon": 0.4,
            "final_epsilon": 0.4 if self.observations.table else 0.1,
            "moves_per_batch": 8 * batch,
            "reservoir_size": max(1, min(2_000_000, 2**29 // average_bytes)),
            "average_batch_size": batch,
        }

    def make_player(self, worker: Worker) -> NFSPPlayer:
        return NFSPPlayer(self, worker)

    def buffers(self) -> dict[str, BufferPlan]:
        reservoir = average_reservoir(self.observations, self.game.spec.actions, self.settings.reservoir_size)
        return super().buffers() | {"reservoir": reservoir}

    def optimizer(self, network: str, parameters: Iterable[Tensor]) -> Any:
        from learner.training.optimizers import AdamW

        settings = self.settings
        return AdamW(parameters, settings.learning_rate if network == "q" else settings.average_learning_rate)

    def update(self, state: TrainState) -> dict[str, Tensor]:
        metrics = self.train_on(state.take("replay", self.draw(state), self.augment), state, "q")
        average_loss = update_average(state, self.settings.average_batch_size)
        return metrics | {
            "loss": metrics["loss"] + average_loss,
            "q_loss": metrics["loss"],
            "average_loss": average_loss,
        }


class NFSPPlayer(Player):
    """One seat per game explores, against rivals who do not: its values are then those of a true best response."""

    def __init__(self, algorithm: NFSP, worker: Worker) -> None:
        super().__init__(worker)
        self.algorithm, self.settings = algorithm, algorithm.settings
        self._rollout = worker.rollout(self.settings.moves_per_batch)

    def load(self, weights: Weights) -> None:
        super().load(weights)
        table = self.algorithm.observations.table
        self._behaviours = [precomputed(self.networks[name].policy, table) for name in ("q", EXPORTED)]

    def play(self) -> Experience:
        settings = self.settings
        explorer = Agent(BEST_RESPONSE, anneal(settings.epsilon, settings.final_epsilon, self.progress))
        pairings = [
            Pairing(RECORDING_SHARE, Agent(BEST_RESPONSE), Agent(AVERAGE, RIVAL_EPSILON)),
            Pairing((1 - RECORDING_SHARE) * (1 - settings.anticipation), explorer, Agent(AVERAGE)),
            Pairing((1 - RECORDING_SHARE) * settings.anticipation, explorer, Agent(BEST_RESPONSE)),
        ]
        episodes = self._rollout.play(self._behaviours, pairings)
        role = episodes.decisions.role
        learning = usable_turns(episodes) & (role != RECORDING) & (role != NO_ROLE)
        samples = {
            "replay": self.algorithm.samples(episodes, np.flatnonzero(learning)),
            "reservoir": average_samples(
                episodes,
                RECORDING,
                self._behaviours[BEST_RESPONSE](episodes.features, episodes.mask),
                self.algorithm.observations,
                self.version,
            ),
        }
        return episodes.experience(self.version, samples)
