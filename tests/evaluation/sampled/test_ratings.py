"""Ratings of players whose strength is known."""

from types import SimpleNamespace

import numpy as np
import pytest

from evaluation.sampled.estimates import Estimate
from evaluation.sampled.matches import play_match
from evaluation.sampled.ratings import (
    ELO_PER_LOGIT,
    INFORMATIVE_ELO_GAP,
    Rated,
    RatedMatch,
    choose_opponents,
    fit_elo,
    fit_stakes,
    play_opponents,
)
from evaluation.settings import EvaluationSettings
from selfplay.games import load_game
from selfplay.policies.policy import UniformPolicy
from tests.evaluation.sampled.test_matches import ELO_GAME, Always

# Each player picks one of three styles. Against a lower style, a higher one wins 1 in four games of five, and
# loses 9 in the fifth: it wins most games, and loses 1 a game.
STAKES_GAME = """
class Bets:
    players, actions, max_moves, return_range, hidden_information = 2, 3, 2, (-9, 9), False
    zero_sum = True

    def __init__(self):
        self.moves = []

    def to_move(self):
        return [0, 1, "chance", None][len(self.moves)]

    def legal_actions(self):
        return range(3)

    def chance_outcomes(self):
        return {0: 0.8, 1: 0.2}

    def play(self, action):
        self.moves.append(action)

    def returns(self):
        if len(self.moves) < 3:
            return [0, 0]
        first, second, luck = self.moves
        won = ((first > second) - (first < second)) * [1, -9][luck]
        return [won, -won]

    def observe(self, player):
        return [len(self.moves)]
"""

# A jump that sweeps every opponent, a steady climb, a second such jump, then a plateau with ups and downs.
STRENGTHS = np.concatenate([[0], np.linspace(1500, 2400, 19), 3800 + 60 * np.sin(np.arange(30))])
SWEEPS = [1, 20]


def simulated_match(gap, rng, games=200):
    wins = rng.random(games) < 1 / (1 + 10 ** (-gap / 400))
    return SimpleNamespace(games=games, weighted_score=Estimate.of_mean(wins.reshape(-1, 2).mean(axis=1)))


def simulated_run(seed):
    """[checkpoints, 2]: each rating, and half the width of its interval. A player is just its true Elo."""
    rng, rated, figures = np.random.default_rng(seed), [], []
    for strength in STRENGTHS:
        opponents = [Rated(0.0, lambda: 0.0), *choose_opponents(rated, 3, INFORMATIVE_ELO_GAP)]
        value, (low, high) = fit_elo(
            [RatedMatch(each.rating, simulated_match(strength - each.load(), rng)) for each in opponents]
        )
        rated.append(Rated(value, lambda strength=strength: strength))
        figures.append((value, (high - low) / 2))
    return figures


def test_intervals_rank_neighbours_honestly_and_stay_narrow_after_sweeps():
    values, half_widths = np.array([simulated_run(seed) for seed in range(30)]).transpose(2, 0, 1)
    assert np.delete(half_widths, SWEEPS, axis=1).max() < 70
    assert half_widths[:, SWEEPS].min() > 200, "a sweep does not say by how much"
    for apart, coverage in [(1, 0.94), (5, 0.9)]:
        later = np.array([i for i in range(apart, 50) if not set(SWEEPS) & set(range(i - apart, i + 1))])
        errors = values - STRENGTHS
        wrong_by = np.abs(errors[:, later] - errors[:, later - apart])
        assert (
            coverage
            < np.mean(wrong_by < np.hypot(half_widths[:, later], half_widths[:, later - apart]))
            < 0.995
        )


@pytest.mark.parametrize("gap", [0, 300, 700])
def test_an_interval_covers_the_true_gap_to_an_opponent(gap):
    rng = np.random.default_rng(gap)
    intervals = [fit_elo([RatedMatch(0.0, simulated_match(gap, rng))]).interval for _ in range(600)]
    assert 0.925 < np.mean([low < gap < high for low, high in intervals]) < 0.985


def test_a_rating_is_elo_s_formula_and_finite_after_a_sweep():
    def rating(score):
        match = SimpleNamespace(games=100_000, weighted_score=Estimate(score, 0.001))
        return fit_elo([RatedMatch(100, match)]).value

    assert rating(0.75) == pytest.approx(100 + ELO_PER_LOGIT * np.log(3), abs=0.01)
    assert rating(0.999) < rating(1) < 3000
    assert rating(0) == pytest.approx(200 - rating(1))


def test_played_matches_recover_planted_strengths(monkeypatch):
    game, rated = load_game("duel.py:Duel", source=ELO_GAME), []
    monkeypatch.setattr("evaluation.sampled.ratings.UniformPolicy", lambda game: Always(game, 0))
    for action in (50, 100, 200, 150, 300, 400):
        opponents = choose_opponents(rated, 3, INFORMATIVE_ELO_GAP)
        rating = fit_elo(
            play_opponents(Always(game, action), opponents, EvaluationSettings(games=4000), action)
        )
        rated.append(Rated(rating.value, lambda action=action: Always(game, action)))
        assert rating.value == pytest.approx(3 * action, abs=25)


def test_winning_most_games_and_losing_money_lowers_every_rating():
    game = load_game("bets.py:Bets", source=STAKES_GAME)
    matches = [play_match(Always(game, 2), Always(game, 1), 400, seed) for seed in range(100)]
    assert min(match.interval[0] for match in matches) > 0.5
    assert max(fit_elo([RatedMatch(0.0, match)]).interval[1] for match in matches) < 0
    intervals = [fit_stakes([RatedMatch(5.0, match)]).interval for match in matches]
    assert np.mean([low < 4 < high for low, high in intervals]) >= 0.9
    assert np.ptp(intervals, axis=1).max() < 1.2


def test_old_opponents_are_near_enough_to_tell_something():
    earlier = [Rated(rating, None) for rating in (0, 100, 1500, 1700, 1800, 2000, 1900)]
    assert [each.rating for each in choose_opponents(earlier, 3, within=250)] == [1900, 2000, 1700]
    assert len(choose_opponents(earlier, 100, within=250)) == len(earlier)


def test_the_time_budget_allows_one_match_and_no_more():
    policy, loaded = UniformPolicy(load_game("tic_tac_toe")), []
    earlier = [Rated(0, lambda index=index: loaded.append(index) or policy) for index in range(5)]
    assert len(play_opponents(policy, choose_opponents(earlier, 3), EvaluationSettings(seconds=1e-9), 0)) == 1
    assert loaded == [4]
