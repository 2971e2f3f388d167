import numpy as np
import pytest

import evaluation
from evaluation.evaluator import Earlier, Evaluator
from evaluation.results import Result
from evaluation.settings import EvaluationSettings
from selfplay.games import load_game
from selfplay.policies.policy import NetworkPolicy
from tests.evaluation.policies import tree_of, untrained_model
from tests.evaluation.sampled.test_positions import CLEAN
from tests.selfplay.games.test_custom import race


@pytest.mark.parametrize(
    ("game", "metric", "words"),
    [
        ("kuhn_poker", "nash_conv", "12 information states"),
        ("catch", "nash_conv", "Exact"),
        ("connect_four", "elo", "more than 24 cells"),
        ("goofspiel(num_cards=4)", "elo", "imperfect recall"),
        ("hanabi", "return", "histories"),
        ("gym:CartPole-v1", "return", "100 episodes"),
    ],
)
def test_the_plan_says_what_is_measured_and_the_result_is_that(game, metric, words):
    game = load_game(game)
    evaluator = Evaluator(game, EvaluationSettings(games=20), "network")
    assert evaluator.plan.metric == metric
    assert words in evaluator.plan.description
    (result,) = evaluator.evaluate(untrained_model(game))
    assert (result.metric, result.policy, result.exact) == (metric, "network", metric == "nash_conv")
    assert (result.interval is None) == result.exact


def test_a_users_team_game_is_judged_by_its_return():
    game = race("    players = 3", "    players = 3\n    one_team = True")
    assert Evaluator(game, EvaluationSettings(exact=False), "network").plan.metric == "return"


@pytest.mark.parametrize(("head", "policies"), [("policy_value", ["greedy", "network"]), ("q", ["greedy"])])
def test_each_of_a_network_s_policies_gets_its_nash_conv(head, policies):
    tree = tree_of("tic_tac_toe")
    model = untrained_model(tree.game, head=head)
    results = Evaluator(tree.game, EvaluationSettings(), "greedy").evaluate(model)
    tables = [tree.tabulate(NetworkPolicy(tree.game, model, name == "greedy")) for name in policies]
    assert [(result.policy, result.value) for result in results] == [
        (name, evaluation.nash_conv(tree, table)) for name, table in zip(policies, tables, strict=True)
    ]


def test_a_rating_needs_only_stored_results_and_follows_them():
    game = load_game("connect_four")
    model = untrained_model(game)
    earlier = [
        Earlier(step, [Result("elo", "greedy", 900, False, (-1680, 3480))], lambda: model)
        for step in range(3)
    ]
    first, restarted = (
        Evaluator(game, EvaluationSettings(), "greedy").evaluate(model, earlier) for _ in "ab"
    )
    assert first == restarted
    assert 800 < first[0].value < 920, "it draws three matches with itself"
    assert first[0].interval[1] - first[0].interval[0] < 100, "whatever the intervals stored before it"


@pytest.mark.parametrize(
    ("game", "metric"),
    [
        ("leduc_poker", "stakes"),
        ("kuhn_poker(players=3)", "stakes"),
        ("euchre", "stakes"),
        ("tic_tac_toe", "elo"),
        ("pig(players=3,winscore=10)", "elo"),
        ("goofspiel(players=3)", "elo"),
    ],
)
def test_a_game_is_rated_in_stakes_where_wins_differ_in_size(game, metric):
    assert Evaluator(load_game(game), EvaluationSettings(exact=False), "network").plan.metric == metric


def test_the_first_rating_in_stakes_is_the_mean_return_against_random_play():
    tree = tree_of("leduc_poker")
    model = untrained_model(tree.game)
    table = tree.tabulate(NetworkPolicy(tree.game, model, greedy=True))
    tables = [np.where((tree.player == seat)[:, None], table, tree.uniform_policy()) for seat in (0, 1)]
    exact = np.mean([evaluation.expected_returns(tree, tables[seat])[seat] for seat in (0, 1)])
    results = Evaluator(tree.game, EvaluationSettings(exact=False, games=4000), "greedy").evaluate(model)
    assert [result.metric for result in results] == ["stakes", "stakes/random"]
    for result in results:
        assert exact - 0.4 < result.interval[0] < exact < result.interval[1] < exact + 0.4


@pytest.mark.parametrize(
    ("game", "exact", "metric"),
    [("leduc_poker", False, "elo"), ("leduc_poker", True, "elo"), ("tiny_hanabi", True, "nash_conv")],
)
def test_a_run_keeps_the_headline_that_it_has(game, exact, metric):
    game = load_game(game)
    evaluator = Evaluator(game, EvaluationSettings(exact=exact), "network", metric=metric)
    assert evaluator.evaluate(untrained_model(game))[0].metric == evaluator.plan.metric == metric


def test_solved_positions_join_the_results():
    game = load_game("tic_tac_toe")
    settings = EvaluationSettings(positions="elsewhere.tsv", simulations=8)
    results = Evaluator(game, settings, "greedy", positions_source=CLEAN.encode()).evaluate(
        untrained_model(game)
    )
    rates = {result.metric: result.value for result in results if result.policy == "search:8"}
    assert rates["error_rate/win"] == 0
    assert rates["error_rate"] == rates["error_rate/block"] / 2
