"""Self-play by one turn of look-ahead, and the λ-returns of its afterstates."""

from typing import NamedTuple

import numpy as np

from learner.algorithm import Algorithm
from learner.algorithms.shared.lookahead import horizon, lambda_returns
from learner.algorithms.td.imitation import Decisions
from learner.algorithms.td.settings import TDSettings
from selfplay.acting.experience import Experience
from selfplay.acting.lockstep import LockstepPlayer
from selfplay.acting.player import Worker
from selfplay.games.base import TERMINAL, Step
from selfplay.games.nodes import nodes_of
from selfplay.networks.definition import Arrays
from selfplay.search.planners.afterstates import Afterstates, best_of_each, rolled

ROUNDS_PER_PLAY = 16


class Move(NamedTuple):
    """One move in each of a worker's games. Rewards and values are [batch, players], over the utility scale."""

    best_values: np.ndarray  # of the best move, its rewards included
    is_best: np.ndarray  # bool [batch]: the move played was as good, or is taken to be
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

    def __init__(self, algorithm: Algorithm[TDSettings], worker: Worker, games: int) -> None:
        super().__init__(worker, algorithm.published[0], games)
        self.start_games(worker)
        self.settings, self._afterstates = algorithm.settings, Afterstates(algorithm.game, self.network)
        self._dtype = algorithm.columns()["features"].dtype
        self._decisions = Decisions(algorithm.observations, self.spec.actions)
        self._ways = np.ones(len(self.slots), np.int64)
        self._waiting: list[Move] = []

    def move(self) -> Step:
        nodes = nodes_of(self.states, self.slots)
        options = self._afterstates.options(nodes, self._ways)
        if share := self.settings.imitation:
            self._decisions.keep(nodes, options, self.rng.random(len(nodes)) < share)
        best, at_random = options.best(), best_of_each(options.parent, self.rng.random(len(options.parent)))
        explores = self.rng.random(len(best)) < self.settings.epsilon_at(self.progress)
        played, best_values = options.take(np.where(explores, at_random, best)), options.values[best]
        step = self.step(played.action)
        self._ways = np.where(played.goes_on(), played.ways, 1)
        valued = np.flatnonzero(~played.goes_on() & (played.result.player != TERMINAL))
        viewer = played.viewer()[valued]
        move = Move(
            best_values=best_values,
            is_best=(played.values == best_values).all(axis=1) | (not self.settings.cut_traces),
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
        outcome_weight = self.settings.outcome_weight_at(self.progress)
        count = len(self._waiting) - horizon(outcome_weight, self.spec.max_length)
        if count <= 0:
            return None
        targets = afterstate_targets(self._waiting, outcome_weight)
        settled, self._waiting = self._waiting[:count], self._waiting[count:]
        values = [rolled(targets[index, move.valued], move.viewer) for index, move in enumerate(settled)]
        features = [move.features.astype(self._dtype, copy=False) for move in settled]
        return {"features": np.concatenate(features), "value": np.concatenate(values)}

    def play(self) -> Experience:
        experience = super().play()
        experience.samples.update(self._decisions.take())
        return experience
