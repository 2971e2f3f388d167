"""A user's symmetries, and the notes that `check` gives the owner of a class."""

from pathlib import Path

import numpy as np
import pytest

from selfplay.errors import InputError
from selfplay.games import load_game
from selfplay.games.custom.checks import advice, check_class

FIVE = (Path(__file__).parents[3] / "examples/five_in_a_row.py").read_text().replace("compiled = True", "")

# A coin is put left or right by chance, and then guessed.
MIRROR = """\
class Mirror:
    players = 1
    actions = 2
    max_moves = 1
    return_range = (0, 1)
    hidden_information = False

    def __init__(self):
        self.coin = self.guess = -1

    def to_move(self):
        return "chance" if self.coin < 0 else 0 if self.guess < 0 else None

    def chance_outcomes(self):
        return {0: 0.5, 1: 0.5}

    def legal_actions(self):
        return [0, 1]

    def play(self, action):
        if self.coin < 0:
            self.coin = action
        else:
            self.guess = action

    def returns(self):
        return [self.guess == self.coin]

    def observe(self, player):
        return [self.coin == 0, self.coin == 1]

    def symmetries(self, observation, policy):
        return [(observation[::-1], policy[::-1])]
"""


def mirror(old="", new=""):
    assert old in MIRROR
    return load_game("mirror.py:Mirror", source=MIRROR.replace(old, new) if old else MIRROR)


def five(old="", new=""):
    assert old in FIVE
    return load_game("five.py:FiveInARow", "openspiel", FIVE.replace(old, new) if old else FIVE)


def test_a_symmetry_may_move_chances_outcomes():
    game = mirror()
    check_class(game, games=20)
    assert game.symmetries.features.tolist() == [[0, 1, 2], [1, 0, 2]]
    assert game.symmetries.actions.tolist() == [[0, 1], [1, 0]]


def test_a_turned_sample_is_the_sample_of_the_turned_game():
    game = five()
    for features, actions in zip(*game.symmetries, strict=True):
        states = [game.rules.new_initial_state().child(cell) for cell in (1, actions.tolist().index(1))]
        seen = game.hold(states).observe(np.arange(2))
        assert np.array_equal(seen.features[0, features], seen.features[1])
        assert np.array_equal(seen.mask[0, actions], seen.mask[1])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("policy[::-1]", "policy", "the returns differ"),
        ("observation[::-1]", "-observation", "each number of the observation once"),
        ("policy[::-1]", "policy[:1]", "each number of the policy once"),
        ("policy[::-1]", "[None, 1]", "each number of the policy once"),
        ("policy[::-1]", "policy[2]", "line 33: IndexError"),
        ("return [(observation[::-1], policy[::-1])]", "pass", "must give pairs"),
        ("[(observation[::-1], policy[::-1])]", "observation[::-1], policy[::-1]", "must give pairs"),
    ],
)
def test_a_wrong_symmetry_is_refused(old, new, message):
    with pytest.raises(InputError, match=message):
        check_class(mirror(old, new), games=20)


def test_planes_that_turn_against_the_policy_are_refused():
    with pytest.raises(InputError, match="the observation does not turn with the policy"):
        check_class(five("axes=(1, 2)", "axes=(2, 1)"), games=1)


@pytest.mark.parametrize(
    ("old", "new", "meant"),
    [
        ("def symmetries", "def symetries", "symmetries"),
        ("def symmetries", "def get_symmetries", "symmetries"),
        ("players = 1", "players = 1; compile = True", "compiled"),
        ("players = 1", "players = 1; zerosum = False", "zero_sum"),
    ],
)
def test_a_misspelt_optional_name_gets_a_note(old, new, meant):
    (note,) = advice(mirror(old, new))
    assert note.endswith(f"is not used. Did you mean {meant}?")


def test_a_helper_with_a_similar_name_gets_none():
    assert advice(mirror("players = 1", "players = 1; action_names = 'lr'; COUNT = len(action_names)")) == []


def test_the_owner_of_a_slow_game_hears_of_compiling():
    (note,) = advice(five())
    assert "compiled = True" in note
