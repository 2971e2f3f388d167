"""A regularised policy gradient: optimistic magnetic mirror descent (after Sokota et al. 2023), with networks.

Training goes in phases. Workers play one frozen policy, softmax(L + ηQ), for a whole phase. Meanwhile the critic
learns that policy's Q, and the policy network learns the next logits, L' = (L + ηQ) / (1 + ηα): a natural-gradient
step, pulled towards uniform play. Adding ηQ once more when playing is the optimism, which damps the circles that
self-play turns. A batch played in an earlier phase is not used, so a worker's lag never bends the step.
"""

import dataclasses
from collections import deque
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from learner.algorithm import Algorithm, CommonSettings, is_compiled
from learner.average_policy import AveragePolicy, average_bytes, average_samples
from learner.inputs import Inputs, Seen, distinct, to_device
from learner.learning import Learning, Metrics, anneal
from learner.replay import length
from selfplay.acting.episodes import END, Decisions, Episodes, Pairing, Seat
from selfplay.acting.experience import Experience, Player, PlayerSettings, Weights
from selfplay.acting.rollouts import make_rollout, remembered, tabulated
from selfplay.kernels import kernel
from selfplay.masks import masked_softmax
from selfplay.networks.model import Arrays
from selfplay.networks.modules import ILLEGAL
from selfplay.networks.precision import WorkerNetwork
from selfplay.networks.settings import NetworkSettings

CURRENT, AVERAGE = range(2)  # behaviours
LEARNING, RECORDING = range(2)  # roles
RECORDING_SHARE = 0.2
RIVAL_EPSILON = 0.2  # so that the average is also learned where its own play would not lead
LOWEST_LOGIT = -7.0  # below the best: an action that has been poor for long can still come back soon
CRITIC_TRUST = 1.0  # the critic's Q counts as this many sampled returns


class PolicyGradientSettings(CommonSettings):
    """`batch_size`, `replay_size` and `warm_up` are those of the average policy's reservoir."""

    kind: Literal["policy_gradient"] = "policy_gradient"
    step_size: float = Field(1.0, gt=0, le=1000)
    """η: the change in a logit, per phase, for an advantage as large as the game's largest utility."""
    regularization: float = Field(0.02, ge=0, le=100)
    final_regularization: float = Field(0.002, ge=0, le=100)
    """α: the weight of the divergence from uniform play, in units of the game's largest utility."""
    phase_steps: int = Field(16, ge=1)
    """Updates for which the policy that plays stays frozen."""
    epsilon: float = Field(0.2, ge=0, le=1)
    """The learning seat's chance of a random move."""
    outcome_weight: float | None = Field(None, ge=0, le=1)
    """λ of the returns: 1 trusts what happened, 0 the critic."""
    discount: float | None = Field(None, gt=0, le=1)
    """Per turn of the same player. 1 for OpenSpiel games, whose evaluation is undiscounted."""
    average_learning_rate: float = Field(3e-3, gt=0, le=10)
    moves_per_batch: int | None = Field(None, ge=1, le=2**22)
    """What a worker plays between two exchanges with the learner. Each batch makes one update."""


class PolicyGradient(Algorithm[PolicyGradientSettings]):
    settings_type = PolicyGradientSettings
    headline = "network"

    def prepare(self, settings: PolicyGradientSettings, network: NetworkSettings) -> dict[str, Any]:
        game = self.game
        self.architecture = network.architecture(game.spec, "policy", layer_norm=True)
        self.critic_architecture = dataclasses.replace(self.architecture, head="dueling_q")
        self.inputs = Inputs(game, tabulated(game))
        return {
            "learning_rate": 3e-3 if self.inputs.table else 1e-3,
            "final_rate": 0.3,
            "anneal_steps": 5000,
            "batch_size": 2048 if self.inputs.table else 512,
            "replay_size": 2_000_000,
            "warm_up": 1,
            "weight_averaging": 0.02,
            "outcome_weight": 1.0 if self.inputs.table else 0.9,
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
            surprise = out[later] - q[later] if made.complete[later] and not made.explored[later] else 0.0
            out[turn] += discount * (value[later] + trust * surprise)


class PolicyGradientPlayer(Player):
    def __init__(self, algorithm: PolicyGradient, workers: PlayerSettings, seed: int) -> None:
        self.algorithm, self.settings = algorithm, algorithm.settings
        self._rollout = make_rollout(algorithm.game, workers, self.settings.moves_per_batch, 0, seed)
        self._phase: int | None = None
        self._networks = {
            "frozen_policy": WorkerNetwork(algorithm.architecture, workers),
            "frozen_critic": WorkerNetwork(algorithm.critic_architecture, workers),
            "exported": WorkerNetwork(algorithm.architecture, workers),
        }

    def load(self, weights: Weights) -> None:
        algorithm, self._version = self.algorithm, weights.version
        if (phase := weights.version // self.settings.phase_steps) == self._phase:
            return
        self._phase, table = phase, algorithm.inputs.table
        for name, network in self._networks.items():
            network.load(weights.networks[name])
        logits, critic, average = self._networks.values()

        def optimistic(features: np.ndarray, mask: np.ndarray) -> np.ndarray:
            return masked_softmax(
                logits(features).scores + self.settings.step_size * self._q(features, mask), mask
            )

        self._q = remembered(lambda features, mask: critic(features).scores, table)
        self._current = remembered(optimistic, table)
        self._rival = remembered(average.policy, table)

    def play(self) -> Experience:
        pairings = [
            Pairing(1 - RECORDING_SHARE, Seat(CURRENT, self.settings.epsilon), Seat(CURRENT)),
            Pairing(RECORDING_SHARE, Seat(CURRENT), Seat(AVERAGE, RIVAL_EPSILON)),
        ]
        episodes = self._rollout.play([self._current, self._rival], pairings)
        policy = self._current(episodes.features, episodes.mask)
        recorded = average_samples(episodes, RECORDING, policy, self.algorithm.inputs, self._version)
        return episodes.experience(
            self._version, {"returns": self._returns(episodes, policy), "reservoir": recorded}
        )

    def _returns(self, episodes: Episodes, policy: np.ndarray) -> Arrays:
        """One sample per information state and action taken there, with its count and mean return."""
        made, actions, settings = episodes.decisions, episodes.mask.shape[1], self.settings
        q = self._q(episodes.features, episodes.mask)
        value, returns = np.einsum("ra,ra->r", q, policy), np.empty(len(made.row))
        lambda_returns(
            made,
            q[made.row, made.action],
            value[made.row],
            settings.discount,
            settings.outcome_weight,
            returns,
        )

        wanted = np.flatnonzero(made.complete & (made.role == LEARNING))
        pairs, pair = distinct(made.row[wanted] * actions + made.action[wanted], episodes.mask.size)
        count = np.bincount(pair, minlength=len(pairs))
        return {
            **self.algorithm.inputs.pack(episodes.features, episodes.mask, pairs // actions),
            "action": pairs % actions,
            "count": count.astype(np.float32),
            "return": (np.bincount(pair, returns[wanted], len(pairs)) / count).astype(np.float32),
        }


class PolicyGradientLearning(Learning):
    published = ("frozen_policy", "frozen_critic", "exported")

    def __init__(self, algorithm: PolicyGradient, device: torch.device, rng: np.random.Generator) -> None:
        super().__init__(settings := algorithm.settings, device, rng)
        self.inputs = algorithm.inputs
        # Targets move every phase, so momentum is kept shorter than one.
        self.policy = self.add_network(
            "policy", algorithm.architecture, settings.learning_rate, betas=(0.6, 0.99)
        )
        self.critic = self.add_network(
            "critic", algorithm.critic_architecture, settings.learning_rate, betas=(0.6, 0.99)
        )
        self.frozen_policy = self.add_copy("frozen_policy", "policy")
        self.add_copy("frozen_critic", "critic")
        self.average = AveragePolicy(
            self, algorithm.architecture, self.inputs, settings.replay_size, settings.batch_size
        )
        self._batches: deque[Arrays] = deque()

    def add(self, experience: Experience, step: int) -> float:
        self.average.reservoir.add(experience.samples["reservoir"])
        used_at = step + len(self._batches)
        current = experience.version // self.settings.phase_steps == used_at // self.settings.phase_steps
        warm = len(self.average.reservoir) >= self.settings.warm_up
        if not current or not warm or not length(experience.samples["returns"]):
            return 0.0
        self._batches.append(experience.samples["returns"])
        return 1.0

    def update(self, step: int) -> Metrics:
        samples = self._batches.popleft()
        seen = self.inputs.unpack(samples, self.device)
        action, count, returns = (
            to_device(samples[name], self.device) for name in ("action", "count", "return")
        )

        # Samples and states count by the root of their visits, so that rare ones are learned too.
        q = seen.scores(self.critic)
        errors = returns - seen.at(q, action)
        critic_loss = (count.sqrt() * errors**2).sum() / count.sqrt().sum()
        corrections = (errors * count / (count + CRITIC_TRUST)).detach()
        estimate = q.detach().index_put((seen.which, action), corrections, accumulate=True)
        policy_loss, entropy = self._policy_loss(seen, estimate, seen.total(count).sqrt(), step)

        self.descend("critic", critic_loss, step)
        self.descend("policy", policy_loss, step)
        average_loss = self.average.update(step)
        if (step + 1) % self.settings.phase_steps == 0:
            self.follow("frozen_policy", "policy", 1.0)
            self.follow("frozen_critic", "critic", 1.0)
        return {
            "loss": critic_loss + policy_loss + average_loss,
            "critic_loss": critic_loss,
            "policy_loss": policy_loss,
            "average_loss": average_loss,
            "entropy": entropy,
        }

    def _policy_loss(self, seen: Seen, q: Tensor, state_weight: Tensor, step: int) -> tuple[Tensor, Tensor]:
        """The squared distance to the next logits, and their entropy. Cross-entropy would neglect rare actions."""
        settings = self.settings
        pull = anneal(settings.regularization, settings.final_regularization, step, settings.anneal_steps)
        target = (seen.scores(self.frozen_policy) + settings.step_size * q) / (1 + settings.step_size * pull)
        target = (target - target.amax(dim=1, keepdim=True)).clamp(min=LOWEST_LOGIT)
        policy = torch.where(seen.mask, target, ILLEGAL).softmax(dim=1)
        weight = (policy.sqrt() + 0.1) * seen.mask
        weight = weight / weight.sum(dim=1, keepdim=True)
        gap = torch.where(seen.mask, seen.scores(self.policy) - target, 0)
        gap = gap - (weight * gap).sum(dim=1, keepdim=True)  # logits mean the same when shifted together
        share = state_weight / state_weight.sum()
        return share @ (weight * gap**2).sum(dim=1), share @ torch.special.entr(policy).sum(dim=1)
