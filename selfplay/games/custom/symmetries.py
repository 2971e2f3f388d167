"""A user's `symmetries()`: reading the permutations from it, and verifying them by play."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from selfplay.errors import InputError
from selfplay.games.base import Symmetries
from selfplay.games.custom.game import CustomRules, CustomState

MOST_ENTRIES = 10_000_000
"""Symmetries times features and actions."""
_MOST_MOVES = 500
_MOST_IMAGES = 32
_MOST_COMBINATIONS = 32
_MOST_MEETINGS = 20
_FEWEST_CASES = 3


def read_symmetries(rules: CustomRules) -> Symmetries | None:
    """The method turns arrays that hold their own indices. The identity is always among the result."""
    if not hasattr(rules.position_class, "symmetries"):
        return None
    start, players = rules.new_initial_state(), rules.facts.players
    size = int(np.prod(rules.tensor_shape))
    tensor, actions = np.arange(size).reshape(rules.tensor_shape), np.arange(rules.facts.actions)
    most = MOST_ENTRIES // (size + len(actions))
    found = {(*range(size), *actions.tolist()): None}

    def pairs() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        given = start.position.symmetries(tensor.copy(), actions.copy())
        for pair in given if isinstance(given, Iterable) else [given]:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError("symmetries() must give pairs of an observation and a policy")
            seen, policy = pair
            yield np.array(seen, float).ravel(), np.array(policy, float).ravel()

    remaining = pairs()
    for number in range(1, most + 2):
        if (pair := start.guard(lambda: next(remaining, None))) is None:
            break
        for name, moved, count in zip(("observation", "policy"), pair, (size, len(actions)), strict=True):
            if not np.array_equal(np.sort(moved), np.arange(count)):
                raise InputError(
                    f"{rules.file.name}: pair {number} from symmetries() must hold each number of the {name} once."
                    " A symmetry moves numbers, and changes none."
                )
        found[tuple(np.concatenate(pair).astype(np.int64).tolist())] = None
    else:
        raise InputError(f"{rules.file.name}: symmetries() may give at most {most:,} pairs for this game.")
    rows = np.array(list(found))
    movers = np.broadcast_to(size + np.arange(players), (len(rows), players))
    return Symmetries(np.hstack([rows[:, :size], movers]), np.ascontiguousarray(rows[:, size:]))


class _Symmetry(NamedTuple):
    cells: np.ndarray  # int64 [tensor size]: the image of an observation is `observation[cells]`
    actions: np.ndarray  # int64 [actions]: and that of a policy `policy[actions]`


class _Contradiction(InputError):
    """Play shows that a pair is no symmetry."""


def check_symmetries(rules: CustomRules, symmetries: Symmetries, games: int, seed: int = 0) -> None:
    """Plays random games, and beside each its image. Every symmetry gets at least one.

    One that moves the start has no game to be played beside. It is tried in combination with the others, which may
    bring the start back, from any position whose image random play also reaches, and by what its actions change.
    """
    rng, moves = random.Random(seed), 0
    identity, *given = map(_Symmetry, symmetries.features[:, : -rules.facts.players], symmetries.actions)
    moving = {}
    for game in range(max(games, len(given)) if given else 0):
        if game >= len(given) and moves > 4 * _MOST_MOVES:
            break
        played = _play_from_start(rules, given[game % len(given)], rng)
        moves += played or 0
        if played is None:
            moving[game % len(given)] = given[game % len(given)]
    if moving:
        for combined in _combinations(given):
            _play_from_start(rules, combined, rng, "a combination of pairs")
        reached = _random_decisions(rules, rng)
        _play_from_meetings(reached, identity, moving.values(), rng)
        _compare_marks(rules, _marks(reached, rng), moving.values())


def _combinations(given: list[_Symmetry]) -> list[_Symmetry]:
    """What applying them one after another adds to them."""
    found = list(given)
    known = {np.concatenate(each).tobytes() for each in found}
    for first in found:
        for second in given[:_MOST_COMBINATIONS]:
            both = _Symmetry(first.cells[second.cells], first.actions[second.actions])
            if (key := np.concatenate(both).tobytes()) not in known:
                known.add(key)
                found.append(both)
        if len(found) > len(given) + _MOST_COMBINATIONS:
            break
    return found[len(given) :][:_MOST_COMBINATIONS]


def _play_from_start(
    rules: CustomRules, symmetry: _Symmetry, rng: random.Random, subject: str = "a pair"
) -> int | None:
    return _play_beside_image(rules.new_initial_state(), rules.new_initial_state(), symmetry, rng, subject)


def _play_from_meetings(
    reached: list[CustomState], identity: _Symmetry, moving: Iterable[_Symmetry], rng: random.Random
) -> None:
    seen = [_observations(state) for state in reached]

    def views(symmetry: _Symmetry) -> list[tuple[int, bytes]]:
        return [
            (state.player, each[:, symmetry.cells].tobytes())
            for state, each in zip(reached, seen, strict=True)
        ]

    looking_like = dict(zip(views(identity), reached, strict=True))

    def play_on(symmetry: _Symmetry) -> None:
        pairs = zip(reached, map(looking_like.get, views(symmetry)), strict=True)
        meetings = [
            (state, image)
            for state, image in pairs
            if image and not (image is state and symmetry is identity)
        ]
        for state, image in rng.sample(meetings, min(len(meetings), _MOST_MEETINGS)):
            _play_beside_image(state.clone(), image.clone(), symmetry, rng, "a pair")

    try:
        play_on(identity)
    except _Contradiction:
        return  # positions that look alike go on differently, so a difference would prove nothing
    for symmetry in islice(moving, _MOST_COMBINATIONS):
        play_on(symmetry)


def _marks(reached: list[CustomState], rng: random.Random) -> dict[tuple[int, int], np.ndarray]:
    """By player and action, bool [tensor size]: what it always changes, such as its cell, but not what all do."""
    changes: dict[tuple[int, int], dict[bytes, np.ndarray]] = defaultdict(dict)
    for state in reached:
        action = rng.choice(state.legal_actions())
        before, after = (each.tensor(state.player).ravel() for each in (state, state.child(action)))
        changes[state.player, action][before.tobytes()] = before != after
    always = {
        move: np.all([*each.values()], axis=0) for move, each in changes.items() if len(each) >= _FEWEST_CASES
    }
    by_all = np.all([*always.values()], axis=0)
    return {move: mark for move, changed in always.items() if (mark := changed & ~by_all).any()}


def _compare_marks(
    rules: CustomRules, marks: dict[tuple[int, int], np.ndarray], moving: Iterable[_Symmetry]
) -> None:
    """An action's image must leave the image of its mark. A mark may be luck, so it takes a majority to refuse."""
    for symmetry in moving:
        agree = [
            (marks[player, original][symmetry.cells] & mark).any()
            for (player, action), mark in marks.items()
            if (player, original := symmetry.actions[action]) in marks
        ]
        if len(agree) > _FEWEST_CASES and np.mean(agree) < 0.5:
            raise InputError(
                f"{rules.file.name}: a pair from symmetries() is no symmetry of the game: it moves most actions"
                " to one place, and the numbers that they change to another. Turn the policy as the observation is."
            )


def _random_decisions(rules: CustomRules, rng: random.Random) -> list[CustomState]:
    """Each by another history."""
    state, found = rules.new_initial_state(), {}
    for _ in range(2 * _MOST_MOVES):
        if state.player >= 0:
            found[tuple(state.history())] = state
        state = (
            rules.new_initial_state()
            if state.is_terminal()
            else state.child(rng.choice(state.legal_actions()))
        )
    return list(found.values())


def _play_beside_image(
    state: CustomState, image: CustomState, symmetry: _Symmetry, rng: random.Random, subject: str
) -> int | None:
    """How many moves were played, or None if the symmetry moves the start.

    Nothing says how a symmetry moves chance's outcomes, so each of equal probability is a candidate.
    """
    images, image_of, is_start = [image], symmetry.actions.argsort(), not (state.history() or image.history())
    lead = np.subtract(state.returns(), image.returns())
    for _ in range(_MOST_MOVES):
        differences = [_difference(state, image, symmetry, lead) for image in images]
        if all(differences):
            looks_right = any(_turns_into(state, image, symmetry) for image in images)
            if is_start and not state.moves and not (looks_right and state.player >= 0):
                return None
            mirrored = " ".join(map(str, images[0].history())) or "none"
            problem = f"{subject} from symmetries() is no symmetry of the game: {differences[0]}"
            raise _Contradiction(state.fault(f"{problem}. It turns the moves into {mirrored}"))
        images = [image for image, difference in zip(images, differences, strict=True) if not difference]
        if state.is_terminal() or len(images) > _MOST_IMAGES:
            break
        if state.is_chance_node():
            outcomes = state.chance_outcomes()
            action, odds = rng.choices(outcomes, [odds for _, odds in outcomes])[0]
            images = [
                image.child(other)
                for image in images
                for other, its_odds in sorted(image.chance_outcomes(), key=lambda pair: pair[0] != action)
                if np.isclose(its_odds, odds)
            ]
        else:
            action = rng.choice(state.legal_actions())
            for image in images:
                image.apply_action(int(image_of[action]))
        state.apply_action(action)
    return len(state.history())


def _difference(state: CustomState, image: CustomState, symmetry: _Symmetry, lead: np.ndarray) -> str | None:
    """`lead` is by how much the returns differed where the two set out."""
    if state.player != image.player:
        return "to_move() differs"
    if state.is_chance_node():
        odds, others = (sorted(odds for _, odds in each.chance_outcomes()) for each in (state, image))
        if len(odds) != len(others) or not np.allclose(odds, others):
            return "chance's probabilities differ"
    elif not np.allclose(state.returns(), image.returns() + lead):
        return "the returns differ"
    if state.player >= 0 and sorted(symmetry.actions[image.legal_actions()]) != state.legal_actions():
        return "the legal actions do not turn with the policy"
    return None if _turns_into(state, image, symmetry) else "the observation does not turn with the policy"


def _turns_into(state: CustomState, image: CustomState, symmetry: _Symmetry) -> bool:
    return np.allclose(_observations(state)[:, symmetry.cells], _observations(image))


def _observations(state: CustomState) -> np.ndarray:
    return np.array([state.tensor(player).ravel() for player in range(state.num_players())])
