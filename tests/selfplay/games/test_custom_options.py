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


REVERSI = (Path(__file__).parents[2] / "inputs/own-symmetries-move-start/reversi.py").read_text()
# Two piles of different sizes. They can be swapped, unless the second gives up more at a time.
PILES = """\
class Piles:
    players, actions, max_moves, return_range, hidden_information = 2, 4, 9, (-1, 1), False

    def __init__(self):
        self.piles, self.mover = [4, 5], 0

    def to_move(self):
        return self.mover if any(self.piles) else None

    def legal_actions(self):
        return [action for action in range(4) if self.piles[action // 2] > action % 2]

    def play(self, action):
        self.piles[action // 2] -= 1 + action % 2
        self.mover = 1 - self.mover

    def returns(self):
        return [0, 0] if any(self.piles) else [2 * self.mover - 1, 1 - 2 * self.mover]

    def observe(self, player):
        return self.piles

    def symmetries(self, observation, policy):
        yield observation[::-1], policy[[2, 3, 0, 1]]
"""


# Its one stone is never where a mirror or a quarter turn would put it, so no position meets its image.
STONES = """\
import numpy as np

class Stones:
    players, actions, max_moves, return_range, hidden_information = 2, 16, 6, (-1, 1), False

    def __init__(self):
        self.board, self.moves = np.zeros((3, 4, 4)), 0
        self.board[2, 0, 1] = 1

    def to_move(self):
        return self.moves % 2 if self.moves < 6 else None

    def legal_actions(self):
        return np.flatnonzero(self.board.sum(axis=0) == 0)

    def play(self, action):
        self.board[self.moves % 2].flat[action] = 1
        self.moves += 1

    def returns(self):
        return [0, 0]

    def observe(self, player):
        return self.board

    def symmetries(self, observation, policy):
        yield np.rot90(observation, axes=(1, 2)), np.rot90(policy.reshape(4, 4))
"""


def check_source(source, old="", new=""):
    assert old in source
    name = source.partition("class ")[2].partition(":")[0]
    game = load_game(f"game.py:{name}", "openspiel", source.replace(old, new) if old else source)
    check_class(game, games=8)
    return len(game.symmetries.actions)


def test_a_symmetry_need_not_keep_the_start():
    assert (check_source(REVERSI), check_source(PILES), check_source(STONES)) == (8, 2, 2)
    assert (
        check_source(
            PILES, "return self.piles\n", "return [[pile == n for n in range(6)] for pile in self.piles]\n"
        )
        == 2
    )
    assert check_source(MIRROR, "{0: 0.5, 1: 0.5}", "{0: 0.7, 1: 0.3}") == 2


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        (PILES, "[2, 3, 0, 1]", "[3, 2, 1, 0]"),
        (PILES, "> action % 2]", "> action % 2 and action != 3]"),
        (REVERSI, "policy[[*order, N * N]]", "policy[[*np.argsort(order), N * N]]"),
        (REVERSI.replace("k in range(4)", "k in [1]"), "policy[[*order, N * N]]", "policy"),
        (STONES, "reshape(4, 4))", "reshape(4, 4), -1)"),
        (STONES, "np.rot90(policy.reshape(4, 4))", "policy"),
    ],
    ids=[
        "actions mixed up",
        "unlike rules",
        "turned the other way",
        "policy not turned",
        "other way, unmet",
        "not turned, unmet",
    ],
)
def test_a_false_symmetry_that_moves_the_start_is_refused(source, old, new):
    with pytest.raises(InputError, match="is no symmetry of the game"):
        check_source(source, old, new)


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
