import numpy as np
import pytest

import evaluation
from evaluation.players.bots import MctsBot
from evaluation.sampled.matches import mean_return, play_match
from selfplay.errors import InputError
from selfplay.games import load_game
from selfplay.policies.policy import FeaturePolicy, UniformPolicy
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


@pytest.mark.parametrize("games", [3, 7])
def test_an_extra_game_in_the_better_seat_does_not_raise_a_score(games):
    policy = FirstLegal(load_game("connect_four"))
    match = play_match(policy, policy, games, opening_moves=0)
    assert (match.wins, match.losses, match.seat_returns) == (games // 2 + 1, games // 2, (1, -1))
    assert (match.score.value, match.weighted_score.value, match.mean_return.value) == (0.5, 0.5, 0)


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


@pytest.mark.parametrize("game", ["hex(board_size=3)", "tic_tac_toe", "pig(players=3,winscore=6)"])
def test_score_and_return_agree_on_who_is_better_where_every_win_pays_the_same(game):
    uniform = UniformPolicy(load_game(game))
    for seed in range(20):
        match = play_match(uniform, uniform, games=12, seed=seed)
        by_score, by_return = np.subtract(match.interval, 0.5), np.array(match.return_interval)
        assert by_return == pytest.approx(2 * by_score) or uniform.game.spec.players > 2
        assert list(np.sign(by_score)) == list(np.sign(by_return)) == list(np.sign(match.lead_interval))
        assert -1 <= by_return[0] <= match.mean_return.value <= by_return[1] <= 1


def test_a_sweep_leaves_the_return_s_interval_open():
    game = load_game("duel.py:Duel", source=ELO_GAME)
    match = play_match(Always(game, 400), Always(game, 0), games=20)
    assert match.wins == 20
    assert 0 < match.return_interval[0] < 0.8 < match.return_interval[1] == 1


def test_an_interval_ignores_a_bound_that_the_game_breaks():
    game = load_game("2048(max_tile=64)")
    value, (low, high) = mean_return(UniformPolicy(game), episodes=20)
    assert value > game.spec.max_utility
    assert high - value == pytest.approx(value - low)
    assert high > value + 10


def test_a_cooperative_match_compares_teams_on_the_same_deals():
    tree = tree_of("tiny_hanabi")
    tables = [np.eye(3)[[1] * len(tree)], random_table(tree, 1)]
    match = play_match(*(Tabular(tree, table) for table in tables), games=4000)
    alone = [evaluation.expected_returns(tree, table)[0] for table in tables]
    mixed = [np.where((tree.player == seat)[:, None], *tables) for seat in (0, 1)]
    together = np.mean([evaluation.expected_returns(tree, table)[0] for table in mixed])
    assert [team.value for team in match.team_returns] == pytest.approx(alone, abs=0.2)
    assert match.mean_return.value == pytest.approx(together, abs=0.2)
    assert match.wins + match.draws + match.losses == match.games == 4000
    assert alone[0] > alone[1] + 1
    assert match.wins > match.losses > 0 < match.lead_interval[0]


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
    assert estimate == (-200, (-200, -200))


@pytest.mark.parametrize("name", ["python_tic_tac_toe", "misere(game=python_tic_tac_toe())", "duel.py:Duel"])
def test_the_bot_plays_games_written_in_python(name):
    source = ELO_GAME.replace("class Duel:", "class Duel:\n    rewards_at_end = True")
    game = load_game(name, source=source if "Duel" in name else None)
    match = play_match(MctsBot(game, simulations=30), UniformPolicy(game), games=10, opening_moves=0)
    assert match.wins > match.losses
