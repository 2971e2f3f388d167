"""Resignation that keeps the endgame: a decided game is played out cheaply, and a few of its moves are trained on.

Where every move wins, a search by value prefers none, so the network would learn no way to finish. Playouts
therefore also search for the score, if the game has one, and correct each move that would throw the game away. Some
games have a random player, who reaches positions that self-play never does.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from selfplay.games.base import TERMINAL, Game, GameSpec, States, Step
from selfplay.masks import masked_argmax, masked_softmax, sample_actions
from selfplay.networks.definition import Arrays
from selfplay.networks.runtimes.inference import Evaluate, Prediction
from selfplay.search.tree.searcher import SearchResult

SEARCHED_SHARE = 0.1
"""Of a playout's moves, those that are searched and trained on. The network plays the others without search."""
RANDOM_RIVAL_SHARE = 0.4
"""Of all games. They are playouts from their first move, so they cost little."""
_HABIT_SHARE = 0.4  # of random players
SCORE = "score"
"""The final target that says by how much a game was won."""
_BLUNDER = 0.5  # the value that a move must throw away
_TRIED_REPLIES = 8
_SUDDEN_BLUNDER_COPIES = 8  # a move that itself ends the game is too rare to be learned from one sample
_NOBODY = -1


def resignation_obstacle(spec: GameSpec) -> str | None:
    if spec.players == 2 and spec.zero_sum and spec.rewards_at_end and not spec.hidden:
        return None
    return "needs a zero-sum game of two players, with nothing hidden and all rewards at the end"


class Resignation:
    """For a batch of games. A verdict is 1 if the first player wins, -1 if the second does, and else 0."""

    def __init__(self, game: Game, threshold: float, batch: int, rng: np.random.Generator) -> None:
        self._threshold, self._rng = threshold, rng
        self._opinion, self._verdict = np.zeros((2, batch), np.float32)
        self._random_seat, self._habit = self._draw_rivals(batch)
        self._favourite = np.zeros(batch, np.int64)
        self._trials = game.states(batch * (1 + _TRIED_REPLIES), int(rng.integers(2**31)))

    @property
    def contested(self) -> np.ndarray:
        """bool [batch]: the games that are not playouts."""
        return (self._verdict == 0) & (self._random_seat == _NOBODY)

    def draw_searched(self) -> np.ndarray:
        """bool [batch]: the playouts whose next move is searched. One draw serves all, so they make a large batch."""
        return (self._verdict != 0) & (self._rng.random() < SEARCHED_SHARE)

    def without_search(self, states: States, evaluate: Evaluate) -> tuple[SearchResult, np.ndarray]:
        """The network's value of every game and the playouts' moves, and how many samples each move is to give.

        A blunder is replaced by the next best move. Its target is the network's own policy without it.
        """
        seen = states.observe(np.arange(len(self._verdict)))
        logits, values = evaluate(seen.features)
        values = np.where(seen.player[:, None], values[:, ::-1], values)
        policy, action = np.zeros(logits.shape, np.float32), masked_argmax(logits, seen.mask)
        found, is_random = SearchResult(seen, policy, action, values), seen.player == self._random_seat
        copies = self._blunders(states, found, ~self.contested & ~is_random & (seen.mask.sum(axis=1) > 1))
        rows = np.flatnonzero(copies)
        others = seen.mask[rows] & (np.arange(logits.shape[1]) != action[rows, None])
        policy[rows], action[rows] = masked_softmax(logits[rows], others), masked_argmax(logits[rows], others)
        action[is_random] = self._random_moves(np.flatnonzero(is_random), seen.mask[is_random])
        return found, copies

    def _random_moves(self, rows: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """A player with a habit repeats a favourite move while it is legal, so in time one that always is: a pass."""
        drawn = sample_actions(mask, self._rng)
        is_legal = mask[np.arange(len(rows)), self._favourite[rows]]
        self._favourite[rows[~is_legal]] = drawn[~is_legal]
        return np.where(self._rng.random(len(rows)) < self._habit[rows], self._favourite[rows], drawn)

    def _blunders(self, states: States, found: SearchResult, checked: np.ndarray) -> np.ndarray:
        """Samples for each move that ends the game far below its value, or lets a reply do so, as a pass can."""

        def throws_away(rows: np.ndarray, step: Step) -> np.ndarray:
            mover, is_certain_end = found.seen.player[rows], (step.player == TERMINAL) & (step.outcome == 0)
            result = step.rewards[np.arange(len(rows)), mover] / states.game.spec.utility_scale
            return rows[is_certain_end & (result < found.value[rows, mover] - _BLUNDER)]

        rows, copies = np.flatnonzero(checked), np.zeros(len(checked), np.int64)
        self._trials.copy(rows, states, rows)
        step = self._trials.step(rows, found.action[rows])
        copies[throws_away(rows, step)] = _SUDDEN_BLUNDER_COPIES
        rows = rows[(step.player == 1 - found.seen.player[rows]) & (step.outcome == 0)]
        replies = sample_actions(self._trials.masks(rows).repeat(_TRIED_REPLIES, axis=0), self._rng)
        rows = rows.repeat(_TRIED_REPLIES)
        copies[throws_away(rows, self._trials.step(rows, replies, len(checked) + np.arange(len(rows))))] = 1
        return copies

    def judge(self, values: np.ndarray) -> np.ndarray:
        """From the first player's values: the result that this move and those before it learn, or else NaN.

        That is a new verdict, which takes two values in a row that agree. A game with a random player keeps its value
        until then, and whenever that player has something to throw away: its outcome says nothing of good play.
        """
        opinion = np.sign(values) * (np.abs(values) >= self._threshold)
        is_open = self._verdict == 0
        is_new = is_open & (opinion != 0) & (opinion == self._opinion)
        self._opinion, self._verdict = opinion, np.where(is_new, opinion, self._verdict)
        may_throw_away = np.where(self._random_seat == 0, values, -values) > _BLUNDER - 1
        keeps_value = (self._random_seat != _NOBODY) & (is_open | may_throw_away)
        return np.select([is_new, keeps_value], [opinion, values], np.nan)

    def finish(self, over: np.ndarray, returns: np.ndarray) -> list[float]:
        """Begin these games anew. Returns, for each that had a verdict in self-play, 1 if the playout overturned it."""
        tested = over & (self._random_seat == _NOBODY) & (self._verdict != 0)
        errors = np.sign(returns[tested]) != self._verdict[tested]
        self._opinion[over] = self._verdict[over] = 0
        self._random_seat[over], self._habit[over] = self._draw_rivals(over.sum())
        return errors.astype(float).tolist()

    def _draw_rivals(self, games: int) -> tuple[np.ndarray, np.ndarray]:
        """Each game's random seat, if any, and the share of its moves that follow a habit."""
        has_rival, has_habit = self._rng.random((2, games)) < [[RANDOM_RIVAL_SHARE], [_HABIT_SHARE]]
        seats = np.where(has_rival, self._rng.integers(2, size=games), _NOBODY)
        return seats, has_habit * self._rng.random(games)


def with_score(outputs: Callable[[np.ndarray], Arrays]) -> Evaluate:
    """A network's values in a game that is `PlayedForScore`."""

    def evaluate(features: np.ndarray) -> Prediction:
        heads = outputs(features)
        lead = np.tanh(heads[SCORE])
        return Prediction(heads["policy"], (np.tanh(heads["value"]) + np.hstack([lead, -lead])) / 2)

    return evaluate


class PlayedForScore(Game):
    """For search: the same game, whose result is the mean of the return and the score, as in KataGo (Wu 2019)."""

    def __init__(self, game: Game) -> None:
        self.spec, self._game = game.spec, game

    def states(self, count: int, seed: int = 0) -> States:
        return cast(States, _ScoredStates(self._game.states(count, seed)))


class _ScoredStates:
    def __init__(self, states: States) -> None:
        self._states = states

    def __getattr__(self, name: str) -> Any:
        return getattr(self._states, name)

    def step(self, slots: np.ndarray, actions: np.ndarray, into: np.ndarray | None = None) -> Step:
        step = self._states.step(slots, actions, into)
        if (over := step.player == TERMINAL).any():
            score = self._states.final_targets((slots if into is None else into)[over])[SCORE][:, :, 0]
            step.rewards[over] = (step.rewards[over] + score * self._states.game.spec.utility_scale) / 2
        return step

    try_endings = step
