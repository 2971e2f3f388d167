import numpy as np
import pytest

import evaluation
from evaluation.evaluator import Evaluator
from evaluation.measures.base import Checkpoint
from evaluation.measures.returns import MeanReturn
from evaluation.settings import EvaluationSettings
from selfplay.errors import InputError
from selfplay.games import load_game
from selfplay.policies.policy import NetworkPolicy, UniformPolicy
from tests.evaluation.history import MemoryHistory
from tests.evaluation.policies import tree_of, untrained_model
from tests.evaluation.sampled.test_positions import CLEAN
from tests.selfplay.games.test_custom import race


def evaluate(evaluator, game, model, results=None):
    results, label = [] if results is None else results, evaluator.plan.policy
    history = MemoryHistory(UniformPolicy(game))
    policy = history.policies["@0"] = NetworkPolicy(game, model, greedy=label == "greedy")
    notes = evaluator.evaluate(Checkpoint(policy, label, 0, "@0", history), results.extend)
    return (results, notes) if notes else results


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
    (result,) = evaluate(evaluator, game, untrained_model(game))
    assert (result.metric, result.policy, result.exact) == (metric, "network", metric == "nash_conv")
    assert (result.headline, result.direction) == (True, -1 if metric == "nash_conv" else 1)
    assert (result.interval is None) == result.exact


def test_a_users_team_game_is_judged_by_its_return():
    game = race("    players = 3", "    players = 3\n    one_team = True")
    assert Evaluator(game, EvaluationSettings(exact=False), "network").plan.metric == "return"


@pytest.mark.parametrize(("head", "policies"), [("policy_value", ["greedy", "network"]), ("q", ["greedy"])])
def test_each_of_a_network_s_policies_gets_its_nash_conv(head, policies):
    tree = tree_of("tic_tac_toe")
    model = untrained_model(tree.game, head=head)
    results = evaluate(Evaluator(tree.game, EvaluationSettings(), "greedy"), tree.game, model)
    tables = [tree.tabulate(NetworkPolicy(tree.game, model, name == "greedy")) for name in policies]
    assert [(result.policy, result.value) for result in results] == [
        (name, evaluation.nash_conv(tree, table)) for name, table in zip(policies, tables, strict=True)
    ]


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
    results = evaluate(
        Evaluator(tree.game, EvaluationSettings(exact=False, games=4000), "greedy"), tree.game, model
    )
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
    assert evaluate(evaluator, game, untrained_model(game))[0].metric == evaluator.plan.metric == metric


def test_solved_positions_join_the_results():
    game = load_game("tic_tac_toe")
    settings = EvaluationSettings(positions="elsewhere.tsv", simulations=8)
    results = evaluate(
        Evaluator(game, settings, "greedy", positions_source=CLEAN.encode()), game, untrained_model(game)
    )
    rates = {result.metric: result.value for result in results if result.policy == "search:8"}
    assert rates["error_rate/win"] == 0
    assert rates["error_rate"] == rates["error_rate/block"] / 2


@pytest.mark.parametrize(
    ("function", "phrase"),
    [
        (lambda policy: 1 / 0, "division by zero"),
        (lambda policy: 0.5, "must return {name: finite number}"),
        (lambda policy: {"share": float("nan")}, "must return"),
        (lambda policy: {"share": np.ones(2)}, "must return"),
        (lambda policy: {"nash_conv": 0}, "built-in"),
    ],
)
def test_a_measure_that_fails_loses_no_other(function, phrase):
    game = load_game("kuhn_poker")
    own = {"bad": function, "good": lambda policy: {"actions": np.int64(policy.game.spec.actions)}}
    results, (note,) = evaluate(
        Evaluator(game, EvaluationSettings(), "network", own=own), game, untrained_model(game)
    )
    assert [(result.metric, result.headline) for result in results] == [
        ("nash_conv", True),
        ("actions", False),
    ]
    assert results[1].value == 2
    assert "bad" in note and phrase in note


def test_a_headline_that_fails_is_raised_once_the_others_are_kept():
    game, results = load_game("kuhn_poker"), []
    evaluator = Evaluator(
        game, EvaluationSettings(), "network", own={"a": lambda _: None, "b": lambda _: {"b": 1}}
    )
    del evaluator.measures[0]
    with pytest.raises(InputError, match="must return"):
        evaluate(evaluator, game, untrained_model(game), results)
    assert [result.metric for result in results] == ["b"]


def test_a_return_that_is_no_number_is_refused_and_not_stored(monkeypatch):
    monkeypatch.setattr("evaluation.sampled.matches.sample_returns", lambda *_: np.array([[1.0], [np.nan]]))
    with pytest.raises(InputError, match="became nan"):
        MeanReturn(2).measure(Checkpoint(UniformPolicy(load_game("catch")), "network", 0))


def test_a_lucky_mean_return_is_measured_afresh():
    policy = UniformPolicy(load_game("catch"))
    true = evaluation.expected_returns(tree := tree_of("catch"), tree.uniform_policy())[0]

    def returns(history):
        checkpoints = [Checkpoint(policy, "network", 2 * seed, history=history) for seed in range(100)]
        return np.array([MeanReturn(10).measure(each)[0].value for each in checkpoints])

    history = MemoryHistory(policy, to_beat=true + 0.35)
    first, reported = returns(None), returns(history)
    lucky = first >= history.to_beat
    assert lucky.sum() >= 5 and (reported == first)[~lucky].all()
    assert reported[lucky].mean() == pytest.approx(true, abs=0.12)
