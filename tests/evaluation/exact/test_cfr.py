import pyspiel
import pytest

import evaluation
from evaluation import GameTree
from evaluation.exact.policy_files import mapping_of_table
from tests.selfplay import hog


@pytest.mark.parametrize(
    ("game", "value"),
    [
        ("kuhn_poker", -1 / 18),
        ("leduc_poker", -0.085606),
        ("matrix_rps", 0),
        ("liars_dice(dice_sides=3)", None),
    ],
)
def test_openspiel_agrees_that_the_precision_is_reached(game, value):
    tree = GameTree.from_game(game)
    table, gap, _ = evaluation.solve(tree, precision=1e-3)
    entries = {name: list(row.items()) for name, row in mapping_of_table(tree, table).items()}
    assert gap <= 1e-3
    assert pyspiel.nash_conv(tree.game.openspiel.rules, pyspiel.TabularPolicy(entries)) == pytest.approx(
        gap, abs=1e-9
    )
    if value is not None:
        assert evaluation.expected_returns(tree, table)[0] == pytest.approx(value, abs=1e-3)


def test_the_first_player_wins_dark_hex_across_two_rows():
    tree = GameTree.from_game("dark_hex(num_rows=2,num_cols=3)")
    table, gap, _ = evaluation.solve(tree, precision=1e-4)
    assert gap <= 1e-4
    assert evaluation.expected_returns(tree, table)[0] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("game", ["tic_tac_toe", f"{hog.__file__}:Hog"])
def test_perfect_information_is_solved_exactly(game):
    assert evaluation.solve(GameTree.from_game(game), precision=1e-12).nash_conv <= 1e-12


def test_it_gives_up_in_time_with_a_true_figure():
    tree = GameTree.from_game("leduc_poker")
    table, gap, iterations = evaluation.solve(tree, precision=1e-12, seconds=0)
    assert iterations == 1
    assert gap == evaluation.nash_conv(tree, table) > 1
