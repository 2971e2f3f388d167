"""What AlphaZero, MuZero and TD share: they look ahead in a batch of games, and learn λ-returns of what they find."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from learner.algorithm import Algorithm
from learner.settings import AlgorithmSettings

if TYPE_CHECKING:
    from torch import Tensor

    from learner.training.train_state import TrainState
    from selfplay.acting.experience import PlayerSettings

LONGEST_HORIZON = 200


class LookaheadSettings(AlgorithmSettings):
    optimizer: str
    weight_decay: float


L = TypeVar("L", bound=LookaheadSettings)


class LookaheadAlgorithm(Algorithm[L]):
    augment = True
    smallest_replay = 10_000
    window: ClassVar[float]
    """A target is as old as the network that gave it, so batches come from this newest share of all samples."""

    @abstractmethod
    def games_at_once(self, workers: PlayerSettings) -> int:
        """`workers.batch`, or else what suits the game. A small budget may lower it."""

    def optimizer(self, network: str, parameters: Iterable[Tensor]) -> Any:
        from learner.training.optimizers import AdamW, Muon

        kind = Muon if self.settings.optimizer == "muon" else AdamW
        return kind(parameters, self.settings.learning_rate, self.settings.weight_decay)

    def draw(self, state: TrainState) -> np.ndarray:
        replay = state.buffers["replay"]
        return replay.draw(
            self.settings.batch_size, max(self.settings.warm_up, int(self.window * replay.added))
        )


def horizon(outcome_weight: float, max_length: int) -> int:
    """The moves for which a position waits on a worker: until they carry 95% of its λ-return."""
    weight = max(outcome_weight, 1e-9)
    fading = math.ceil(math.log(0.05) / math.log(weight)) if weight < 1 else math.inf
    return int(min(fading, max_length, LONGEST_HORIZON))


def lambda_returns(
    values: np.ndarray, rewards: np.ndarray, goes_on: np.ndarray, trust: np.ndarray
) -> np.ndarray:
    """Values and rewards are [moves, games, players], and the others [moves, games].

    `goes_on` is the discount, or 0 where a game ended. `trust` is λ, or 0 where a move keeps its own value.
    """
    targets, later = values.astype(np.float32), values[-1] - rewards[-1]  # a game still going keeps its value
    for move in reversed(range(len(values))):
        targets[move] += trust[move, :, None] * (
            rewards[move] + goes_on[move, :, None] * later - values[move]
        )
        later = targets[move]
    return targets
