import pytest

import evaluation
from evaluation.evaluator import Earlier, Evaluator
from evaluation.results import Result
from evaluation.settings import EvaluationSettings
from selfplay.games import load_game
from selfplay.policy import NetworkPolicy
from tests.evaluation.policies import tree_of, untrained_model
from tests.evaluation.test_positions import CLEAN
from tests.selfplay.test_custom import race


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
        Earlier(step, [Result("elo", "greedy", 900, False, (880, 920))], lambda: model) for step in range(3)
    ]
    first, restarted = (
        Evaluator(game, EvaluationSettings(), "greedy").evaluate(model, earlier) for _ in "ab"
    )
    assert first == restarted
    assert 800 < first[0].value < 920, "it draws three matches with itself"


def test_solved_positions_join_the_results():
    game = load_game("tic_tac_toe")
    settings = EvaluationSettings(positions="elsewhere.tsv", simulations=8)
    results = Evaluator(game, settings, "greedy", positions_source=CLEAN.encode()).evaluate(
        untrained_model(game)
    )
    rates = {result.metric: result.value for result in results if result.policy == "search:8"}
    assert rates["error_rate/win"] == 0
    assert rates["error_rate"] == rates["error_rate/block"] / 2
