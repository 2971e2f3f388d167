"""Symmetries found by play, against groups known from the games' geometry and against planted asymmetries."""

import dataclasses
import random
from pathlib import Path

import numpy as np
import pytest

from learner.replay.observations import ObservationFormat
from selfplay.cache import cached
from selfplay.games import load_game
from selfplay.games.custom.game import load_custom
from selfplay.games.loading import load_openspiel
from selfplay.games.openspiel.states import OpenSpielStates
from selfplay.games.symmetries import board_shape, count_symmetries, finding, symmetries_of, trial
from selfplay.games.symmetries.finding import find_symmetries

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    """It would hide a change to the search."""
    monkeypatch.setattr(finding, "cached", lambda record, key, build: build())


def play_beside_images(game, symmetries, games=3):
    """In plain pyspiel, with other random moves than found them."""
    rng = random.Random(1)
    for features, actions in zip(*symmetries, strict=True):
        for _ in range(games):
            state, image = game.rules.new_initial_state(), game.rules.new_initial_state()
            while not state.is_terminal():
                ours, theirs = game.features_of([state, image])
                assert (ours[features] == theirs).all()
                assert sorted(actions[image.legal_actions()]) == state.legal_actions()
                state.apply_action(action := rng.choice(state.legal_actions()))
                image.apply_action(actions.tolist().index(action))
            assert image.is_terminal() and image.returns() == state.returns()


def rows_of(symmetries):
    return {tuple(row) for row in np.hstack(symmetries).tolist()}


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("tic_tac_toe", 8),
        ("mnk(m=4,n=3,k=3)", 4),
        ("othello", 4),  # the other four move the start
        ("hex(board_size=4)", 2),  # its planes change places too
        ("y(board_size=5)", 6),
        ("havannah(board_size=3)", 12),
        ("go(board_size=4)", 8),
        ("breakthrough(rows=5,columns=4)", 2),
        ("pentago", 8),
        ("ultimate_tic_tac_toe", 8),
        *((name, 1) for name in ("checkers", "chess", "mancala", "nim", "pig", "phantom_ttt")),
    ],
)
def test_known_groups_are_found(name, count):
    game = load_openspiel(name)
    assert count_symmetries(game) == count
    if found := symmetries_of(game):
        assert len(rows_of(found)) == count
        assert all((half[0] == np.arange(half.shape[1])).all() for half in found)
        play_beside_images(game, found)


@pytest.mark.parametrize("name", ["tic_tac_toe", "connect_four", "hex(board_size=5)"])
def test_they_are_those_that_native_games_state(name):
    game = load_game(name)
    assert symmetries_of(game) is game.symmetries
    assert rows_of(find_symmetries(game)) == rows_of(game.symmetries)


def test_a_move_from_one_square_to_another_is_mirrored_by_its_name():
    game, rng = load_openspiel("breakthrough(rows=6,columns=5)"), random.Random(0)
    mirror, other_side = symmetries_of(game).actions[1], str.maketrans("abde", "edba")
    for _ in range(30):
        state = game.rules.new_initial_state()
        while not state.is_terminal():
            for action in state.legal_actions():
                assert state.action_to_string(mirror[action]) == state.action_to_string(action).translate(
                    other_side
                )
            state.apply_action(rng.choice(state.legal_actions()))


LINES = """
import numpy as np

CELLS = np.arange(16).reshape(4, 4)
LINES = [set(line.tolist()) for line in (*CELLS, *CELLS.T, CELLS.diagonal(), CELLS[::-1].diagonal())]

class Lines:
    players, actions, max_moves, return_range = 2, 16, 17, (-2, 2)
    hidden_information, rewards_at_end = False, True

    def __init__(self):
        self.moves, self.winner, self.prize = [], None, 1

    def to_move(self):
        return None if self.winner is not None or len(self.moves) == 16 else len(self.moves) % 2

    def legal_actions(self):
        return [cell for cell in range(16) if cell not in self.moves]

    def play(self, action):
        player = len(self.moves) % 2
        self.moves.append(action)
        mine = set(self.moves[player::2])
        if any(line <= mine for line in LINES):
            self.winner = player

    def returns(self):
        return [0, 0] if self.winner is None else [self.prize * (-1) ** (self.winner + seat) for seat in (0, 1)]

    def planes(self):
        planes = np.zeros((2, 16))
        planes[0, self.moves[::2]] = planes[1, self.moves[1::2]] = 1
        return planes.reshape(2, 4, 4)

    def observe(self, player):
        return self.planes()

class Changed(Lines):
"""


def changed_lines(change):
    return load_custom("lines.py:Changed", LINES + "".join(f"    {line}\n" for line in change.split("\n")))


@pytest.fixture
def short_trials(monkeypatch):
    """Plain Python is slow, and these games are small."""
    monkeypatch.setattr(trial, "QUIET_MOVES", 1000)


@pytest.mark.usefixtures("short_trials")
@pytest.mark.parametrize(
    "tensor",
    [
        "self.planes().transpose(1, 2, 0)",
        "self.planes().ravel()",
        "self.planes()[0] - self.planes()[1]",
        "self.planes().reshape(2, 2, 2, 2, 2).transpose(1, 3, 0, 2, 4).reshape(4, 2, 4)",
        "[len(self.moves), *self.planes().ravel()[np.arange(32) * 7 % 32]]",
    ],
    ids=["planes last", "flat", "one signed plane", "quarters", "shuffled"],
)
def test_any_layout_of_the_tensor_will_do(tensor):
    game = changed_lines(f"def observe(self, player): return {tensor}")
    assert count_symmetries(game) >= 8
    play_beside_images(game, symmetries_of(game), games=1)


@pytest.mark.parametrize(
    "change",
    [
        "def play(self, action):\n    super().play(action)\n    self.prize += (len(self.moves), action) == (16, 1)",
        "def legal_actions(self):\n    return [a for a in super().legal_actions() if (len(self.moves), a) != (14, 1)]",
        "def to_move(self):\n    return 0 if self.moves[14:] == [1] and self.winner is None else super().to_move()",
        "def observe(self, player):\n    return self.planes() * (1 + (self.moves[14:] == [1]))",
    ],
    ids=["returns", "legal actions", "mover", "features"],
)
def test_an_asymmetry_in_the_last_moves_leaves_none(change):
    assert symmetries_of(changed_lines(change)) is None


@pytest.mark.usefixtures("short_trials")
def test_an_asymmetry_leaves_the_symmetries_that_keep_it():
    game = changed_lines("def legal_actions(self): return super().legal_actions()[len(self.moves) < 3 :]")
    orders = symmetries_of(game).actions
    assert np.arange(16).reshape(4, 4).T.ravel().tolist() in orders.tolist()
    assert not orders[:, 0].any()


@pytest.mark.usefixtures("short_trials")
@pytest.mark.parametrize("actions", [18, 32])
def test_actions_that_random_play_never_meets_leave_none(actions):
    rare = f"super().legal_actions() + list(range(16, {actions})) * (self.moves == list(range(0, 16, 2)))"
    assert (
        symmetries_of(changed_lines(f"actions = {actions}\ndef legal_actions(self): return {rare}")) is None
    )


def test_a_class_that_states_only_the_identity_gets_no_others():
    source = LINES + "    def symmetries(self, observation, policy): return []"
    assert count_symmetries(load_game("lines.py:Changed", "openspiel", source)) == 1


def test_a_compiled_class_has_those_that_it_could_state():
    game = load_game(f"{EXAMPLES}/five_in_a_row.py:FiveInARow")
    assert rows_of(find_symmetries(game)) == rows_of(game.symmetries)


def test_the_search_repeats_and_keeps_to_its_steps(monkeypatch):
    game = load_openspiel("tic_tac_toe")
    assert np.array_equal(np.hstack(find_symmetries(game)), np.hstack(find_symmetries(game)))

    steps, step = [], OpenSpielStates.step
    monkeypatch.setattr(OpenSpielStates, "step", lambda *given: steps.append(len(given[1])) or step(*given))
    monkeypatch.setattr(trial, "MOST_STEPS", 5000)
    assert find_symmetries(game) is None
    assert 1000 < sum(steps) < 5000


@pytest.mark.parametrize(("name", "count"), [("mnk(m=4,n=3,k=3)", 4), ("mancala", 1)])
def test_the_learner_and_later_jobs_do_not_search_again(name, count, monkeypatch, tmp_path):
    monkeypatch.setenv("SELFPLAY_CACHE", str(tmp_path))
    monkeypatch.setattr(finding, "cached", cached)
    assert count_symmetries(load_openspiel(name)) == count
    monkeypatch.delattr(finding, "find_symmetries")
    assert count_symmetries(load_openspiel(name)) == count


def test_samples_are_augmented_by_found_symmetries_only_if_asked():
    game, rng = load_openspiel("mnk(m=4,n=3,k=3)"), np.random.default_rng(0)
    states, slots = game.states(64), np.arange(64)
    states.reset(slots)
    states.step(slots, np.zeros(64, np.int64))
    for finds, corners in [(False, {0}), (True, {0, 3, 8, 11})]:
        observations = ObservationFormat(game, find_symmetries=finds)
        samples = observations.pack(*states.observe(slots)[:2], slots)
        assert (
            set(observations.augment(samples, observations.columns(), rng)["mask"].argmin(axis=1)) == corners
        )


@pytest.mark.parametrize(
    ("tensor", "board"),
    [((3, 6, 7), (6, 7)), ((8, 8, 2), (8, 8)), ((4, 4), (4, 4)), ((3, 101), None), ((254,), None)],
)
def test_the_board_s_shape_is_read_from_the_tensor(tensor, board):
    assert board_shape(dataclasses.replace(load_openspiel("nim").spec, tensor_shape=tensor)) == board
