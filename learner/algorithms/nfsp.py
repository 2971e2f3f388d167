"""Neural fictitious self-play (Heinrich and Silver 2016): DQN answers the average of its own past answers."""

import dataclasses
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field

from learner.algorithm import Algorithm, is_compiled
from learner.algorithms.dqn import QLearning, QSettings, transition_bytes, transitions
from learner.average_policy import AveragePolicy, average_bytes, average_samples
from learner.inputs import Inputs
from learner.learning import Metrics, anneal
from selfplay.acting.episodes import NO_ROLE, Pairing, Seat
from selfplay.acting.experience import Experience, Player, PlayerSettings, Weights
from selfplay.acting.rollouts import make_rollout, remembered, tabulated
from selfplay.networks.precision import WorkerNetwork
from selfplay.networks.settings import NetworkSettings

BEST_RESPONSE, AVERAGE = range(2)  # behaviours
RECORDING = 0  # the role whose play is averaged
RECORDING_SHARE = 0.25
RIVAL_EPSILON = 0.2  # so that the average is also learned where its own play would not lead
MOST_Q = 16.0


class NFSPSettings(QSettings):
    kind: Literal["nfsp"] = "nfsp"
    anticipation: float = Field(0.2, ge=0, le=1)
    """η: the share of games in which rivals play the best response, not the average policy."""
    reservoir_size: int | None = Field(None, ge=1, le=2**30)
    average_batch_size: int | None = Field(None, ge=1, le=2**20)
    average_learning_rate: float = Field(3e-3, gt=0, le=10)


class NFSP(Algorithm[NFSPSettings]):
    settings_type = NFSPSettings
    headline = "network"

    def prepare(self, settings: NFSPSettings, network: NetworkSettings) -> dict[str, Any]:
        game, spec = self.game, self.game.spec
        self.architecture = network.architecture(spec, "policy", layer_norm=True)
        self.q_architecture = dataclasses.replace(
            self.architecture, head="dueling_q" if settings.dueling else "q"
        )
        self.inputs = Inputs(game, tabulated(game))
        batch = 8192 if self.inputs.table else 512 if is_compiled(game) else 128
        return {
            "learning_rate": 3e-3 if self.inputs.table else 1e-3,
            "final_rate": 0.5,
            "anneal_steps": 20_000,
            "batch_size": batch,
            "replay_size": 100_000,
            "warm_up": 1024,
            "weight_averaging": 0.02,
            "reuse": 1.0 if self.inputs.table else 4.0,
            "discount": 0.99 if game.backend == "gymnasium" else 1.0,
            "n_steps": 1,
            "target_period": 5 if self.inputs.table else 100,
            "epsilon": 0.4,
            "final_epsilon": 0.4 if self.inputs.table else 0.1,
            "moves_per_batch": 8 * batch,
            "reservoir_size": max(1, min(2_000_000, 2**29 // average_bytes(self.inputs, spec.actions))),
            "average_batch_size": batch,
        }

    @property
    def sample_bytes(self) -> int:
        return transition_bytes(self.inputs)

    @property
    def buffer_bytes(self) -> int:
        reservoir = self.settings.reservoir_size * average_bytes(self.inputs, self.game.spec.actions)
        return super().buffer_bytes + reservoir

    def player(self, settings: PlayerSettings, seed: int) -> "NFSPPlayer":
        return NFSPPlayer(self, settings, seed)

    def learning(self, device: torch.device, rng: np.random.Generator) -> "NFSPLearning":
        return NFSPLearning(self, device, rng)


class NFSPPlayer(Player):
    """One seat per game explores, against rivals who do not: its values are then those of a true best response."""

    def __init__(self, algorithm: NFSP, workers: PlayerSettings, seed: int) -> None:
        self.algorithm, self.settings = algorithm, algorithm.settings
        self._q = WorkerNetwork(algorithm.q_architecture, workers)
        self._average = WorkerNetwork(algorithm.architecture, workers)
        self._rollout = make_rollout(algorithm.game, workers, self.settings.moves_per_batch, 0, seed)

    def load(self, weights: Weights) -> None:
        self._version = weights.version
        self._q.load(weights.networks["q"])
        self._average.load(weights.networks["exported"])
        table = self.algorithm.inputs.table
        self._behaviours = [remembered(network.policy, table) for network in (self._q, self._average)]

    def play(self) -> Experience:
        settings, inputs = self.settings, self.algorithm.inputs
        explorer = Seat(
            BEST_RESPONSE,
            anneal(settings.epsilon, settings.final_epsilon, self._version, settings.anneal_steps),
        )
        pairings = [
            Pairing(RECORDING_SHARE, Seat(BEST_RESPONSE), Seat(AVERAGE, RIVAL_EPSILON)),
            Pairing((1 - RECORDING_SHARE) * (1 - settings.anticipation), explorer, Seat(AVERAGE)),
            Pairing((1 - RECORDING_SHARE) * settings.anticipation, explorer, Seat(BEST_RESPONSE)),
        ]
        episodes = self._rollout.play(self._behaviours, pairings)
        role = episodes.decisions.role
        samples = {
            "replay": transitions(episodes, (role != RECORDING) & (role != NO_ROLE), inputs, settings),
            "reservoir": average_samples(
                episodes,
                RECORDING,
                self._behaviours[BEST_RESPONSE](episodes.features, episodes.mask),
                inputs,
                self._version,
            ),
        }
        return episodes.experience(self._version, samples)


class NFSPLearning(QLearning):
    published = ("q", "exported")

    def __init__(self, algorithm: NFSP, device: torch.device, rng: np.random.Generator) -> None:
        super().__init__(algorithm.settings, algorithm.q_architecture, algorithm.inputs, device, rng)
        # Most pots are far below the largest. As shares of it, their differences would drown in Adam's steps.
        self.largest_q = min(algorithm.game.spec.utility_scale, MOST_Q)
        self.average = AveragePolicy(
            self,
            algorithm.architecture,
            self.inputs,
            self.settings.reservoir_size,
            self.settings.average_batch_size,
        )

    def add(self, experience: Experience, step: int) -> float:
        self.average.reservoir.add(experience.samples["reservoir"])
        return super().add(experience, step)

    def update(self, step: int) -> Metrics:
        metrics = super().update(step)
        average_loss = self.average.update(step)
        return metrics | {
            "loss": metrics["loss"] + average_loss,
            "q_loss": metrics["loss"],
            "average_loss": average_loss,
        }
