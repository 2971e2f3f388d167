import numpy as np
import pytest

from evaluation.players.engines.gtp_server import GtpServer
from selfplay.games import load_game
from selfplay.policies.policy import FeaturePolicy
from selfplay.search import SearchPolicy, SearchSettings


class LastLegal(FeaturePolicy):
    """Passes whenever it may."""

    def __init__(self, game, simulations=0):
        self.game = game

    def __call__(self, features, mask):
        return np.eye(mask.shape[1])[[np.flatnonzero(row)[-1] for row in mask]]


def searching(game, simulations):
    return SearchPolicy(game, None, SearchSettings(kind="puct", simulations=simulations))


def converse(*lines, size=5, policy=LastLegal):
    server = GtpServer(load_game(f"go(board_size={size},komi=0.5)"), policy, 300, "run@1")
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


def test_a_game_on_a_server_ends_with_every_stone_alive():
    walls = plays("bC1 wD1 bC2 wD2 bC3 wD3 bC4 wD4 bC5 wD5 bpass wpass")
    asked = [f"final_status_list {status}" for status in ("dead", "seki", "alive", "asleep")]
    dead, seki, alive, unknown, score = converse(*walls, *asked, "final_score")[-5:]
    assert (dead, seki, unknown, score) == ("=", "=", "? syntax error", "= B+4.5")
    assert sorted(alive.split()[1:]) == [f"{column}{row}" for column in "CD" for row in range(1, 6)]


@pytest.mark.parametrize(("size", "count"), [(5, 2), (5, 24), (7, 5), (9, 4), (9, 13)])
def test_a_free_handicap_of_any_count(size, count):
    placed, score, move = converse(f"place_free_handicap {count}", "final_score", "genmove w", size=size)
    assert len(set(placed.split()[1:])) == count and score == f"= B+{size**2 - 0.5}" and move[0] == "="


@pytest.mark.parametrize(
    ("settings", "allowed"),
    [
        (["time_settings 10 0 0"], 10),
        (["time_settings 0 4 5"], 8),
        (["kgs-time_settings byoyomi 0 1 3"], 10),
        (["kgs-time_settings absolute 600", "time_left b 5 0"], 5),
        (["time_settings 600 60 25", "time_left b 5 10"], 5),
    ],
)
def test_the_search_shrinks_to_keep_to_the_clock(settings, allowed, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])

    def slow(game, simulations):
        class Slow(LastLegal):
            def __call__(self, features, mask):
                now[0] += simulations / 100
                return super().__call__(features, mask)

        return Slow(game)

    def ten_moves(*settings):
        server = GtpServer(load_game("go(board_size=7)"), slow, 400, "run@1")
        assert all(answer[0] == "=" for answer in server.answers(settings))
        began = now[0]
        list(server.answers(["genmove b"] * 10))
        return round(now[0] - began, 6)

    assert allowed / 20 < ten_moves(*settings) < allowed
    assert ten_moves("time_settings 0 1 0") == ten_moves("kgs-time_settings none") == 40
