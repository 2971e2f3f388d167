"""Ratings of players whose strength is known."""

import numpy as np
import pytest

from evaluation.measures.rating import Rating
from evaluation.sampled.matches import play_match
from evaluation.sampled.ratings import ELO_PER_LOGIT, Ratings
from evaluation.settings import EvaluationSettings
from selfplay.games import load_game
from tests.evaluation.history import MemoryHistory, simulated_match, winning_chance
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


def scored(player, opponent, score, games=200):
    error = np.sqrt(score * (1 - score) / games)
    return {
        "player": player,
        "opponent": opponent,
        "played": games,
        "weighted_score": score,
        "weighted_score_error": error,
    }


def ladder(count, step, games=200):
    names = ["random", *(f"@{each}" for each in range(1, count + 1))]
    return [scored(names[each + 1], names[each], winning_chance(step), games) for each in range(count)]


@pytest.mark.parametrize("gap", [0, 300, 600])
def test_an_interval_covers_the_true_gap_to_an_opponent(gap):
    rng = np.random.default_rng(gap)
    rows = (simulated_match(winning_chance(gap), 200, rng).as_row("@1", "random") for _ in range(300))
    intervals = [Ratings([row], "elo").interval("@1", "random") for row in rows]
    assert 0.915 < np.mean([low < gap < high for low, high in intervals]) < 0.99


def test_a_rating_is_elo_s_formula_and_finite_after_a_sweep():
    def rating(score):
        return Ratings([scored("@1", "random", score, 100_000)], "elo")["@1"]

    assert rating(0.75) == pytest.approx(ELO_PER_LOGIT * np.log(3), abs=0.01)
    assert rating(0.999) < rating(1) < 3000
    assert rating(0) == pytest.approx(-rating(1))


def test_errors_add_up_along_a_ladder_and_cancel_between_neighbours():
    ratings = Ratings(ladder(16, 100), "elo")
    one = np.ptp(ratings.interval("@1", "random"))
    assert np.ptp(ratings.interval("@16", "random")) == pytest.approx(4 * one, rel=0.1)
    assert np.ptp(ratings.interval("@16", "@15")) == pytest.approx(one, rel=0.1)


def test_losses_to_a_far_weaker_player_drag_no_rating_down():
    blunders = [scored(f"@{each}", "random", 0.95, 10_000) for each in range(6, 31)]
    ratings = Ratings([*ladder(30, 100), *blunders], "elo")
    assert ratings["@30"] == pytest.approx(3000, rel=0.02)


def test_a_sweep_can_raise_a_rating():
    assert Ratings([*ladder(2, 50), scored("@2", "random", 0.97)], "elo")["@2"] > 200


def test_later_games_revise_an_earlier_rating():
    lucky = [*ladder(2, 100), scored("@3", "@2", 0.7, 20)]
    before, after = (Ratings(rows, "elo") for rows in (lucky, [*lucky, scored("@2", "@3", 0.6, 2000)]))
    assert before["@3"] > before["@2"] and after["@3"] < after["@2"]


def test_players_with_no_path_to_random_play_keep_their_gap():
    ratings = Ratings([*ladder(1, 100), scored("@5", "other", 0.75, 10_000)], "elo")
    assert ratings["@5"] - ratings["other"] == pytest.approx(191, abs=1)


def test_thousands_of_checkpoints_are_fitted():
    far = [
        scored(f"@{each}", f"@{each - 1 - each % 50}", winning_chance(1 + each % 50))
        for each in range(60, 3000)
    ]
    ratings = Ratings([*ladder(3000, 1), *far], "elo")
    assert ratings["@2999"] - ratings["@100"] == pytest.approx(2899, rel=0.01)


def test_played_matches_recover_planted_strengths():
    game = load_game("duel.py:Duel", source=ELO_GAME)
    history, rating = (
        MemoryHistory(Always(game, 0)),
        Rating("elo", EvaluationSettings(games=1500, seconds=1e6)),
    )
    for step, action in enumerate((50, 100, 200, 150, 300, 400)):
        (result,) = history.measure(rating, f"@{step}", Always(game, action))
        assert result.value == pytest.approx(3 * action, abs=60)


def test_winning_most_games_and_losing_money_lowers_every_rating():
    game = load_game("bets.py:Bets", source=STAKES_GAME)
    matches = [play_match(Always(game, 2), Always(game, 1), 400, seed) for seed in range(40)]
    assert min(match.interval[0] for match in matches) > 0.5

    def intervals(metric):
        return [Ratings([match.as_row("@1", "random")], metric).interval("@1", "random") for match in matches]

    assert np.max(intervals("elo")) < 0
    assert np.mean([low < -1 < high for low, high in intervals("stakes")]) >= 0.9
    assert np.ptp(intervals("stakes"), axis=1).max() < 1.2


def test_the_time_budget_allows_one_match_and_no_more():
    game = load_game("duel.py:Duel", source=ELO_GAME)
    history, rating = MemoryHistory(Always(game, 0)), Rating("elo", EvaluationSettings(games=4, seconds=1e-9))
    for step in range(3):
        history.measure(rating, f"@{step}", Always(game, 50))
    assert [row["opponent"] for row in history.matches()] == ["random", "@0", "@1"]
    rating.play_off(history, seed=0, is_over=lambda: True)
    assert len(history.matches()) == 4


@pytest.mark.parametrize("score", [0.4, 0.1, 0])
def test_a_clear_loss_to_a_far_earlier_checkpoint_counts(score):
    rivals = [*ladder(8, 100), scored("@9", "@8", 0.55), scored("@9", "@7", 0.68)]
    before, after = (Ratings(rows, "elo") for rows in (rivals, [*rivals, scored("@9", "@2", score)]))
    assert before["@9"] > before["@8"] and after["@9"] < after["@8"]


def test_a_player_with_only_lopsided_results_has_an_interval_about_as_wide_as_they_allow():
    collapsed = [scored("@16", "@15", 0.1), scored("@16", "random", 0.95)]  # from 510 to 1,120
    low, high = Ratings([*ladder(15, 100), *collapsed], "elo").interval("@16", "@15")
    assert 100 < low < 600 and 1000 < high < 1500


def test_a_collapse_is_rated_by_its_close_match_and_not_by_its_heavy_losses():
    losses = [scored("@21", f"@{each}", 0.05) for each in (18, 19, 20)]
    ratings = Ratings([*ladder(20, 100), *losses, scored("@21", "random", 0.6)], "elo")
    assert ratings["@21"] == pytest.approx(70, abs=5)


@pytest.mark.parametrize("seed", range(3))
def test_a_slow_cycle_is_not_taken_for_progress(seed, monkeypatch):
    """Each beats the one before it, to the end. But the last scores 10% against those from mid-run."""
    strengths = np.interp(range(36), [0, 15, 35], [0, 400, 200])

    def play(first, second, games, seed):
        gap = strengths[first]
        if second is not None:
            gap += 200 * np.sin(2 * np.pi * (first - second) / 24) - strengths[second]
        return simulated_match(winning_chance(gap), games, np.random.default_rng(seed))

    monkeypatch.setattr("evaluation.measures.rating.play_match", play)
    history, rating = MemoryHistory(None), Rating("elo", EvaluationSettings(seconds=1e6))
    for step in range(36):
        history.measure(rating, f"@{step}", step, seed)
    ratings = Ratings(history.matches(), "elo")
    fitted = [ratings[name] for name in history.rated()]
    assert np.corrcoef(fitted, strengths)[0, 1] > 0.8 and fitted[-1] < max(fitted)
