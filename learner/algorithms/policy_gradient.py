"""A policy gradient pulled towards uniform play, after magnetic mirror descent (Sokota et al. 2023).

The gradient runs over all actions, with a critic's Q as control variate. Workers' weights lag, so the sampled
part is weighted by the ratio of the current policy to the one that played, and batches past `max_lag` are dropped.
"""

import math
from collections import deque
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from learner.algorithm import Algorithm, CommonSettings, Learning, Metrics, anneal, is_compiled
from learner.average_policy import AveragePolicy, average_bytes, average_samples
from learner.inputs import Inputs, Seen, distinct, to_device
from learner.replay import length
from selfplay.episodes import END, Decisions, Episodes, Pairing, Seat
from selfplay.experience import Experience, PlayerSettings, Weights
from selfplay.kernels import kernel
from selfplay.model import Architecture, Arrays, NetworkSettings
from selfplay.rollouts import make_rollout, tabulated

CURRENT, AVERAGE = range(2)  # behaviours
SELF_PLAY, RECORDING = range(2)  # roles
RECORDING_SHARE = 0.25
RIVAL_EPSILON = 0.2  # so that the average is also learned where its own play would not lead
LARGEST_RATIO = 4.0
# With many workers, one update takes in several batches, so that this many updates pass per round of them.
USUAL_LAG = 4


class PolicyGradientSettings(CommonSettings):
    """`batch_size`, `replay_size` and `warm_up` are those of the average policy's reservoir."""

    kind: Literal["policy_gradient"] = "policy_gradient"
    regularization: float = Field(0.05, ge=0, le=100)
    final_regularization: float = Field(0.005, ge=0, le=100)
    """The weight of the divergence from uniform play, in units of the game's largest utility."""
    critic_learning_rate: float = Field(3e-3, gt=0, le=10)
    average_learning_rate: float = Field(3e-3, gt=0, le=10)
    outcome_weight: float = Field(0.9, ge=0, le=1)
    """λ of the returns: 1 trusts what happened, 0 the critic."""
    discount: float | None = Field(None, gt=0, le=1)
    """Per turn of the same player. 1 for OpenSpiel games, whose evaluation is undiscounted."""
    moves_per_batch: int | None = Field(None, ge=1, le=2**22)
    """What a worker plays between two exchanges with the learner."""
    max_lag: int = Field(32, ge=0)
    """Batches played by weights more updates old than this do not move the policy."""

    @property
    def average_batch_size(self) -> int | None:
        return self.batch_size


class PolicyGradient(Algorithm[PolicyGradientSettings]):
    headline = "network"

    def prepare(self, settings: PolicyGradientSettings, network: NetworkSettings) -> dict[str, Any]:
        game = self.game
        self.architecture = Architecture.choose(network, game.spec, "policy", layer_norm=True)
        self.critic_architecture = self.architecture.model_copy(update={"head": "duelling_q"})
        self.inputs = Inputs(game, tabulated(game))
        return {
            "learning_rate": 1e-3 if is_compiled(game) else 3e-4,
            "final_rate": 0.3,
            "anneal_steps": 5000,
            "batch_size": 4096 if self.inputs.table else 512,
            "replay_size": 2_000_000,
            "warm_up": 1,
            "weight_averaging": 0.02,
            "discount": 0.99 if game.backend == "gymnasium" else 1.0,
            "moves_per_batch": 32_768 if self.inputs.table else 4096 if is_compiled(game) else 1024,
        }

    @property
    def sample_bytes(self) -> int:
        return average_bytes(self.inputs, self.game.spec.actions)

    def player(self, settings: PlayerSettings, seed: int) -> "PolicyGradientPlayer":
        return PolicyGradientPlayer(self, settings, seed)

    def learning(self, device: torch.device, rng: np.random.Generator) -> "PolicyGradientLearning":
        return PolicyGradientLearning(self, device, rng)


@kernel
def lambda_returns(
    made: Decisions, q: np.ndarray, value: np.ndarray, discount: float, trust: float, out: np.ndarray
) -> None:
    """Each complete decision's return. `q` is the critic's for the action taken, `value` its mean under the policy.

    Counting only what a later action gave beyond its Q takes the luck of that draw out of the return.
    """
    for turn in range(len(out) - 1, -1, -1):
        out[turn], later = made.reward[turn], made.next_turn[turn]
        if made.complete[turn] and later != END:
            surprise = out[later] - q[later] if made.complete[later] else 0.0
            out[turn] += discount * (value[later] + trust * surprise)


class PolicyGradientPlayer:
    def __init__(self, algorithm: PolicyGradient, workers: PlayerSettings, seed: int) -> None:
        self.algorithm, self.settings = algorithm, algorithm.settings
        self._rollout = make_rollout(algorithm.game, workers, self.settings.moves_per_batch, 0, seed)

    def load(self, weights: Weights) -> None:
        algorithm, self._version = self.algorithm, weights.version
        self._behaviours = [
            algorithm.behaviour(algorithm.architecture, weights, name) for name in ("policy", "exported")
        ]
        self._critic = algorithm.behaviour(algorithm.critic_architecture, weights, "critic").inference

    def play(self) -> Experience:
        pairings = [
            Pairing(1 - RECORDING_SHARE, Seat(CURRENT), Seat(CURRENT)),
            Pairing(RECORDING_SHARE, Seat(CURRENT), Seat(AVERAGE, RIVAL_EPSILON)),
        ]
        episodes = self._rollout.play(self._behaviours, pairings)
        recorded = average_samples(
            episodes, RECORDING, self._behaviours[CURRENT], self.algorithm.inputs, self._version
        )
        return episodes.experience(self._version, {"returns": self._returns(episodes), "reservoir": recorded})

    def _returns(self, episodes: Episodes) -> Arrays:
        """One sample per information state and action taken there, with its count and mean return."""
        made, actions = episodes.decisions, episodes.mask.shape[1]
        rows, index = distinct(made.row, len(episodes.mask))
        features = episodes.features[rows]
        q = self._critic(features).scores
        value = (q * self._behaviours[CURRENT](features, episodes.mask[rows])).sum(axis=1)
        returns = np.empty(len(index))
        lambda_returns(
            made,
            q[index, made.action],
            value[index],
            self.settings.discount,
            self.settings.outcome_weight,
            returns,
        )

        wanted = np.flatnonzero(made.complete & (made.role == SELF_PLAY))
        pairs, pair = distinct(index[wanted] * actions + made.action[wanted], len(rows) * actions)
        count = np.bincount(pair, minlength=len(pairs))
        return {
            **self.algorithm.inputs.pack(episodes.features, episodes.mask, rows[pairs // actions]),
            "action": pairs % actions,
            "count": count.astype(np.float32),
            "probability": (np.bincount(pair, made.probability[wanted], len(pairs)) / count).astype(
                np.float32
            ),
            "return": (np.bincount(pair, returns[wanted], len(pairs)) / count).astype(np.float32),
        }


def policy_gain(seen: Seen, batch: dict[str, Tensor], log_policy: Tensor, q: Tensor) -> Tensor:
    """Per distinct state, an estimate of the policy's value whose gradient is the policy gradient."""
    taken = seen.at(log_policy, batch["action"]).exp()
    played = torch.maximum(batch["probability"], taken.detach() / LARGEST_RATIO).clamp(min=1e-12)
    surprise = batch["count"] * taken / played * (batch["return"] - seen.at(q, batch["action"]))
    return (log_policy.exp() * q * seen.mask).sum(dim=1) + seen.total(surprise) / seen.total(batch["count"])


class PolicyGradientLearning(Learning):
    published = ("policy", "critic", "exported")

    def __init__(self, algorithm: PolicyGradient, device: torch.device, rng: np.random.Generator) -> None:
        super().__init__(settings := algorithm.settings, device, rng)
        self.inputs = algorithm.inputs
        # Momentum adds delay, and delay widens the circles that self-play turns.
        self.policy = self.add_network(
            "policy", algorithm.architecture, settings.learning_rate, betas=(0.0, 0.999)
        )
        self.critic = self.add_network("critic", algorithm.critic_architecture, settings.critic_learning_rate)
        self.average = AveragePolicy(self, algorithm.architecture, self.inputs, settings.replay_size)
        self._fresh: deque[Arrays] = deque(maxlen=1024)
        self._batches_per_update = 1.0

    def add(self, experience: Experience, step: int) -> float:
        self.average.reservoir.add(experience.samples["reservoir"])
        lag = step - experience.version
        self._batches_per_update = max(1.0, self._batches_per_update * (1.02 if lag > USUAL_LAG else 0.98))
        if lag > self.settings.max_lag or not length(experience.samples["returns"]):
            return 0.0
        self._fresh.append(experience.samples["returns"])
        return 1 / self._batches_per_update

    def update(self, step: int) -> Metrics:
        metrics = self._improve(step) if self._fresh else {}
        average_loss = self.average.update(step)
        return metrics | {"loss": average_loss + metrics.get("loss", 0), "average_loss": average_loss}

    def _improve(self, step: int) -> Metrics:
        settings = self.settings
        taken = [
            self._fresh.popleft() for _ in range(min(len(self._fresh), math.ceil(self._batches_per_update)))
        ]
        samples = {name: np.concatenate([batch[name] for batch in taken]) for name in taken[0]}
        seen = self.inputs.unpack(samples, self.device)
        batch = {
            name: to_device(samples[name], self.device)
            for name in ("action", "count", "probability", "return")
        }
        # A state counts by the root of its visits, so that rare ones are learned too.
        visits = seen.total(batch["count"])
        weight = visits.sqrt() / visits.sqrt().sum()

        q = seen.scores(self.critic)
        errors = batch["count"] * (seen.at(q, batch["action"]) - batch["return"]) ** 2
        critic_loss = (weight * seen.total(errors) / visits).sum()

        log_policy = seen.scores(self.policy).log_softmax(dim=1)
        entropy = -(log_policy.exp() * log_policy).sum(dim=1)
        pull = anneal(settings.regularization, settings.final_regularization, step, settings.anneal_steps)
        policy_loss = -(weight * (policy_gain(seen, batch, log_policy, q.detach()) + pull * entropy)).sum()

        self.descend("critic", critic_loss, step)
        self.descend("policy", policy_loss, step)
        mean_entropy = (weight * entropy).sum()
        return {
            "loss": critic_loss + policy_loss,
            "critic_loss": critic_loss,
            "policy_loss": policy_loss,
            "entropy": mean_entropy,
        }
