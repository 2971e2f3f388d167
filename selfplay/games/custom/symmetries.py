"""A user's `symmetries()`: reading the permutations from it, and verifying them by play."""

import random
from collections.abc import Iterable, Iterator

import numpy as np

from selfplay.errors import InputError
from selfplay.games.base import Symmetries
from selfplay.games.custom.game import CustomRules, CustomState

MOST_ENTRIES = 10_000_000
"""Symmetries times features and actions."""
_MOST_MOVES = 500
_MOST_IMAGES = 32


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


def check_symmetries(rules: CustomRules, symmetries: Symmetries, games: int, seed: int = 0) -> None:
    """Plays random games, and beside each its image. Every symmetry gets at least one."""
    rng, count, moves = random.Random(seed), len(symmetries.actions) - 1, 0
    for game in range(max(games, count) if count else 0):
        if game >= count and moves > 4 * _MOST_MOVES:
            return
        which = 1 + game % count
        moves += _play_beside_image(rules, symmetries.features[which], symmetries.actions[which], rng)


def _play_beside_image(
    rules: CustomRules, features: np.ndarray, actions: np.ndarray, rng: random.Random
) -> int:
    """Nothing says how a symmetry moves chance's outcomes, so each of equal probability is a candidate."""
    features, image_of = features[: -rules.facts.players], actions.argsort()
    state, images = rules.new_initial_state(), [rules.new_initial_state()]
    for move in range(_MOST_MOVES):
        differences = [_difference(state, image, features, image_of) for image in images]
        if all(differences):
            if not move:
                raise state.fault(
                    f"a pair from symmetries() does not leave the start as it is: {differences[0]}"
                    ". Leave that pair out"
                )
            mirrored = " ".join(map(str, images[0].history()))
            raise state.fault(
                f"a pair from symmetries() is no symmetry of the game: {differences[0]}."
                f" It turns the moves into {mirrored}"
            )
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
    return move


def _difference(
    state: CustomState, image: CustomState, features: np.ndarray, image_of: np.ndarray
) -> str | None:
    if state.player != image.player:
        return "to_move() differs"
    if state.is_chance_node():
        odds, others = (sorted(odds for _, odds in each.chance_outcomes()) for each in (state, image))
        if len(odds) != len(others) or not np.allclose(odds, others):
            return "chance's probabilities differ"
    elif not np.allclose(state.returns(), image.returns()):
        return "the returns differ"
    if state.player >= 0 and sorted(image_of[state.legal_actions()]) != image.legal_actions():
        return "the legal actions do not turn with the policy"
    for player in range(state.num_players()):
        if not np.allclose(state.tensor(player).ravel()[features], image.tensor(player).ravel()):
            return "the observation does not turn with the policy"
    return None
