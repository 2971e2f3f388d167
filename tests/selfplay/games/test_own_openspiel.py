"""A user's subclass of pyspiel.Game, named by its file."""

import runpy
from pathlib import Path

import open_spiel
import pytest

import evaluation
from selfplay.errors import InputError
from selfplay.games import load_game
from selfplay.games.conformance import check_game
from tests.evaluation.exact.test_odd_games import uniform_nash_conv


def copied(folder, game, old="", new=""):
    """One of OpenSpiel's own, under a name that it has not registered."""
    source = Path(open_spiel.__path__[0], f"python/games/{game}.py").read_text()
    assert old in source
    (folder / "mine.py").write_text(source.replace('"python_', '"my_').replace(old, new))
    return folder / "mine.py"


def test_it_has_the_nash_conv_of_the_game_that_it_copies(tmp_path):
    game = load_game(f"{copied(tmp_path, 'kuhn_poker')}:KuhnPokerGame")
    check_game(game.openspiel, 5)
    tree = evaluation.GameTree.from_game(game)
    assert game.backend == "table"
    assert evaluation.nash_conv(tree, tree.uniform_policy()) == pytest.approx(11 / 12)


@pytest.mark.parametrize("name", ["my_kuhn_poker", "misere(game=my_kuhn_poker())"])
def test_a_game_that_a_script_registers_is_never_cached_by_its_name(name, tmp_path, monkeypatch):
    monkeypatch.setenv("SELFPLAY_CACHE", str(tmp_path / "cache"))
    figures = []
    for stake in (2, 1):
        runpy.run_path(copied(tmp_path, "kuhn_poker", "float(min(pot))", f"{stake} * float(min(pot))"))
        figures.append(uniform_nash_conv(name))
    assert figures[0] == pytest.approx(2 * figures[1])


def test_simultaneous_moves_are_made_turn_based(tmp_path):
    file = copied(
        tmp_path, "iterated_prisoners_dilemma", "observation_tensor=False", "observation_tensor=True"
    )
    file.write_text(
        file.read_text().replace(
            "self.dict = {}", "self.tensor = np.zeros(1); self.dict = {'x': self.tensor}"
        )
    )
    game = load_game(f"{file}:IteratedPrisonersDilemmaGame", "openspiel")
    check_game(game, 5)
    assert game.spec.simultaneous and game.spec.hidden


@pytest.mark.parametrize("backend", ["auto", "openspiel"])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("params or dict())", "1 / 0)", r"mine.py, line \d+: ZeroDivisionError"),
        ("self.bets.append(action)", "self.bets.push(action)", r"mine.py, line \d+: AttributeError"),
        ("self.pot[self._next_player] += 1", "self.pot[7] += 1", r"mine.py, line \d+: IndexError"),
        ("self.tensor.fill(0)", "raise SystemExit", r"mine.py, line \d+: SystemExit"),
        ("def __init__(self, params=None)", "def __init__(self, params, size)", "params=None"),
        ("def make_py_observer", "def observer", "make_py_observer"),
        ("def _legal_actions", "def moves", "_legal_actions"),
    ],
)
def test_a_fault_is_named(tmp_path, old, new, message, backend, monkeypatch):
    # A broken game would stay registered, and fail later tests that list every game.
    monkeypatch.setattr("pyspiel.register_game", lambda *_: None)
    with pytest.raises(InputError, match=message):
        check_game(load_game(f"{copied(tmp_path, 'kuhn_poker', old, new)}:KuhnPokerGame", backend), 10)
