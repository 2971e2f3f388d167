import sys
from pathlib import Path

import numpy as np
import pyspiel
import pytest
from open_spiel.python import policy
from open_spiel.python.algorithms import exploitability

from selfplay.errors import InputError
from selfplay.games import load_game
from selfplay.games.conformance import check_game
from selfplay.games.custom.game import load_custom
from selfplay.user_code import read_source

EXAMPLE = Path(__file__).parents[3] / "examples" / "high_roll.py"

RACE = """\
from dataclasses import dataclass, field

@dataclass
class Race:
    scores: list = field(default_factory=lambda: [0, 0, 0])
    turn: int = 0

    players = 3
    actions = 2
    max_moves = 6
    return_range = (0, 4)
    hidden_information = False

    def to_move(self):
        return self.turn % 3 if self.turn < 6 else None

    def legal_actions(self):
        return [0, 1]

    def play(self, action):
        self.scores[self.turn % 3] += action + 1
        self.turn += 1

    def returns(self):
        return self.scores

    def observe(self, player):
        return [*self.scores, self.turn]
"""


def race(old="", new=""):
    assert old in RACE
    return load_custom("race.py:Race", RACE.replace(old, new) if old else RACE)


def test_the_example_passes_both_our_check_and_openspiels():
    game = load_game(f"{EXAMPLE}:HighRoll")
    check_game(game, games=30)
    pyspiel.random_sim_test(game.openspiel.rules, num_sims=5, serialize=False, verbose=False)
    assert (game.spec.hidden, game.spec.chance, game.spec.zero_sum) == (True, True, True)


def test_the_example_hides_the_other_die():
    game = load_custom("high_roll.py:HighRoll", EXAMPLE.read_text())
    states = [game.rules.new_initial_state().child(3).child(other) for other in (1, 6)]
    features = game.hold(states).observe(np.arange(2)).features
    assert np.array_equal(features[0], features[1])
    assert states[0].information_state_string(0) == states[1].information_state_string(0)
    assert states[0].information_state_string(1) != states[1].information_state_string(1)
    assert str(states[0]) != str(states[1])


def test_openspiel_can_solve_a_users_game():
    # Uniform play scores 3 in two turns, and always choosing the larger step scores 4.
    rules = load_custom("r.py:Race", RACE.replace("information = False", "information = True")).rules
    assert exploitability.nash_conv(rules, policy.UniformRandomPolicy(rules)) == pytest.approx(3)


def test_rewards_arrive_along_the_way():
    states, slot = race().states(1), np.arange(1)
    states.reset(slot)
    rewards = [states.step(slot, np.array([action])).rewards[0].tolist() for action in (1, 0, 1, 0)]
    assert rewards == [[2, 0, 0], [0, 1, 0], [0, 0, 2], [1, 0, 0]]


@pytest.mark.parametrize(
    ("at_end", "expected"), [(False, [[2, 1, 1], [0, 0, 1]]), (True, [[0, 0, 0], [3, 3, 3]])]
)
def test_rewards_add_up_to_the_returns_with_an_ante(at_end, expected):
    rules = RACE.replace("[0, 0, 0]", "[1, 1, 1]") + f"\n    rewards_at_end = {at_end}"
    states, slot = load_custom("race.py:Race", rules).states(1), np.arange(1)
    states.reset(slot)
    rewards = np.array([states.step(slot, np.array([0])).rewards[0] for _ in range(6)])
    assert rewards[[0, -1]].tolist() == expected
    assert rewards.sum(axis=0).tolist() == [3, 3, 3]


def test_equal_positions_have_equal_texts():
    def after(actions):
        state = race().rules.new_initial_state()
        for action in actions:
            state.apply_action(action)
        return str(state)

    assert after([0, 0, 0, 1]) == after([1, 0, 0, 0]) != after([0, 0, 0, 0])


@pytest.mark.parametrize("base", ["object", "__import__('collections').namedtuple('Piece', [])"])
def test_pieces_that_differ_only_by_class_are_different_positions(base):
    source = RACE.replace("self.scores[self.turn % 3] += action + 1", "self.piece = [King, Pawn][action]()")
    game = load_custom("race.py:Race", f"{source}\nclass King({base}): pass\nclass Pawn({base}): pass\n")
    start = game.rules.new_initial_state()
    assert str(start.child(0)) == str(start.child(0)) != str(start.child(1))


def test_a_shuffled_start_is_refused_though_nobody_sees_it():
    with pytest.raises(InputError, match="does not start as the first did"):
        race(
            "    turn: int = 0",
            "    turn: int = 0\n    deck: float = field(default_factory=__import__('random').random)",
        )


def test_a_description_may_not_give_away_what_is_hidden():
    source = f"{EXAMPLE.read_text()}\nHighRoll.describe = lambda self, player: str(vars(self))\n"
    with pytest.raises(InputError, match="tells a player something that observe"):
        check_game(load_custom("high_roll.py:HighRoll", source))


def test_the_name_follows_the_text_and_not_the_path():
    assert load_custom("a/x.py:Race", RACE).spec.name == load_custom("b/y.py:Race", RACE).spec.name
    assert race("(0, 4)", "(0, 5)").spec.name != race().spec.name


def test_a_file_saved_on_windows_is_the_same_game_and_its_folder_is_not_importable(tmp_path):
    path = tmp_path / "my race.PY"
    path.write_bytes(RACE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_game(f"{path}:Race", backend="openspiel").spec.name == race().spec.name
    assert str(tmp_path) not in sys.path


def test_only_file_names_have_a_source(tmp_path):
    assert read_source("kuhn_poker(players=3)", "game") is None
    assert read_source("gym:module:Id-v0", "game") is None
    with pytest.raises(InputError, match="No such file"):
        read_source(f"{tmp_path}/absent.py:Game", "game")
    (tmp_path / "wide.py").write_text(RACE, encoding="utf-16")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_source(f"{tmp_path}/wide.py:Race", "game")


@pytest.mark.parametrize(
    ("name", "message"), [("r.py:Rase", "Did you mean 'Race'"), ("r.py", "defines: Race")]
)
def test_a_wrong_class_name_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        load_custom(name, RACE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def play(self, action):", "def play(self, action)", "race.py, line 20: SyntaxError"),
        ("from dataclasses", "from dataclassez", "race.py, line 1: ModuleNotFoundError"),
        ("[self.turn % 3] +=", "[self.turn] +=", r"(?s)line 21: IndexError.*lead there: \d \d \d \d$"),
        ("def observe", "def look", "needs these methods: observe"),
        ("    actions = 2\n", "", "actions: Field required"),
        ("(0, 4)", "(4, 0)", "lowest, highest"),
        ("return [0, 1]", "return [0, 2]", "whole numbers from 0 to 1"),
        ("return [0, 1]", "return []", r"legal_actions\(\) gave \[\]"),
        ("self.turn % 3 if", "self.turn if", r"to_move\(\) gave 3"),
        ("else None", "else 'chance'", "no chance_outcomes"),
        ("max_moves = 6", "max_moves = 5", "not over after max_moves = 5"),
        ("return self.scores\n", "return self.scores[:2]\n", "a finite number for each player"),
        ("[*self.scores, self.turn]", "[0] * (1 + self.turn)", r"shape \(2,\), but had \(1,\)"),
        ("[*self.scores, self.turn]", "[None]", "not a finite number"),
        (
            "    def returns",
            "    def describe(self, _): return 'abc'[self.to_move()]\n    def returns",
            "TypeError",
        ),
        (
            "    def returns",
            "    def action_name(self, action): return 'a'[action]\n    def returns",
            "IndexError",
        ),
        ("(0, 4)", "(0, 3)", "outside the stated range"),
        ("actions = 2", "actions = 2; zero_sum = True", "said to be zero-sum"),
        ("scores: list = field(default_factory=lambda: [0, 0, 0])", "scores = [0, 0, 0]", "shared between"),
        ("+= action + 1", "+= __import__('random').random()", "same move gave two results"),
    ],
)
def test_a_fault_is_named(old, new, message):
    with pytest.raises(InputError, match=message):
        check_game(race(old, new))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1 / FACES", "1 / 5", "not probabilities that sum to 1"),
        ("legal = [CALL]", "legal = [CALL] if self.dice[1] > 3 else [CALL, FOLD]", "look the same"),
    ],
)
def test_a_fault_of_chance_or_secrecy_is_named(old, new, message):
    with pytest.raises(InputError, match=message):
        check_game(load_custom("high_roll.py:HighRoll", EXAMPLE.read_text().replace(old, new)))
