"""Reading and controlling runs, with no Ray."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cluster
from cluster import operations
from cluster.jobs.loading import load_job
from cluster.runs.control import Superseded, write_status
from cluster.runs.status import Process, Progress, Status
from cluster.runs.tables import TableWriter
from cluster.storage import Folder
from cluster.training.checkpoint_index import CheckpointIndex
from cluster.training.journal import Journal
from cluster.training.retention import surplus
from learner.training.local import LocalTraining
from selfplay.errors import InputError
from tests.cluster.helpers import SMALL_JOB, assert_refused, create_run, selfplay, sets

pytestmark = pytest.mark.usefixtures("workspace")


def publish(run, *steps, game="kuhn_poker"):
    trainer = LocalTraining(load_job("job.yaml", [f"game={game}"]).algorithm).trainer
    for step in steps:
        run.checkpoints.publish(Progress(step=step), trainer.model(), trainer.state())


def result(step, value):
    return {"step": step, "metric": "nash_conv", "policy": "network", "value": value, "exact": True}


def test_checkpoints_are_named_latest_best_or_by_step():
    run = create_run().open()
    publish(run, 0, 10, 20)
    TableWriter(run.folder, "results").append(
        [result(0, 0.9), result(5, 0.0), result(10, 0.1), result(20, 0.2)]
    )
    names = ["runs/small", "runs/small@best", "runs/small@0"]
    assert [cluster.open_checkpoint(name).step for name in names] == [20, 10, 0]
    with pytest.raises(InputError, match="latest, best, 0, 10, 20"):
        cluster.open_checkpoint("runs/small@5")


def test_a_checkpoint_without_its_manifest_does_not_exist():
    run = create_run().open()
    publish(run, 1, 2)
    Path("runs/small/checkpoints/0000000002.json").unlink()
    assert run.checkpoint().step == 1
    run.checkpoints.set_aside_unpublished()
    assert len(run.checkpoints.folder.files()) == 3


@pytest.mark.parametrize("name", ["records.jsonl", "positions", "jobs/mine.yaml", "status/notes.txt"])
def test_a_folder_of_files_that_are_named_like_a_runs_is_not_taken(name):
    (Folder.open("runs/small") / name).parent.write(Path(name).name, b"mine")
    with pytest.raises(InputError, match="not a run's"):
        create_run()


def test_a_creation_that_was_killed_leaves_its_name_free_and_nothing_to_the_next_run():
    create_run().open().folder.write("start.safetensors", b"0123456789")
    Path("runs/small/run.json").unlink()
    assert not create_run().open().folder.exists("start.safetensors")


def test_arrow_reads_the_folder_of_results_after_positions_were_measured():
    publish(run := create_run("game=tic_tac_toe").open(), 1, game="tic_tac_toe")
    Path("solved.tsv").write_text("history\tbest\n0 3 1 4\t2\n")
    assert selfplay("evaluate", "runs/small", "--positions", "solved.tsv").code == 0
    assert pq.read_table("runs/small/results").num_rows == run.results().num_rows > 0


def test_a_damaged_or_newer_run_is_named_while_the_others_load():
    for name in ("fine", "newer", "torn"):
        create_run(f"name={name}")
    for copy in Path("runs/torn").glob("run.*"):
        copy.write_text("{")
    Path("runs/newer/run.json").write_text(json.dumps({"format": 99}))
    assert [row["state"] for row in selfplay("runs", "--json").json] == ["running", "damaged", "damaged"]
    assert_refused(selfplay("status", "runs/newer"), "format 99")
    assert_refused(selfplay("results", "runs/fien"), "Did you mean 'fine'")


def test_a_run_is_lost_when_its_coordinator_is_dead_or_silent():
    run = create_run().open()
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    here, elsewhere = Process.current().machine, "another machine"
    for machine, lost_after, state in [
        (here, 600, "lost"),
        (elsewhere, 600, "running"),
        (elsewhere, -1, "lost"),
    ]:
        write_status(
            run.folder, 1, Status(coordinator=Process(machine=machine, pid=ended.pid), lost_after=lost_after)
        )
        assert selfplay("status", "runs/small", "--json").json["state"] == state


@pytest.mark.parametrize(
    ("phase", "all_started", "said"),
    [("starting", True, True), ("training", False, True), ("training", True, False)],
)
def test_status_says_when_actors_are_still_starting(phase, all_started, said):
    folder = create_run().open().folder
    write_status(folder, 1, Status(phase=phase, all_started=all_started, lost_after=600))
    assert ("seconds to start" in selfplay("status", "runs/small").out) == said


def test_a_superseded_owner_can_no_longer_write():
    old = create_run()
    run = cluster.open_run("runs/small")
    write_status(run.folder, 1, Status(lost_after=-1))
    new = operations.reopen(run, [], None)
    with pytest.raises(Superseded):
        publish(old.open(), 1)
    publish(new.open(), 2)
    assert run.checkpoints.steps() == [2]


def test_a_superseded_coordinator_has_no_last_word():
    run = create_run().open()
    journal = Journal(run, 1, show=print, say=print)
    journal.open()
    write_status(run.folder, 2, Status(state="stopped"))
    journal.close("failed", "An actor found the run resumed.")
    assert (run.events().num_rows, run.status().state) == (0, "stopped")


def test_a_finished_run_resumes_only_with_a_later_limit_and_the_same_network():
    run = create_run().open()
    write_status(run.folder, 1, Status(state="finished", seconds=3600))
    assert_refused(selfplay("resume", "runs/small"), "--set stop.seconds=")
    assert_refused(
        selfplay("resume", "runs/small", *sets("stop.seconds=4000", "network.width=8")), "network.width"
    )
    assert (run.attempt(), run.revision()) == (1, 1)
    operations.reopen(run, ["stop.seconds=4000"], None)
    assert (run.job()["stop"]["seconds"], run.status().state, run.status().seconds) == (4000, "running", 3600)


def test_a_refused_apply_names_the_keys_and_changes_nothing():
    run = create_run().open()
    before = run.job()
    Path("job.yaml").write_text(SMALL_JOB.replace("count: 1", "count: 3").replace("width: 16", "width: 32"))
    assert_refused(selfplay("apply", "job.yaml", *sets("seed=4")), "network.width: 16 -> 32", "seed: 0 -> 4")
    assert_refused(selfplay("scale", "runs/small", "--workers", -1), "workers.count")
    assert run.job() == before


def test_apply_takes_resources_and_stop_conditions_of_a_live_run_only():
    run = create_run().open()
    assert "Nothing differs" in selfplay("apply", "job.yaml").out
    assert selfplay("apply", "job.yaml", *sets("workers.cpus=0.5", "stop.games=9")).code == 0
    assert (run.job()["workers"]["cpus"], run.job()["stop"]["games"], run.job(1)["stop"]["games"]) == (
        0.5,
        9,
        None,
    )
    write_status(run.folder, 1, Status(state="stopped"))
    assert_refused(selfplay("scale", "runs/small", "--workers", 2), "not running", "resume")


@settings(derandomize=True, deadline=None)
@given(st.sets(st.integers(0, 99), min_size=1), st.integers(1, 9), st.sets(st.integers(0, 99), max_size=3))
def test_retention_bounds_the_count_and_spares_the_latest_and_the_protected(steps, keep, protected):
    kept = steps - set(surplus(sorted(steps), keep, protected, evaluated=steps))
    must_stay = {max(steps)} | (protected & steps)
    assert must_stay <= kept
    assert len(kept) == min(len(steps), max(keep, len(must_stay)))


def test_retention_leaves_checkpoints_spread_over_the_run():
    kept = []
    for step in range(1000):
        kept.append(step)
        kept = sorted(set(kept) - set(surplus(kept, 11, (), kept)))
    assert kept[0] == 0
    assert max(later - earlier for earlier, later in itertools.pairwise(kept)) <= 250


def test_a_slow_evaluator_skips_to_the_newest_and_its_checkpoint_and_the_best_are_kept():
    run = create_run().open()
    index, evaluated = CheckpointIndex(run), []
    for step in range(12):
        publish(run, step)
        index.add_checkpoint(step, keep=2)
        if step % 4 == 0:
            evaluated.append(index.begin_evaluation())
        assert evaluated[-1] in run.checkpoints.steps()
        assert len(run.checkpoints.steps()) <= 4
        if step % 4 == 3:
            TableWriter(run.folder, "results").append([result(evaluated[-1], abs(evaluated[-1] - 4))])
            index.add_results(keep=2)
    assert evaluated == [0, 4, 8]
    assert {4, 11} <= set(run.checkpoints.steps())
    index.make_latest(4)
    assert run.checkpoint().step == 4


def test_retention_holds_while_the_evaluator_is_never_idle():
    run = create_run().open()
    index = CheckpointIndex(run)
    publish(run, *range(12))
    index.add_checkpoint(0, keep=5)
    for step in range(1, 12):
        evaluated = index.begin_evaluation()
        index.add_checkpoint(step, keep=5)
        TableWriter(run.folder, "results").append([result(evaluated, 1.0)])
        index.add_results(keep=5)
    assert len(run.checkpoints.steps()) == 5


def test_removing_the_only_stop_condition_is_refused():
    run = create_run().open()
    assert_refused(selfplay("apply", "job.yaml", *sets("stop.seconds=null")), "every condition is null")
    assert run.job()["stop"]["seconds"] == 3600


def test_a_status_that_was_rewritten_during_the_read_is_read_again(monkeypatch):
    run = create_run().open()
    whole = next(Path("runs/small/status").iterdir()).read_bytes()
    reads = iter([whole[:-3], whole + b"\0", whole])
    monkeypatch.setattr(type(run.folder), "read_as_stored", lambda self, name: next(reads))
    assert run.status().state == "running"
