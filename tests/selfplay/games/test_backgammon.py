import functools
import itertools

import numpy as np
import pytest

from selfplay.games import load_game
from tests.selfplay.twins import backgammon_events, play_side_by_side

ANY_GAME = {"doubles", "bearing off", "entering", "hits", "blocked", "single games"}


@pytest.mark.parametrize(
    ("name", "events"),
    [
        ("backgammon", ANY_GAME),
        ("backgammon(scoring_type=enable_gammons)", ANY_GAME | {"gammons"}),
        ("backgammon(scoring_type=full_scoring)", ANY_GAME | {"gammons", "backgammons"}),
        ("backgammon(max_player_turns=7)", {"turn limit"}),
    ],
)
def test_the_rules_are_openspiels(name, events):
    assert events <= play_side_by_side(load_game(name), 20, look=backgammon_events).keys()


def test_hyper_backgammon_stays_with_openspiel():
    assert load_game("backgammon(hyper_backgammon=true)").backend == "openspiel"


def checkers(state, player):
    """By OpenSpiel's board: borne off, the player's own points 1 to 24, and the bar."""
    points = [state.board(player, point) for point in range(24)][:: 1 if player else -1]
    bar = int(state.observation_tensor(player)[192])
    return np.array([15 - sum(points) - bar, *points, bar])


@functools.lru_cache(2**12)
def landings(shooter, target, dice):
    """The shooter's points on which some way of playing these dice, in order, lands a checker."""
    found = set()
    for start in [25] if shooter[25] else [point for point in range(1, 25) if shooter[point]]:
        if (end := start - dice[0]) > 0 and target[25 - end] < 2:
            moved = list(shooter)
            moved[start], moved[end] = moved[start] - 1, moved[end] + 1
            found |= {end} | (landings(tuple(moved), target, dice[1:]) if dice[1:] else set())
    return found


def prospects(side, rival):
    def escapes(start):
        def is_open(pips):
            return start - pips < 1 or rival[25 - start + pips] < 2

        rolls = itertools.product(range(1, 7), repeat=2)
        return sum(is_open(a + b) and (is_open(a) or is_open(b)) for a, b in rolls)

    places = np.arange(26).repeat(side)
    last_rival, rolls = 25 - np.flatnonzero(rival)[-1], [2, 5, 9, 13, 17, 22, 28]
    numbers = [
        (places.sum(), [6, 10, 15, 21, 28, 36, 46, 60, 80, 105, 135, 170]),
        (places.max(), [7, 13, 19, 21, 23, 25]),
        (max(np.flatnonzero(side[:25] > 1), default=0), [18, 20, 22, 24]),
        (escapes(places.max()), rolls),
        (min(map(escapes, range(16, 26))), rolls),
        (sum(place - last_rival + 1 for place in places if place >= last_rival), [3, 8, 15, 25, 40, 65, 100]),
        (sum(place - 6 for place in places if 7 <= place <= 17), [3, 8, 15, 25, 40, 60]),
    ]
    return [number >= np.array(thresholds) for number, thresholds in numbers]


def test_the_features_say_what_their_description_does():
    rng = np.random.default_rng(0)

    def check(state, features, action):
        if rng.random() > 0.15:
            return []
        own, other = (checkers(state, state.current_player() ^ side) for side in range(2))
        expected = []
        for side, rival in ((own, other), (other, own)):
            made = side[1:25] > 1
            prime = max(len(list(run)) * is_made for is_made, run in itertools.groupby(made))
            expected += [side[1:] == 1, *(side[1:] >= count for count in range(2, 6))]
            expected += [
                side[0] >= np.arange(1, 15),
                made[:6].sum() >= np.arange(1, 7),
                prime >= np.arange(2, 7),
            ]
            expected += prospects(side, rival)
        lead = (other - own) @ np.arange(26)
        expected.append(
            lead >= np.array([-60, -45, -32, -24, -18, -12, -8, -4, 0, 4, 8, 12, 18, 24, 32, 45, 60])
        )
        race = [-3, -2.2, -1.6, -1.1, -0.7, -0.3, 0, 0.3, 0.6, 0.9, 1.3, 1.7, 2.2, 2.8, 3.6]
        expected.append(lead / np.sqrt((other + own) @ np.arange(26)) >= np.array(race))
        hit = []
        for a, b in itertools.product(range(1, 7), repeat=2):
            orders = [(a,) * 4] if a == b else [(a, b), (b, a)]
            ends = set().union(
                *(landings(tuple(other.tolist()), tuple(own.tolist()), dice) for dice in orders)
            )
            hit.append(min((25 - end for end in ends if own[25 - end] == 1), default=25))
        for last in (24, 12):
            expected.append((np.array(hit) <= last).sum() >= np.array([1, 3, 6, 10, 12, 14, 16, 19, 22, 26]))
        passed = np.flatnonzero(own)[-1] + np.flatnonzero(other)[-1] < 25
        dice = sorted(state.observation_tensor(0)[198:])
        expected += [[passed], *(np.arange(1, 7) == die for die in dice)]
        np.testing.assert_array_equal(features[:-3], np.concatenate(expected))
        return ["race" if passed else "bar" if other[25] else "contact"]

    assert {"race", "bar", "contact"} <= play_side_by_side(load_game("backgammon"), 4, look=check).keys()
