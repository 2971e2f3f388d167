"""Resignation, and the playouts that keep the endgame."""

import numpy as np
import pytest

from learner.algorithms.alphazero.resignation import (
    RANDOM_RIVAL_SHARE,
    PlayedForScore,
    Resignation,
    with_score,
)
from learner.algorithms.shared.search_targets import Move, value_targets
from selfplay.games import load_game
from selfplay.networks.runtimes.inference import Prediction
from selfplay.search import Searcher, SearchResult, SearchSettings
from tests.learner.algorithms.test_go_options import GO, joined, played
from tests.learner.helpers import training

PASS = 9


def after(history, games=1):
    states, slots = load_game(GO).states(games), np.arange(games)
    states.reset(slots)
    for action in history:
        states.step(slots, np.full(games, action))
    return states, slots


def sure_of_a_pass(features):
    return Prediction(
        np.eye(10, dtype="f")[[PASS] * len(features)], np.float32([[0.9, -0.9]] * len(features))
    )


def test_a_verdict_takes_two_values_that_agree_and_its_playout_tests_it():
    games = 2000
    resignation, ones = Resignation(load_game(GO), 0.9, games, np.random.default_rng(0)), np.ones(games)
    self_play = resignation.contested
    assert 1 - self_play.mean() == pytest.approx(RANDOM_RIVAL_SHARE, abs=0.04)
    for value in (0.95, 0.5, 0.95, -0.95):
        np.testing.assert_equal(resignation.judge(value * ones), np.where(self_play, np.nan, value))
    assert (resignation.judge(-0.95 * ones) == -1).all()
    assert not resignation.contested.any()
    assert np.isnan(resignation.judge(-0.95 * ones)[self_play]).all()

    returns = np.arange(games) % 3 - 1
    assert resignation.finish(ones > 0, returns) == (returns[self_play] >= 0).tolist()
    assert resignation.contested.mean() == pytest.approx(self_play.mean(), abs=0.06)


def test_moves_up_to_a_verdict_learn_the_verdict_and_later_ones_the_outcome():
    found, nothing = SearchResult(None, None, None, np.zeros((1, 2))), np.zeros((1, 2))
    moves = [
        Move(found, None, nothing, np.array([False]), result=np.array([result]))
        for result in (np.nan, 1, np.nan)
    ]
    moves.append(Move(found, None, np.array([[-1, 1]]), np.array([True]), result=np.array([np.nan])))
    assert value_targets(moves, 1.0)[:, 0, 0].tolist() == [1, 1, -1, -1]


@pytest.mark.parametrize(
    ("history", "copies"),
    [([4, 0, PASS, 8, 1, PASS], 8), ([4, 0, PASS, 8], 1), ([4, 0, 1, PASS], 0)],
    ids=["it ends the game", "a reply ends the game", "it wins"],
)
def test_a_playout_corrects_a_pass_that_would_lose_to_dead_stones(history, copies):
    states, _ = after(history, 2000)
    resignation = Resignation(states.game, 0.9, 2000, np.random.default_rng(0))
    found, samples = resignation.without_search(states, sure_of_a_pass)
    assert len(set(found.action)) > 3  # the random player's
    assert not samples[resignation.contested].any()
    assert samples.max() == copies
    assert (samples > 0).mean() == pytest.approx((copies > 0) * RANDOM_RIVAL_SHARE / 2, abs=0.07)
    assert PASS not in found.action[samples > 0]
    others = found.seen.mask[samples > 0, :PASS]
    np.testing.assert_allclose(found.policy[samples > 0, :PASS], others / others.sum(axis=1, keepdims=True))


def test_where_every_move_wins_a_playout_takes_the_one_that_wins_by_most():
    states, slots = after([4, 0, 1, PASS])  # Black wins by passing now, and by more after capturing at 3

    def outputs(features):
        own, rivals = features[:, :27].sum(axis=1), features[:, 27:54].sum(axis=1)
        is_black = features[:, -2:-1]
        value = np.float32([[9, -9]]) * (2 * is_black - 1)
        return {
            "policy": np.zeros((len(features), 10), "f"),
            "value": value,
            "score": (own - rivals)[:, None] / 4,
        }

    settings = SearchSettings(simulations=7, c_scale=1)
    found = Searcher(PlayedForScore(states.game), settings, 1).search(
        states, slots, with_score(outputs), False
    )
    assert found.action.tolist() == [3]
    assert found.policy[0, 3] > 0.5 > 100 * found.policy[0, PASS]


@pytest.mark.parametrize(("backend", "rule"), [("native", "gumbel"), ("table", "puct")])
def test_decided_games_go_on_to_their_end_with_few_searches(backend, rule):
    settings = {"opening_moves": 0, "outcome_weight": 0, "search": {"kind": rule}, "backend": backend}
    experiences = played(training("tic_tac_toe", "alphazero", batch=64, resign_at=0.9, **settings), 3)
    moves, games = (sum(getattr(each, name) for each in experiences) for name in ("moves", "games"))
    searches = sum(each.work["simulations"] for each in experiences) / 32
    assert searches <= len(joined(experiences)["policy"]) < 0.8 * moves
    assert moves / games > 7


@pytest.mark.parametrize("game", ["tic_tac_toe", "pig(winscore=6)"])
def test_one_game_at_a_time_resigns_through_openspiel(game):
    settings = {"search": {"simulations": 4}, "resign_at": 1e-4, "backend": "openspiel", "opening_moves": 0}
    experiences = played(training(game, "alphazero", batch=1, **settings), 150)
    assert any(each.metrics["resign_error"] for each in experiences)
    np.testing.assert_allclose(joined(experiences)["policy"].sum(axis=1), 1, rtol=1e-5)


def test_a_win_that_the_random_player_throws_away_is_still_learned_as_a_win():
    games = 200
    resignation, moves = Resignation(load_game(GO), 0.9, games, np.random.default_rng(0)), []
    seat, nothing = resignation._random_seat, np.zeros((games, 2))
    for value in (0.95, 0.95, 0.95, -0.95):  # Black's
        found = SearchResult(None, None, None, nothing + np.array([value, -value]))
        moves.append(
            Move(found, None, nothing, np.zeros(games, bool), result=resignation.judge(found.value[:, 0]))
        )
    after_the_verdict = value_targets(moves, 1.0)[2, :, 0]
    assert after_the_verdict[seat == 0] == pytest.approx(0.95)
    assert after_the_verdict[seat != 0] == pytest.approx(-0.95)  # the network's own mistake


def test_some_random_players_keep_passing():
    """As an untrained network or a person may. A network that never met them passed back, and lost by the komi."""
    games, none = 2000, np.zeros(2000)
    resignation = Resignation(load_game("go(board_size=5)"), 0.9, games, np.random.default_rng(0))
    states, slots = load_game("go(board_size=5)").states(games), np.arange(games)

    def knows_nothing(features):
        return Prediction(np.zeros((len(features), 26), "f"), np.zeros((len(features), 2), "f"))

    states.reset(slots)
    for _ in range(300):
        over = states.step(slots, resignation.without_search(states, knows_nothing)[0].action).player < 0
        resignation.finish(over, none)
        states.reset(slots[over])
    states.reset(slots)
    passes = [resignation.without_search(states, knows_nothing)[0].action == 25 for _ in range(5)]
    share = np.all(passes, axis=0)[resignation._random_seat == 0].mean()
    assert 0.02 < share < 0.2  # uniform play would pass five times in one game of 12 million
