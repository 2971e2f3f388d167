"""Testing a guess against the rules: random games are played beside their mirror images."""

import math
from collections.abc import Sequence

import numpy as np

from selfplay.games.base import TERMINAL, Game, Observation, Symmetries
from selfplay.games.symmetries.guesses import action_guesses
from selfplay.games.symmetries.matching import Contradiction, Matching, bits, salts
from selfplay.masks import sample_actions

# A symmetry must hold for this long after play last showed anything new, such as an action not met before.
QUIET_MOVES, QUIET_GAMES = 8000, 32
_LATE_SHARE = 1 / 4
# A move that ends a game is compared and then taken back, so that endings and late positions are well tested.
ENDINGS_PER_GAME = 8
MOST_STEPS = 300_000
"""For all the guesses at one game."""
# A step counts once more for this many features and actions, and a call as a few steps however small its batch.
_WIDTH_OF_A_STEP, _STEPS_OF_A_CALL = 2000, 16
_MOST_GAMES = 256
_SPARE = 2 * _MOST_GAMES + np.arange(256)
_FEWEST_GAPS, _LEAST_GAP_SHARE = 6, 1 / 8


class Undecided(Exception):
    """The steps have run out, or play leaves too much unseen. The same would befall any further guess."""


class RareAsymmetry(Exception):
    """A guess failed only after long play. So one that has passed may have been lucky."""


class Trials:
    """Of one game, within `MOST_STEPS`. Only half of a symmetry is guessed: play shows the other half."""

    def __init__(self, game: Game, rng: np.random.Generator) -> None:
        self._spec, self._rng = game.spec, rng
        self._sides = [game.states(_SPARE[-1] + 1) for _ in ("games", "images")]
        self._steps = 0.0

    def with_features(self, order: np.ndarray) -> Symmetries | None:
        """The symmetry, as one row, that puts the features in this order, if there is one."""
        self._forget()
        self._features.assume(order, self._rng)
        if not self._holds(self._actions, self._is_met):
            return None
        return Symmetries(order[None], self._order_of_all_actions()[None])

    def with_actions(self, order: np.ndarray) -> Symmetries | None:
        self._forget()
        self._actions.assume(order, self._rng)
        if not self._holds(self._features, self._varies):
            return None
        _require_only_gaps(self._varies[: -self._spec.players])
        return Symmetries(self._features.order[None], self._order_of_all_actions()[None])

    def _forget(self) -> None:
        spec = self._spec
        self._features, self._actions = Matching(spec.features), Matching(spec.actions)
        self._varies, self._is_met = np.zeros(spec.features, np.bool_), np.zeros(spec.actions, np.bool_)
        self._is_open, self._moves = np.ones((2, spec.actions), np.bool_), 0

    def _holds(self, sought: Matching, is_seen: np.ndarray) -> bool:
        try:
            self._play_until_quiet(sought, is_seen)
        except Contradiction:
            if self._moves > _LATE_SHARE * QUIET_MOVES:
                raise RareAsymmetry from None
            return False
        return True

    def _order_of_all_actions(self) -> np.ndarray:
        """Those that were never legal turn with the others where all are cells of a board. Otherwise they stay."""
        found, is_met = self._actions.order, self._is_met
        if is_met.all():
            return found
        for order in action_guesses(np.ones_like(is_met)):
            if np.array_equal(order[is_met], found[is_met]):
                return order
        _require_only_gaps(is_met)
        return found

    def _play_until_quiet(self, sought: Matching, is_seen: np.ndarray) -> None:
        """Batches start small, since most guesses fail at once."""
        batch, quiet_games, quiet_moves = 1, 0, 0
        while quiet_games < QUIET_GAMES or quiet_moves < QUIET_MOVES:
            kinds, before = sought.count_kinds(), self._moves
            self._play_games(batch)
            moves, unseen = self._moves - before, np.flatnonzero(~is_seen)
            is_quiet = sought.count_kinds() == kinds and np.array_equal(sought.order[unseen], unseen)
            quiet_games, quiet_moves = (quiet_games + batch, quiet_moves + moves) if is_quiet else (0, 0)
            wanted = max(QUIET_GAMES - quiet_games, math.ceil((QUIET_MOVES - quiet_moves) * batch / moves))
            batch = min(4 * batch, max(wanted, QUIET_GAMES // 2), _MOST_GAMES)

    def _play_games(self, count: int) -> None:
        """To their ends, since stopping early would pass over the long ones."""
        slots, endings = 2 * np.arange(count), np.zeros(count, np.int64)
        for side in self._sides:
            side.reset(slots)
        start = self._sides[0].observe(slots[:1]).features
        while len(slots):
            self._spend(2, len(slots))
            seen = [side.observe(slots) for side in self._sides]
            self._compare(seen)
            self._varies |= (seen[0].features != start).any(axis=0)
            self._is_met |= (is_legal := seen[0].mask.any(axis=0))
            if (is_legal & self._is_open[0]).any():
                self._tell_actions_apart(slots, seen)
            actions = sample_actions(seen[0].mask, self._rng)
            image_of = np.empty_like(self._actions.order)
            image_of[self._actions.order] = np.arange(len(image_of))
            step = self._sides[0].step(slots, actions, slots ^ 1)
            image = self._sides[1].step(slots, image_of[actions], slots ^ 1)
            if not (
                np.array_equal(step.player, image.player) and np.array_equal(step.rewards, image.rewards)
            ):
                raise Contradiction
            self._moves += len(slots)
            endings += (ended := step.player == TERMINAL)
            goes_on = endings < ENDINGS_PER_GAME
            slots, endings = np.where(ended, slots, slots ^ 1)[goes_on], endings[goes_on]

    def _compare(self, seen: Sequence[Observation]) -> None:
        by_position = salts(len(seen[0].mask), self._rng)
        self._features.add(*(np.einsum("p,pf", by_position, bits(each.features)) for each in seen))
        self._actions.add(*(np.einsum("p,pa", by_position, each.mask) for each in seen))

    def _tell_actions_apart(self, slots: np.ndarray, seen: Sequence[Observation]) -> None:
        """Those that have been legal in the same positions are compared by what they lead to."""
        self._is_open = self._actions.open_indices()
        by_position, sums = salts(len(slots), self._rng), np.zeros_like(self._actions.sums)
        by_reward = salts(self._spec.players, self._rng)
        for number, side in enumerate(self._sides):
            rows, actions = np.nonzero(seen[number].mask & self._is_open[number])
            for first in range(0, len(rows), len(_SPARE)):
                part = slice(first, first + len(_SPARE))
                spare = _SPARE[: len(rows[part])]
                self._spend(1, len(spare))
                step = side.step(slots[rows[part]], actions[part], spare)
                results, goes_on = bits(step.rewards) @ by_reward, step.player != TERMINAL
                # The features' sums are equal where features are each other's images, so they hash both sides alike.
                results[goes_on] += bits(side.observe(spare[goes_on]).features) @ self._features.sums[number]
                np.add.at(sums[number], actions[part], results * by_position[rows[part]])
        self._actions.add(*sums)

    def _spend(self, calls: int, rows: int) -> None:
        width = self._spec.features + self._spec.actions
        self._steps += calls * (rows + _STEPS_OF_A_CALL) * (1 + width / _WIDTH_OF_A_STEP)
        if self._steps > MOST_STEPS:
            raise Undecided


def _require_only_gaps(is_seen: np.ndarray) -> None:
    """Ids that stand for nothing, such as moves off the board, are many and scattered. Others may just be rare."""
    unseen = np.count_nonzero(~is_seen)
    longest_run = np.diff(np.flatnonzero([True, *is_seen, True])).max() - 1
    if 1 < unseen < max(_FEWEST_GAPS, _LEAST_GAP_SHARE * len(is_seen), 2 * longest_run):
        raise Undecided
