import shutil

import pytest

import cluster
from cluster.dashboard.charts import Window, charts
from cluster.dashboard.comparison import Group
from tests.cluster.helpers import STORED_RUNS, assert_refused, selfplay, sets
from tests.evaluation.programs import needs, scripted

pytestmark = pytest.mark.usefixtures("workspace")

TINY = [
    *("algorithm.kind=alphazero", "algorithm.search.simulations=2", "algorithm.warm_up=8", "stop.steps=1"),
    *("algorithm.batch_size=8", "workers.batch=2", "evaluator.games=2", "evaluator.exact=false"),
]
GO = "game=go(board_size=5,komi=0.5)"


def train(*settings):
    return selfplay("train", "job.yaml", "--local", *sets(*TINY, *settings))


def test_a_run_charts_its_score_and_reading_it_starts_no_engine(workspace):
    engine = scripted("gtp", "resign", started := workspace / "Started")
    assert train(GO, f"evaluator.engine={engine}", "evaluator.simulations=2").code == 0
    run = cluster.open_run("runs/small")
    scores = [row for row in run.results().to_pylist() if row["metric"] == f"score/{engine}"]
    assert [(row["step"], row["policy"]) for row in scores] == [(0, "search:2"), (1, "search:2")]
    assert all(row["low"] < row["value"] == 1 for row in scores)
    (chart,) = (each for each in charts([Group([run, run], {})], Window()) if each["metric"] == "score")
    assert chart["lines"][0]["y"][-1] == 1

    started.unlink()
    shutil.rmtree("runs/small/results")
    for command in ("evaluate --all", "results", "status"):
        assert selfplay(*command.split(), "runs/small").code == 0
    assert selfplay("match", "runs/small", "random", "--games", 2).code == 0
    assert run.results().num_rows and not started.exists()


def test_a_job_with_a_missing_engine_is_refused(workspace):
    assert_refused(train(GO, "evaluator.engine=gtp:./Missing"), "no program ./Missing")
    assert_refused(selfplay("check", "job.yaml", *sets("evaluator.engine=gnubg")), "plays backgammon")
    assert not (workspace / "runs").exists()


def test_a_dying_engine_gives_no_result(workspace):
    engine = scripted("gtp", "dies", workspace / "pids")
    match = selfplay("match", "random", engine, "--game", "go(board_size=5)", "--json")
    assert match.code == 1 and "out of memory" in match.err and "Traceback" not in match.err
    training = train(GO, f"evaluator.engine={engine}")
    assert training.code == 0 and "out of memory" in training.out
    assert set(cluster.open_run("runs/small").results()["metric"].to_pylist()) == {"elo"}
    assert (
        selfplay("resume", "runs/small", "--local", *sets("evaluator.engine=null", "stop.steps=2")).code == 0
    )


@needs("gnubg")
def test_a_released_checkpoint_plays_gnubg():
    result = selfplay("match", "gnubg", STORED_RUNS / "format-1/backgammon", "--games", 4, "--json").json
    assert result["wins"] == 4
