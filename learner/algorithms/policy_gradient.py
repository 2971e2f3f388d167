"""A regularised policy gradient: optimistic magnetic mirror descent (after Sokota et al. 2023), with networks.

Training goes in phases. Workers play one frozen policy, softmax(L + ηQ), for a whole phase. Meanwhile the critic
learns that policy's Q, and the policy network learns the next logits, L' = (L + ηQ) / (1 + ηα): a natural-gradient
step, pulled towards uniform play. Adding ηQ once more when playing is the optimism, which damps the circles that
self-play turns. Stale batches, played in an earlier phase, are dropped.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from learner.algorithm import EXPORTED, Algorithm
from learner.average_policy import (
    AVERAGE_NETWORK,
    average_columns,
    average_reservoir,
    average_samples,
    update_average,
)
from learner.costs import is_compiled
from learner.observations import distinct
from learner.replay import Buffer, Columns, length
from learner.schedule import anneal
from learner.settings import ByGame, CommonSettings, by_game
from selfplay.acting.episodes import END, Agent, Decisions, Episodes, Pairing
from selfplay.acting.experience import Experience, Weights
from selfplay.acting.player import Player, Worker
from selfplay.acting.rollouts import precomputed, tabulated
from selfplay.kernels import kernel
from selfplay.masks import masked_softmax
from selfplay.networks.definition import Arrays, Heads

if TYPE_CHECKING:
    from torch import Tensor

    from learner.batch import ObservationBatch
    from learner.train_state import TrainState
    from selfplay.games.table import Table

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
    outcome_weight: ByGame[float] = by_game(ge=0, le=1)
    """λ of the returns: 1 trusts what happened, 0 the critic."""
    discount: ByGame[float] = by_game(gt=0, le=1)
    """Per turn of the same player. 1 for OpenSpiel games, whose evaluation is undiscounted."""
    average_learning_rate: float = Field(3e-3, gt=0, le=10)
    moves_per_batch: ByGame[int] = by_game(ge=1, le=2**22)
    """What a worker plays between two exchanges with the learner. Each batch makes one update."""


class PolicyGradient(Algorithm[PolicyGradientSettings]):
    settings_type = PolicyGradientSettings
    policies = ("network", "greedy")
    main_network = AVERAGE_NETWORK
    published = ("frozen_policy", "frozen_critic", EXPORTED)
    layer_norm = True
    smallest_replay = 10_000

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "losses" in vars(cls):
            raise TypeError("PolicyGradient never calls losses. Override critic_loss, policy_loss or update.")

    def heads(self) -> Heads:
        return {"policy": self.game.spec.actions}

    def other_networks(self) -> dict[str, Heads]:
        actions = self.game.spec.actions
        return {"policy": {"policy": actions}, "critic": {"advantage": actions, "baseline": 1}}

    def copies(self) -> dict[str, tuple[str, int]]:
        return {f"frozen_{name}": (name, self.settings.phase_steps) for name in ("policy", "critic")}

    def table(self) -> Table | None:
        return tabulated(self.game)

    def defaults(self) -> dict[str, Any]:
        game = self.game
        return {
            "learning_rate": 3e-3 if self.observations.table else 1e-3,
            "final_rate": 0.3,
            "anneal_steps": 5000,
            "batch_size": 2048 if self.observations.table else 512,
            "replay_size": 2_000_000,
            "warm_up": 1,
            "weight_averaging": 0.02,
            "outcome_weight": 1.0 if self.observations.table else 0.9,
            "discount": 0.99 if game.spec.environment else 1.0,
            "moves_per_batch": 32_768 if self.observations.table else 4096 if is_compiled(game) else 1024,
        }

    def columns(self) -> Columns:
        return average_columns(self.observations, self.game.spec.actions)

    def make_player(self, worker: Worker) -> PolicyGradientPlayer:
        return PolicyGradientPlayer(self, worker)

    def buffers(self, rng: np.random.Generator) -> dict[str, Buffer]:
        actions, size = self.game.spec.actions, self.settings.replay_size
        return {"reservoir": average_reservoir(self.observations, actions, size, rng)}

    def optimizer(self, network: str, parameters: Iterable[Tensor]) -> Any:
        from learner.optimizers import AdamW

        if network == AVERAGE_NETWORK:
            return AdamW(parameters, self.settings.average_learning_rate)
        # Targets move every phase, so momentum is kept shorter than one.
        return AdamW(parameters, self.settings.learning_rate, betas=(0.6, 0.99))

    def store(self, state: TrainState, experience: Experience) -> float:
        reservoir, phase_steps = state.buffers["reservoir"], self.settings.phase_steps
        reservoir.add(experience.samples["reservoir"])
        is_stale = experience.version // phase_steps != (state.step + len(state.queue)) // phase_steps
        if is_stale or len(reservoir) < self.settings.warm_up or not length(experience.samples["returns"]):
            return 0.0
        state.queue.append(experience.samples["returns"])
        return 1.0

    def update(self, state: TrainState) -> dict[str, Tensor]:
        batch = state.batch(state.queue.popleft())
        observations, action, count = batch.observations(), batch["action"], batch["count"]

        q = observations.outputs(state.networks["critic"])["q"]
        errors = batch["return"] - observations.at(q, action)
        critic_loss = self.critic_loss(errors, count)
        corrections = (errors * count / (count + CRITIC_TRUST)).detach()
        estimate = q.detach().index_put((observations.row, action), corrections, accumulate=True)

        target = self.next_logits(observations, estimate, state)
        logits = observations.outputs(state.networks["policy"])["policy"]
        share = observations.total(count).sqrt()
        share = share / share.sum()
        policy_loss = share @ self.policy_loss(logits, target, observations.mask)

        state.optimize("critic", critic_loss)
        state.optimize("policy", policy_loss)
        average_loss = update_average(state, self.settings.batch_size)
        policy = _softmax(target, observations.mask)
        return {
            "loss": critic_loss + policy_loss + average_loss,
            "critic_loss": critic_loss,
            "policy_loss": policy_loss,
            "average_loss": average_loss,
            "entropy": -share @ policy.xlogy(policy).sum(dim=1),
        }

    def critic_loss(self, errors: Tensor, count: Tensor) -> Tensor:
        """Samples, like states, count by the root of their visits, so that rare ones are learned too."""
        return (count.sqrt() * errors**2).sum() / count.sqrt().sum()

    def next_logits(self, observations: ObservationBatch, q: Tensor, state: TrainState) -> Tensor:
        settings = self.settings
        pull = anneal(settings.regularization, settings.final_regularization, state.progress)
        logits = observations.outputs(state.networks["frozen_policy"])["policy"]
        target = (logits + settings.step_size * q) / (1 + settings.step_size * pull)
        return (target - target.amax(dim=1, keepdim=True)).clamp(min=LOWEST_LOGIT)

    def policy_loss(self, logits: Tensor, target: Tensor, mask: Tensor) -> Tensor:
        """For each state, the squared distance to the next logits. Cross-entropy would neglect rare actions."""
        weight = (_softmax(target, mask).sqrt() + 0.1) * mask
        weight = weight / weight.sum(dim=1, keepdim=True)
        gap = (logits - target).where(mask, 0)
        gap = gap - (weight * gap).sum(dim=1, keepdim=True)  # logits mean the same when shifted together
        return (weight * gap**2).sum(dim=1)


def _softmax(logits: Tensor, mask: Tensor) -> Tensor:
    return logits.where(mask, -math.inf).softmax(dim=1)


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
    def __init__(self, algorithm: PolicyGradient, worker: Worker) -> None:
        super().__init__(worker)
        self.algorithm, self.settings = algorithm, algorithm.settings
        self._rollout = worker.rollout(self.settings.moves_per_batch)
        self._phase: int | None = None

    def load(self, weights: Weights) -> None:
        self.version = weights.version
        if (phase := weights.version // self.settings.phase_steps) == self._phase:
            return
        super().load(weights)
        self._phase, table = phase, self.algorithm.observations.table
        logits, critic, average = (
            self.networks[name] for name in ("frozen_policy", "frozen_critic", EXPORTED)
        )

        def optimistic(features: np.ndarray, mask: np.ndarray) -> np.ndarray:
            return masked_softmax(
                logits(features).scores + self.settings.step_size * self._q(features, mask), mask
            )

        self._q = precomputed(lambda features, mask: critic(features).scores, table)
        self._current = precomputed(optimistic, table)
        self._rival = precomputed(average.policy, table)

    def play(self) -> Experience:
        pairings = [
            Pairing(1 - RECORDING_SHARE, Agent(CURRENT, self.settings.epsilon), Agent(CURRENT)),
            Pairing(RECORDING_SHARE, Agent(CURRENT), Agent(AVERAGE, RIVAL_EPSILON)),
        ]
        episodes = self._rollout.play([self._current, self._rival], pairings)
        policy = self._current(episodes.features, episodes.mask)
        recorded = average_samples(episodes, RECORDING, policy, self.algorithm.observations, self.version)
        return episodes.experience(
            self.version, {"returns": self._returns(episodes, policy), "reservoir": recorded}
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
            **self.algorithm.observations.pack(episodes.features, episodes.mask, pairs // actions),
            "action": pairs % actions,
            "count": count.astype(np.float32),
            "return": (np.bincount(pair, returns[wanted], len(pairs)) / count).astype(np.float32),
        }
