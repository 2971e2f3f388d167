"""The symmetries of a game that states none. A false one would harm learning unseen, so a doubtful one is left out."""

import weakref
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from selfplay.cache import cached
from selfplay.games.base import TERMINAL, Game, GameSpec, OpenSpielForm, Symmetries
from selfplay.games.symmetries.guesses import action_guesses, feature_guesses
from selfplay.games.symmetries.matching import bits, salts
from selfplay.games.symmetries.trial import RareAsymmetry, Trials, Undecided
from selfplay.masks import sample_actions

MOST_SYMMETRIES = 48
_MOST_FEATURES_AND_ACTIONS = 20_000
_SURVEYED_GAMES, _SURVEYED_MOVES = 16, 200

_found = weakref.WeakKeyDictionary[Game, Symmetries | None]()


def symmetries_of(game: Game) -> Symmetries | None:
    """Those that it states, or else those that are found."""
    if game.symmetries or not _can_be_tested(game.spec):
        return game.symmetries
    if game not in _found:
        is_cached = isinstance(game, OpenSpielForm) and game.is_fixed_by_name
        _found[game] = _from_cache(game) if is_cached else find_symmetries(game)
    return _found[game]


def _from_cache(game: Game) -> Symmetries | None:
    """Slow rules can take minutes, which each run of a sweep and each start of a learner would spend again."""
    key = repr((game.spec, game.encoding.name))
    found = cached(Symmetries, key, lambda: find_symmetries(game) or _identity(game.spec))
    return found if len(found.actions) > 1 else None


def _identity(spec: GameSpec) -> Symmetries:
    return Symmetries(np.arange(spec.features)[None], np.arange(spec.actions)[None])


def _can_be_tested(spec: GameSpec) -> bool:
    is_small = spec.features + spec.actions <= _MOST_FEATURES_AND_ACTIONS
    return is_small and not (spec.chance or spec.hidden or spec.environment)


def count_symmetries(game: Game) -> int:
    """With the identity."""
    return len(symmetries.actions) if (symmetries := symmetries_of(game)) else 1


def find_symmetries(game: Game, seed: int = 0) -> Symmetries | None:
    """The identity comes first. Only those that keep the start can be tested, and only without chance or secrets."""
    if not _can_be_tested(spec := game.spec):
        return None
    rng = np.random.default_rng(seed)
    survey, trials = _survey(game, rng), Trials(game, rng)
    group = _Group(survey, _identity(spec))
    try:
        for order in _distinct(feature_guesses(spec, survey.varies)):
            if not group.has_features(order) and (found := trials.with_features(order)):
                group.add(found)
        # A tensor may hide its board, or have planes that change places. The actions may still count the cells.
        for order in _distinct(action_guesses(survey.is_met)) if len(group.members) == 1 else ():
            if not group.has_actions(order) and (found := trials.with_actions(order)):
                group.add(found)
    except Undecided:
        pass  # those that have passed stand
    except RareAsymmetry:
        return None
    members = group.members.values()
    return Symmetries(*map(np.concatenate, zip(*members, strict=True))) if len(members) > 1 else None


def _distinct(orders: Iterable[np.ndarray]) -> Iterable[np.ndarray]:
    return {order.tobytes(): order for order in orders}.values()


class _Survey(NamedTuple):
    """Of some random games."""

    varies: np.ndarray  # bool [features]
    is_met: np.ndarray  # bool [actions]: it was legal somewhere
    feature_hashes: np.ndarray  # uint64 [features]: equal for features that were always equal


def _survey(game: Game, rng: np.random.Generator) -> _Survey:
    states, slots = game.states(_SURVEYED_GAMES), np.arange(_SURVEYED_GAMES)
    states.reset(slots)
    start, mask, _ = (column[0] for column in states.observe(slots[:1]))
    varies, is_met, hashes = np.zeros(len(start), np.bool_), mask, np.zeros(len(start), np.uint64)
    for _ in range(_SURVEYED_MOVES):
        seen = states.observe(slots)
        varies |= (seen.features != start).any(axis=0)
        is_met |= seen.mask.any(axis=0)
        hashes += salts(len(slots), rng) @ bits(seen.features)
        slots = slots[states.step(slots, sample_actions(seen.mask, rng)).player != TERMINAL]
        if not len(slots):
            break
    return _Survey(varies, is_met, hashes)


class _Group:
    """One symmetry after another is a symmetry too, and needs no test. Two that give equal features count as one."""

    def __init__(self, survey: _Survey, identity: Symmetries) -> None:
        self._hashes, self._is_met = survey.feature_hashes, survey.is_met
        self.members = {self._hashes.tobytes(): identity}
        self._tested: list[Symmetries] = []

    def has_features(self, order: np.ndarray) -> bool:
        return self._hashes[order].tobytes() in self.members

    def has_actions(self, order: np.ndarray) -> bool:
        return any((member.actions[0] == order)[self._is_met].all() for member in self.members.values())

    def add(self, symmetry: Symmetries) -> None:
        self._tested.append(symmetry)
        waiting = list(self.members.values())
        for first in waiting:
            for second in self._tested:
                both = Symmetries(first.features[:, second.features[0]], first.actions[:, second.actions[0]])
                key = self._hashes[both.features].tobytes()
                if key not in self.members and len(self.members) < MOST_SYMMETRIES:
                    self.members[key] = both
                    waiting.append(both)
