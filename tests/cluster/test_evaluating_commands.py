"""`nashconv`, `match`, `evaluate` and `exploit`, on stored runs and without Ray."""

import json

import pytest

import evaluation
from cluster.runs.reader import open_run
from cluster.runs.status import Progress
from selfplay.search import SearchPolicy, SearchSettings
from tests.cluster.helpers import assert_refused, create_run, selfplay
from tests.evaluation.policies import random_openspiel_policy, tree_of, untrained_model
from tests.evaluation.test_positions import CLEAN, UNIFORM_RATES


def stored_run(name, game, algorithm="alphazero"):
    create_run(f"name={name}", f"game={game}", f"algorithm.kind={algorithm}")
    run = open_run(f"runs/{name}")
    for step in (1, 2):
        run.checkpoints.publish(Progress(step=step), untrained_model(run.game, seed=step), {})
    return run


def stored(run, metric):
    return [row for row in run.results().to_pylist() if row["metric"] == metric]


def test_nashconv_of_a_game_is_that_of_uniform_play():
    report = selfplay("nashconv", "kuhn_poker", "--json").json
    assert (report["nash_conv"], report["exact"]) == (pytest.approx(11 / 12), True)
    assert report["gains"] == pytest.approx([0.375, 13 / 24])


def test_nashconv_of_a_checkpoint_s_policies(workspace):
    run, tree = stored_run("board", "tic_tac_toe"), tree_of("tic_tac_toe")

    def figure(*options):
        return selfplay("nashconv", "runs/board@1", *options, "--json").json["nash_conv"]

    for options, kind in [((), "greedy"), (("--policy", "network"), "network")]:
        expected = evaluation.nash_conv(tree, tree.tabulate(run.checkpoint(1).policy(kind)))
        assert figure(*options) == pytest.approx(expected)
    settings = SearchSettings(**run.job()["algorithm"]["search"] | {"simulations": 8})
    search = SearchPolicy(run.game, run.checkpoint(1).model(), settings)
    assert figure("--policy", "search", "--simulations", 8) == evaluation.nash_conv(
        tree, tree.tabulate(search)
    )


def test_a_policy_file_may_depend_on_the_order_of_moves(workspace):
    game = "hex(num_rows=2,num_cols=3)"
    tree = evaluation.GameTree.from_game(game, merge=False)
    policy = random_openspiel_policy(tree.game.openspiel.rules, 0)
    (workspace / "policy.json").write_text(json.dumps(policy.to_dict(), default=float))
    report = selfplay("nashconv", game, "--policy", "policy.json", "--json").json
    assert report["nash_conv"] == pytest.approx(evaluation.nash_conv(tree, tree.tabulate(policy)))


def test_explain_shows_costs_and_a_winning_line():
    report = selfplay("nashconv", "tic_tac_toe", "--explain", "--json").json
    costs = [round(state["cost"], 12) for state in report["costliest"]]
    assert costs == sorted(costs, reverse=True)
    assert report["line"]["returns"][report["line"]["exploiter"]] == 1
    assert report["line"]["board"] in selfplay("nashconv", "tic_tac_toe", "--explain").out
    assert "2b" in selfplay("nashconv", "kuhn_poker", "--explain").out


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["nashconv", "chess"], "selfplay exploit"),
        (["nashconv", "goofspiel(num_cards=4)"], "imperfect recall"),
        (["nashconv", "kuhn_poker", "--policy", "greedy"], "needs a checkpoint"),
        (["nashconv", "kuhn_poker", "--policy", "unifrom"], "Did you mean 'uniform'"),
        (["nashconv", "kuhn_poker", "--policy", "absent.json"], "No such file"),
        (["match", "random", "random"], "--game"),
        (["match", "random", "mtcs", "--game", "hex"], "'mtcs' is not a checkpoint"),
        (["match", "random", "mcts", "--game", "kuhn_poker"], "hides"),
        (["evaluate", "kuhn_poker"], "is a game"),
        (["evaluate", "tic_tac_toe", "--positions", "absent.tsv"], "No such file"),
        (["exploit", "coordinated_mp"], "no tensor"),
    ],
)
def test_bad_input_is_refused(workspace, arguments, phrase):
    assert_refused(selfplay(*arguments), phrase)


def test_checkpoints_play_each_other_and_the_bots(workspace):
    stored_run("board", "connect_four")
    report = selfplay("match", "runs/board@1", "runs/board", "--games", 40, "--json").json
    assert report["wins"] + report["draws"] + report["losses"] == report["games"] == 40
    assert report["distinct_games"] > 30
    assert report["interval"][0] < report["score"] < report["interval"][1]
    assert selfplay("match", "runs/board", "mcts:100", "--games", 20, "--json").json["score"] < 0.3
    assert "95% interval" in selfplay("match", "random", "runs/board", "--simulations", 4, "--games", 4).out


def test_checkpoints_of_different_games_do_not_play(workspace):
    stored_run("board", "tic_tac_toe")
    stored_run("cards", "kuhn_poker")
    assert_refused(selfplay("match", "runs/board", "runs/cards"), "tic_tac_toe and kuhn_poker")


def test_error_rates_join_the_run_s_results_once(workspace):
    run = stored_run("board", "tic_tac_toe")
    (workspace / "solved.tsv").write_text(CLEAN)
    uniform = selfplay("evaluate", "tic_tac_toe", "--positions", "solved.tsv", "--json").json
    assert uniform["error_rate"] == pytest.approx(UNIFORM_RATES)
    for _ in range(2):
        report = selfplay(
            "evaluate", "runs/board", "--positions", "solved.tsv", "--simulations", 16, "--json"
        ).json
    (row,) = stored(run, "error_rate/block")
    assert (row["step"], row["policy"], row["value"]) == (2, "search:16", report["error_rate"]["block"])


def test_a_run_is_rated_afterwards_and_best_follows(workspace):
    run = stored_run("board", "connect_four")
    assert selfplay("evaluate", "runs/board", "--all", "--json").json == stored(run, "elo")
    assert selfplay("evaluate", "runs/board").code == 0
    ratings = {row["step"]: row["value"] for row in stored(run, "elo")}
    assert len(stored(run, "elo")) == len(ratings) == 2
    assert run.checkpoint("best").step == max(ratings, key=ratings.get)


def test_a_learned_bound_is_labelled_as_one_everywhere(workspace):
    run = stored_run("cards", "kuhn_poker", "policy_gradient")
    outcome = selfplay("exploit", "runs/cards", "--steps", 100, "--games", 5000)
    assert "lower bound" in outcome.out
    (row,) = stored(run, "nash_conv_lower_bound")
    exact = selfplay("nashconv", "runs/cards", "--json").json["nash_conv"]
    assert not row["exact"]
    assert exact / 2 < row["low"] < exact
