"""TD(λ) on afterstates, as in TD-Gammon: a network learns what a position is worth before the dice."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from learner.algorithm import Algorithm
from learner.algorithms.shared.costs import count_within, is_compiled
from learner.algorithms.shared.horizon import horizon
from learner.algorithms.shared.losses import value_cross_entropy
from learner.replay.buffers import Column, Columns
from learner.settings import AlgorithmSettings, ByGame, by_game
from learner.training.schedule import anneal
from selfplay.acting.experience import Experience, PlayerSettings
from selfplay.acting.league import Opponents
from selfplay.acting.player import Player, Worker
from selfplay.games.base import TERMINAL, Game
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


class TDSettings(AlgorithmSettings):
    kind: Literal["td"] = "td"
    reuse: ByGame[float] = by_game(gt=0, le=1000)
    """How often a sample is trained on. Batches come from the newest eighth of all samples.
    Default: 4, or 8 in a slow game"""
    outcome_weight: float = Field(0.6, ge=0, le=1)
    """λ: 1 is the game's outcome alone, 0 the value of the next turn's best result alone."""
    final_outcome_weight: float | None = Field(None, ge=0, le=1)
    """λ at the end of the schedule. Outcomes teach a poor network fastest, and are mostly noise to a good one."""
    epsilon: float = Field(0.1, ge=0, le=1)
    """The share of random moves, whose consequences are left out of the targets. 0 leaves exploring to chance."""
    optimizer: Literal["adam", "muon"] = "adam"
    """`muon` learns more from each sample, and wants batches of thousands."""
    weight_decay: float = Field(0.01, ge=0, le=10)
    """Decoupled, as in AdamW."""


class TD(Algorithm[TDSettings]):
    settings_type = TDSettings
    policies = ("greedy", "search")
    augment = True
    smallest_replay = 10_000

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        check_afterstates(self.game)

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

    def optimizer(self, network: str, parameters: Iterable[Tensor]) -> Any:
        from learner.training.optimizers import AdamW, Muon

        kind = Muon if self.settings.optimizer == "muon" else AdamW
        return kind(parameters, self.settings.learning_rate, self.settings.weight_decay)

    def draw(self, state: TrainState) -> np.ndarray:
        """A target is as old as the network that gave it, so only the newest eighth of all samples is used."""
        replay = state.buffers["replay"]
        return replay.draw(self.settings.batch_size, max(self.settings.warm_up, replay.added // 8))

    def update(self, state: TrainState) -> dict[str, Tensor]:
        batch = state.take("replay", self.draw(state), self.augment)
        metrics = self.losses(state.networks[self.main_network](batch["features"].float()), batch, state)
        state.optimize(self.main_network, metrics["loss"])
        return metrics

    def losses(self, outputs: dict[str, Tensor], batch: Batch, state: TrainState) -> dict[str, Tensor]:
        error = (outputs["value"].detach().tanh() - batch["value"]).abs().mean()
        return {"loss": value_cross_entropy(outputs["value"], batch["value"]), "td_error": error}

    @property
    def horizon(self) -> int:
        return horizon(max(map(self.outcome_weight, (0, 1))), self.game.spec.max_length)

    def outcome_weight(self, progress: float) -> float:
        first, last = self.settings.outcome_weight, self.settings.final_outcome_weight
        return first if last is None else anneal(first, last, progress)

    def games_at_once(self, workers: PlayerSettings) -> int:
        each = ROUNDS_PER_PLAY * min(self.game.spec.actions, _USUAL_OPTIONS) * self.step_seconds
        usual = count_within(1.0, each, least=2, most=256)
        return workers.batch or min(usual, decisions_at_once(self.game))

    def playing_bytes(self, workers: PlayerSettings) -> int:
        spec = self.game.spec
        waiting = 3 * 4 * spec.features * (self.horizon + ROUNDS_PER_PLAY)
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
    targets = np.empty((len(moves) - 1, *moves[0].rewards.shape), np.float32)
    later = moves[-1].best_values
    for index in reversed(range(len(targets))):
        move = moves[index]
        targets[index] = move.chance_rewards + np.where(move.over[:, None], 0, later)
        surprise = move.rewards + targets[index] - move.best_values
        later = move.best_values + outcome_weight * move.is_best[:, None] * surprise
    return targets


class TDPlayer(Player):
    def __init__(self, algorithm: TD, worker: Worker) -> None:
        super().__init__(worker)
        self.algorithm, game = algorithm, algorithm.game
        self.network = self.networks[algorithm.published[0]]
        self._afterstates = Afterstates(game, self.network)
        self._rng = np.random.default_rng(worker.seed)
        batch = algorithm.games_at_once(worker.settings)
        self._slots = np.arange(batch)
        self._states = game.states(batch, int(self._rng.integers(2**31)))
        self._opponents = Opponents(worker.league, self._states, batch, self._rng)
        self._opponents.start(self._slots)
        self._ways, self._returns = np.ones(batch, np.int64), np.zeros(batch)
        self._waiting: list[Move] = []

    def play(self) -> Experience:
        games, returns, evaluated = 0, 0.0, self.network.evaluations
        for _ in range(ROUNDS_PER_PLAY):
            self._waiting.append(move := self._move())
            games, returns = games + int(move.over.sum()), returns + float(self._returns[move.over].sum())
            self._returns[move.over] = 0
            self._opponents.start(self._slots[move.over])
        moves, work = (
            ROUNDS_PER_PLAY * len(self._slots),
            {"evaluations": self.network.evaluations - evaluated},
        )
        return Experience(self.version, games, moves, self._settled_samples(), returns, work)

    def _move(self) -> Move:
        options = self._afterstates.options(nodes_of(self._states, self._slots), self._ways)
        best, at_random = options.best(), best_of_each(options.parent, self._rng.random(len(options.parent)))
        explores = self._rng.random(len(best)) < self.algorithm.settings.epsilon
        played, best_values = options.take(np.where(explores, at_random, best)), options.values[best]
        step = self._opponents.step(self._slots, played.action)
        self._returns += step.rewards[:, 0]
        self._ways = np.where(played.goes_on(), played.ways, 1)
        valued = np.flatnonzero(~played.goes_on() & (played.result.player != TERMINAL))
        viewer = played.viewer()[valued]
        return Move(
            best_values=best_values,
            is_best=(played.values == best_values).all(axis=1),
            rewards=played.rewards,
            chance_rewards=step.rewards / self.algorithm.game.spec.utility_scale - played.rewards,
            over=step.player == TERMINAL,
            valued=valued,
            features=played.result.features(valued, viewer),
            viewer=viewer,
        )

    def _settled_samples(self) -> dict[str, Arrays]:
        outcome_weight = self.algorithm.outcome_weight(self.progress)
        count = len(self._waiting) - horizon(outcome_weight, self.algorithm.game.spec.max_length)
        if count <= 0:
            return {}
        targets = afterstate_targets(self._waiting, outcome_weight)
        settled, self._waiting = self._waiting[:count], self._waiting[count:]
        dtype = self.algorithm.columns()["features"].dtype
        values = [rolled(targets[index, move.valued], move.viewer) for index, move in enumerate(settled)]
        features = [move.features.astype(dtype, copy=False) for move in settled]
        return {"replay": {"features": np.concatenate(features), "value": np.concatenate(values)}}
