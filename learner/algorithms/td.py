"""TD(λ) on afterstates, as in TD-Gammon: a network learns what a position is worth before the dice."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from learner.algorithms.shared.lookahead import LookaheadAlgorithm, LookaheadSettings, horizon, lambda_returns
from learner.budget import USUAL_BUDGET, Budget
from learner.costs import count_within, is_compiled, step_seconds
from learner.losses import value_cross_entropy
from learner.replay.buffers import Column, Columns
from learner.settings import ByGame, by_game
from learner.training.schedule import anneal
from selfplay.acting.experience import PlayerSettings
from selfplay.acting.lockstep import LockstepPlayer
from selfplay.acting.player import Worker
from selfplay.games.base import TERMINAL, Game, Step
from selfplay.games.nodes import nodes_of
from selfplay.networks.definition import Arrays, Heads
from selfplay.search.planners.afterstate_check import check_afterstates
from selfplay.search.planners.afterstates import (
    Afterstates,
    afterstate_obstacle,
    best_of_each,
    decisions_at_once,
    rolled,
)

if TYPE_CHECKING:
    from torch import Tensor

    from learner.replay.batch import Batch
    from learner.training.train_state import TrainState

ROUNDS_PER_PLAY = 16
_USUAL_OPTIONS = 20


class TDSettings(LookaheadSettings):
    kind: Literal["td"] = "td"
    reuse: ByGame[float] = by_game(gt=0, le=1000)
    """The replay ratio: how often a sample is trained on, on average. Batches come from the newest eighth of all
    samples.
    Default: 4, or 8 in a slow game"""
    outcome_weight: float = Field(0.6, ge=0, le=1)
    """λ. 1 uses only the game's outcome, and 0 only the value of the next turn's best move."""
    final_outcome_weight: float | None = Field(None, ge=0, le=1)
    """λ at the end of the schedule. A weak network learns fastest from outcomes, but for a strong one they are mostly
    noise."""
    epsilon: float = Field(0.1, ge=0, le=1)
    """The share of random moves. What follows one is left out of the targets. With 0, only chance explores."""
    optimizer: Literal["adam", "muon"] = "adam"
    """`adam` or `muon`. Muon learns more from each sample, and needs batches of thousands."""
    weight_decay: float = Field(0.01, ge=0, le=10)
    """Decoupled weight decay: each update shrinks the weights by this times the learning rate."""


class TD(LookaheadAlgorithm[TDSettings]):
    settings_type = TDSettings
    policies = ("greedy", "search")
    window = 1 / 8

    def __init__(self, settings: TDSettings, game: Game, budget: Budget = USUAL_BUDGET) -> None:
        super().__init__(settings, game, budget)
        check_afterstates(game)

    @staticmethod
    def obstacle(game: Game) -> str | None:
        if cause := afterstate_obstacle(game):
            return f"td cannot train here: {cause}. Leave algorithm.kind out, for one that can."
        if not game.spec.chance:
            return f"td is for games with chance, and {game.spec.name} has none. Use alphazero."
        return None

    def heads(self) -> Heads:
        return {"value": self.game.spec.players}

    def defaults(self) -> dict[str, Any]:
        compiled = is_compiled(self.game)
        return {
            "learning_rate": 2e-3,
            "final_rate": 0.1,
            "batch_size": 512 if compiled else 128,
            "warm_up": 1024 if compiled else 256,
            "reuse": 4.0 if compiled else 8.0,
        }

    def columns(self) -> Columns:
        return {"features": super().columns()["features"], "value": Column((self.game.spec.players,))}

    def make_player(self, worker: Worker) -> TDPlayer:
        return TDPlayer(self, worker)

    def outputs(self, batch: Batch, state: TrainState, network: str) -> dict[str, Tensor]:
        return state.networks[network](batch["features"].float())

    def losses(self, outputs: dict[str, Tensor], batch: Batch, state: TrainState) -> dict[str, Tensor]:
        error = (outputs["value"].detach().tanh() - batch["value"]).abs().mean()
        return {"loss": value_cross_entropy(outputs["value"], batch["value"]), "td_error": error}

    def outcome_weight(self, progress: float) -> float:
        first, last = self.settings.outcome_weight, self.settings.final_outcome_weight
        return first if last is None else anneal(first, last, progress)

    def games_at_once(self, workers: PlayerSettings) -> int:
        each = (
            ROUNDS_PER_PLAY
            * min(self.game.spec.actions, _USUAL_OPTIONS)
            * step_seconds(self.game, self.architecture)
        )
        usual = count_within(1.0, each, least=2, most=256)
        return workers.batch or min(usual, decisions_at_once(self.game))

    def playing_bytes(self, workers: PlayerSettings) -> int:
        spec = self.game.spec
        longest = horizon(max(map(self.outcome_weight, (0, 1))), spec.max_length)
        waiting = 3 * 4 * spec.features * (longest + ROUNDS_PER_PLAY)
        return self.games_at_once(workers) * (waiting + 2 * spec.actions * self.game.state_bytes)


class Move(NamedTuple):
    """One move in each of a worker's games. Rewards and values are [batch, players], over the utility scale."""

    best_values: np.ndarray  # of the best move, its rewards included
    is_best: np.ndarray  # bool [batch]: the move played was as good
    rewards: np.ndarray  # of the move played
    chance_rewards: np.ndarray  # from then to the next decision
    over: np.ndarray  # bool [batch]
    valued: np.ndarray  # int64: the games whose afterstate was one for the network
    features: np.ndarray  # of those
    viewer: np.ndarray


def afterstate_targets(moves: list[Move], outcome_weight: float) -> np.ndarray:
    """λ-returns [moves - 1, batch, players]. What follows a random move says nothing of best play, and is left out."""
    best, is_best, rewards, by_chance, over = map(np.stack, zip(*(move[:5] for move in moves), strict=True))
    is_best[-1] = False
    later = lambda_returns(best, rewards + by_chance, ~over, outcome_weight * is_best)[1:]
    return by_chance[:-1] + np.where(over[:-1, :, None], 0, later)


class TDPlayer(LockstepPlayer):
    rounds = ROUNDS_PER_PLAY

    def __init__(self, algorithm: TD, worker: Worker) -> None:
        super().__init__(worker, algorithm.published[0], algorithm.games_at_once(worker.settings))
        self.start_games(worker)
        self.algorithm, self._afterstates = algorithm, Afterstates(algorithm.game, self.network)
        self._ways = np.ones(len(self.slots), np.int64)
        self._waiting: list[Move] = []

    def move(self) -> Step:
        options = self._afterstates.options(nodes_of(self.states, self.slots), self._ways)
        best, at_random = options.best(), best_of_each(options.parent, self.rng.random(len(options.parent)))
        explores = self.rng.random(len(best)) < self.algorithm.settings.epsilon
        played, best_values = options.take(np.where(explores, at_random, best)), options.values[best]
        step = self.step(played.action)
        self._ways = np.where(played.goes_on(), played.ways, 1)
        valued = np.flatnonzero(~played.goes_on() & (played.result.player != TERMINAL))
        viewer = played.viewer()[valued]
        move = Move(
            best_values=best_values,
            is_best=(played.values == best_values).all(axis=1),
            rewards=played.rewards,
            chance_rewards=step.rewards - played.rewards,
            over=step.player == TERMINAL,
            valued=valued,
            features=played.result.features(valued, viewer),
            viewer=viewer,
        )
        self._waiting.append(move)
        return step

    def settled_samples(self) -> Arrays | None:
        outcome_weight = self.algorithm.outcome_weight(self.progress)
        count = len(self._waiting) - horizon(outcome_weight, self.spec.max_length)
        if count <= 0:
            return None
        targets = afterstate_targets(self._waiting, outcome_weight)
        settled, self._waiting = self._waiting[:count], self._waiting[count:]
        dtype = self.algorithm.columns()["features"].dtype
        values = [rolled(targets[index, move.valued], move.viewer) for index, move in enumerate(settled)]
        features = [move.features.astype(dtype, copy=False) for move in settled]
        return {"features": np.concatenate(features), "value": np.concatenate(values)}
