import numpy as np
import pytest

from evaluation.players.engines.gtp_server import GtpServer
from selfplay.games import load_game
from selfplay.policies.policy import FeaturePolicy
from selfplay.search import SearchPolicy, SearchSettings


class LastLegal(FeaturePolicy):
    """Passes whenever it may."""

    def __init__(self, game):
        self.game = game

    def __call__(self, features, mask):
        return np.eye(mask.shape[1])[[np.flatnonzero(row)[-1] for row in mask]]


def searching(game):
    return SearchPolicy(game, None, SearchSettings(kind="puct", simulations=300))


def converse(*lines, size=5, policy=LastLegal):
    server = GtpServer(load_game(f"go(board_size={size},komi=0.5)"), policy, "run@1")
    answers = list(server.answers(lines))
    assert all(answer.endswith("\n\n") and "\n\n" not in answer[:-1] for answer in answers)
    return [answer.strip() for answer in answers]


def plays(moves):
    return [f"play {move[0]} {move[1:]}" for move in moves.split()]


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("12\tprotocol_version # why not\r\n", "=12 2"),
        ("version", "= run@1"),
        ("known_command undo", "= true"),
        ("known_command lz-analyze", "= false"),
        ("7 lz-analyze b 50", "?7 unknown command"),
        ("7", "?7 unknown command"),
        ("boardsize 19", "? unacceptable size"),
        ("boardsize", "? syntax error"),
        ("komi nan", "? syntax error"),
        ("play BLACK c3", "="),
        ("play green C3", "? invalid color"),
        ("play b Z9", "? invalid vertex"),
        ("undo", "? cannot undo"),
        ("set_free_handicap A1 A1", "? bad vertex list"),
        ("fixed_handicap 2", "? invalid number of stones"),
    ],
)
def test_one_command(line, answer):
    assert converse("", "# nothing", line, "quit", "name") == [answer, "="]


def test_ko_suicide_and_undo():
    ko = plays("bB1 wC1 bA2 wD2 bB3 wC3 bC2 wB2")
    *made, retake, _, _, retake_later = converse(*ko, *plays("bC2 bE5 wE4 bC2"))
    assert set(made) == {"="} and (retake, retake_later) == ("? illegal move", "=")
    assert converse(*plays("bB1 bA2 wA1"))[-1] == "? illegal move"
    *_, board, score = converse(*ko, "undo", "showboard", "final_score")
    assert "2  #  .  #  o  ." in board and score == "= B+2.5"


def test_play_goes_on_out_of_turn_and_after_two_passes():
    assert converse("genmove w") == ["= A1"]
    assert converse("genmove b", "genmove w") == ["= pass", "= pass"]
    assert converse(*plays("bA1"), "genmove b") == ["=", "= B1"]
    assert converse(*plays("bC3 wpass bpass wC3 wD4"), "final_score")[-3:] == [
        "? illegal move",
        "=",
        "= W+0.5",
    ]


def test_a_handicap():
    answers = converse("fixed_handicap 2", "fixed_handicap 2", *plays("wC3 wD4"), "undo", "undo", size=7)
    assert answers == ["= C3 E5", "? board not empty", "? illegal move", "=", "=", "? cannot undo"]


def test_the_search_counts_with_the_komi_that_it_is_told():
    """Black leads by 5 on the board, and White has passed."""
    walls = plays("bC1 wD1 bC2 wD2 bC3 wD3 bC4 wD4 bC5 wD5 bA3 wpass")
    assert converse(*walls, "komi 4.5", "genmove b", policy=searching)[-1] == "= pass"
    assert converse(*walls, "komi 5.5", "genmove b", policy=searching)[-1] != "= pass"
