import os

import pytest

from evaluation.sampled.positions import SolvedPositions
from selfplay.errors import InputError
from selfplay.games import load_game
from selfplay.policies.policy import UniformPolicy
from selfplay.search import SearchPolicy, SearchSettings

CLEAN = "set\thistory\tbest\nwin\t0 3 1 4\t2\nblock\t0 4 1\t2\nblock\t0 4 8\t1 3 5 7\n"
UNIFORM_RATES = {"win": 4 / 5, "block": (5 / 6 + 2 / 6) / 2}


def read(text, encoding="utf-8"):
    return SolvedPositions.read(load_game("tic_tac_toe"), "solved.tsv", text.encode(encoding))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.replace("\n", "\r\n"), "utf-16"),
        (CLEAN.replace("\t", ","), "utf-8-sig"),
        ("Solved positions;;\n;;\n" + CLEAN.replace("\t", ";") + ";;\n", "utf-8"),
        (CLEAN.replace("set\thistory\tbest", "Set \t History\tBEST\tNote"), "utf-8"),
        (CLEAN.replace("0 4 1\t2", '"0 4 1"\t2.0').replace("\n", "\r"), "utf-8"),
    ],
)
def test_files_as_people_save_them_give_the_same_rates(text, encoding):
    positions = read(text, encoding)
    assert positions.error_rates(UniformPolicy(positions.game)) == pytest.approx(UNIFORM_RATES)


@pytest.mark.parametrize("spelling", ["fin\xa0aisée", "fin  aisée", "fin aisée\u200b", "fin aise\u0301e"])
def test_names_that_look_the_same_are_one_set(spelling):
    positions = read(f"set\thistory\tbest\nfin aisée\t0\t4\n{spelling}\t2\t4\n")
    assert list(positions.error_rates(UniformPolicy(positions.game))) == ["fin aisée"]


def test_search_solves_them():
    positions = read(CLEAN)
    search = SearchPolicy(positions.game, None, SearchSettings(kind="puct", simulations=2000))
    assert positions.error_rates(search) == {"win": 0, "block": 0}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a\t0 0\t1", "line 5: move 2 of the history, action 0, is illegal"),
        ("a\t0 99\t1", "line 5: move 2 .* illegal"),
        ("a\t0 3 1 4 2\t5", "line 5: the game is over"),
        ("a\t0\t0", "line 5: the best action 0 is illegal"),
        ("a\t0", "line 5: it names no best action"),
        ("a\t01/02/2003\t4", "line 5: history is '01/02/2003'"),
        ("a\t0\t4\t5", "line 5: there are more cells than columns"),
    ],
)
def test_a_bad_row_is_refused_by_line(row, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN + row)


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "no header"), ("history\tbest\n", "no positions"), ("é" + CLEAN, "not text in UTF-8")],
)
def test_an_unusable_file_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(text, "latin-1")


@pytest.mark.skipif("CONNECT_FOUR_SOLVED" not in os.environ, reason="CONNECT_FOUR_SOLVED names no file")
def test_uniform_play_on_pascal_pons_s_sets():
    positions = SolvedPositions.read(load_game("connect_four"), os.environ["CONNECT_FOUR_SOLVED"])
    expected = {"end-easy": 0.311, "middle-easy": 0.286, "opening-easy": 0.261}
    expected |= {"middle-medium": 0.421, "opening-medium": 0.295, "opening-hard": 0.520}
    assert positions.error_rates(UniformPolicy(positions.game)) == pytest.approx(expected, abs=5e-4)
