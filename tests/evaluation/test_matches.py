import numpy as np
import pytest

import evaluation
from evaluation.bots import MctsBot
from evaluation.estimates import Estimate
from evaluation.matches import mean_return, play_match
from evaluation.ratings import ELO_PER_LOGIT, Encounter, Rated, fit_rating, rate
from evaluation.settings import EvaluationSettings
from selfplay.errors import InputError
from selfplay.games import load_game
from selfplay.policy import FeaturePolicy, UniformPolicy
from tests.evaluation.policies import FirstLegal, random_table, tree_of

# Each player names a number from 0 to 400, and the odds of winning follow Elo's formula on three times the gap.
ELO_GAME = """
class Duel:
    players, actions, max_moves, return_range, hidden_information = 2, 401, 2, (-1, 1), False

    def __init__(self):
        self.moves = []

    def to_move(self):
        return [0, 1, "chance", None][len(self.moves)]

    def legal_actions(self):
        return range(0, 401, 50)

    def chance_outcomes(self):
        odds = 1 / (1 + 10 ** (3 * (self.moves[1] - self.moves[0]) / 400))
        return {0: odds, 1: 1 - odds}

    def play(self, action):
        self.moves.append(action)

    def returns(self):
        return [0, 0] if len(self.moves) < 3 else [[1, -1], [-1, 1]][self.moves[2]]

    def observe(self, player):
        return [len(self.moves)]
"""


class Always(FeaturePolicy):
    def __init__(self, game, action):
        self.game, self.action = game, action

    def __call__(self, features, mask):
        return np.tile(np.arange(mask.shape[1]) == self.action, (len(mask), 1)).astype(float)


class Tabular(FeaturePolicy):
    def __init__(self, tree, table):
        self.game = tree.game
        self.rows = {
            features.tobytes(): row for features, row in zip(tree.game.table.features, table, strict=True)
        }

    def __call__(self, features, mask):
        return np.array([self.rows[row.tobytes()] for row in features])


def test_two_greedy_policies_play_varied_games_with_seats_swapped():
    policy = FirstLegal(load_game("connect_four"))
    match = play_match(policy, FirstLegal(policy.game), games=40)
    assert (match.games, match.wins + match.draws + match.losses) == (40, 40)
    assert match.wins == match.losses, "equal policies from one opening trade the same result"
    assert 18 <= match.distinct_games <= 20
    assert match.interval[0] < match.score.value == 0.5 < match.interval[1]
    assert play_match(policy, policy, games=40, opening_moves=0).distinct_games == 1


def test_equal_returns_are_a_draw_though_they_were_added_up_differently():
    source = ELO_GAME.replace(
        "[0, 0] if len(self.moves) < 3 else [[1, -1], [-1, 1]][self.moves[2]]",
        "[[0, 0], [0.1, 0], [0.1, 0], [0.8, 0.8]][len(self.moves)]",
    )
    uniform = UniformPolicy(load_game("duel.py:Duel", "openspiel", source))
    assert play_match(uniform, uniform, games=4).draws == 4


def test_a_seed_repeats_a_match():
    uniform = UniformPolicy(load_game("leduc_poker"))
    first, again, other = (play_match(uniform, uniform, 100, seed) for seed in (1, 1, 2))
    assert first == again != other


def test_an_opening_never_ends_the_game():
    uniform = UniformPolicy(load_game("tic_tac_toe"))
    assert play_match(uniform, uniform, games=200, opening_moves=30).games == 200


@pytest.mark.parametrize("game", ["leduc_poker", "kuhn_poker(players=3)"])
def test_a_match_s_mean_return_is_the_exact_one(game):
    tree = tree_of(game)
    ours, theirs = random_table(tree, 0), random_table(tree, 1)
    seats = range(tree.game.spec.players)
    tables = [np.where((tree.player == seat)[:, None], ours, theirs) for seat in seats]
    exact = np.mean([evaluation.expected_returns(tree, tables[seat])[seat] for seat in seats])
    measured = play_match(Tabular(tree, ours), Tabular(tree, theirs), games=18_000).mean_return
    assert abs(measured.value - exact) < 3 * measured.error < 0.15


def test_openspiel_s_bot_sweeps_random_play_and_the_interval_stays_open():
    game = load_game("connect_four")
    match = play_match(UniformPolicy(game), MctsBot(game, simulations=100), games=20, opening_moves=0)
    assert match.losses == 20
    assert match.interval[0] == 0 < 0.1 < match.interval[1] < 0.5


def test_the_mean_return_s_interval_stays_within_the_game_s_range():
    game = load_game("tic_tac_toe")
    matches = [play_match(UniformPolicy(game), UniformPolicy(game), games=4, seed=seed) for seed in range(20)]
    overstepping = [match for match in matches if match.mean_return.interval[1] > 1]
    assert overstepping
    assert all(-1 <= match.return_interval[0] < match.return_interval[1] == 1 for match in overstepping)


def test_what_cannot_be_played_is_refused():
    board, cards, solo = (UniformPolicy(load_game(name)) for name in ("tic_tac_toe", "kuhn_poker", "catch"))
    with pytest.raises(InputError, match="tic_tac_toe and the other kuhn_poker"):
        play_match(board, cards)
    with pytest.raises(InputError, match="one player"):
        play_match(solo, solo)
    with pytest.raises(InputError, match="hides"):
        MctsBot(cards.game)


def test_a_time_limit_ends_an_episode():
    estimate = mean_return(UniformPolicy(load_game("gym:MountainCar-v0")), episodes=3)
    assert estimate == (-200, 0)


def test_a_rating_is_elo_s_formula_and_finite_after_a_sweep():
    def rating(score):
        return fit_rating([Encounter(Estimate(100, 0), Estimate(score, 0.001), 100_000)]).value

    assert rating(0.75) == pytest.approx(100 + ELO_PER_LOGIT * np.log(3), abs=0.01)
    assert rating(0.999) < rating(1) < 3000
    assert rating(0) == pytest.approx(200 - rating(1))


def test_ratings_recover_planted_strengths_within_their_intervals(monkeypatch):
    game = load_game("duel.py:Duel", source=ELO_GAME)
    monkeypatch.setattr("evaluation.ratings.UniformPolicy", lambda game: Always(game, 0))
    covered, widths = [], []
    for seed in range(20):
        ladder = []
        for action in (50, 100, 200, 150, 300, 400):
            rating = rate(Always(game, action), ladder, EvaluationSettings(), 100 * seed + len(ladder))
            ladder.append(Rated(rating, lambda action=action: Always(game, action)))
            covered.append(rating.interval[0] < 3 * action < rating.interval[1])
            widths.append(rating.interval[1] - rating.interval[0])
    assert np.mean(covered) >= 0.92
    assert np.median(widths) < 220


def test_the_time_budget_allows_one_match_and_no_more():
    policy, loaded = UniformPolicy(load_game("tic_tac_toe")), []
    ladder = [
        Rated(Estimate(0, 10), lambda index=index: loaded.append(index) or policy) for index in range(5)
    ]
    rate(policy, ladder, EvaluationSettings(seconds=1e-9), seed=0)
    assert loaded == [4]
