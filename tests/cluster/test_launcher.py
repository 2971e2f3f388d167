"""How `cluster.train` and `cluster.resume` end, wherever the run trains."""

import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import cluster
from cluster import operations
from cluster.runs import control
from cluster.runs.status import Status
from evaluation.measures.rating import Rating
from selfplay.errors import InputError
from tests.cluster.helpers import create_run
from tests.cluster.local_cluster import wait_for
from tests.cluster.training.test_local import QUICK, at_step, train

pytestmark = pytest.mark.usefixtures("workspace")

LATE_ERROR = Path(__file__).parents[1] / "inputs/late-error"
RAISED = [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]


def test_an_error_after_training_on_records_alone_keeps_the_run():
    shutil.copytree(LATE_ERROR, ".", dirs_exist_ok=True)
    with pytest.raises(MemoryError):
        cluster.train(
            "job.yaml", ["network={width: 8, depth: 1}", "evaluator={exact: false, games: 2}"], local=True
        )
    run = cluster.open_run("runs/b1")
    assert (run.status().state, run.status().games) == ("failed", 0)
    assert run.checkpoints.steps() == [0, 20, 40, 60, 80]


@pytest.mark.parametrize(
    ("file", "is_kept"),
    [
        ("checkpoints/0000000000.json", False),
        ("checkpoints/0000000020.json", True),
        ("checkpoints/0000000100.state.safetensors", True),
        ("abandoned/0000000020-0a1b2c3d.policy.safetensors", True),
    ],
)
def test_what_is_stored_decides_whether_a_refused_run_is_deleted_whatever_its_status_says(file, is_kept):
    lease, path = create_run(), Path("runs/small", file)
    path.parent.mkdir(exist_ok=True)
    path.write_text("even if damaged")
    with pytest.raises(InputError, match="no engine") as raised:
        operations.conclude(lease, Status(state="failed", reason="There is no engine.", bad_input=True))
    assert path.exists() == is_kept
    assert ("selfplay resume" in str(raised.value)) == (is_kept and file.startswith("checkpoints"))


def test_a_resume_that_trains_on_records_and_is_then_refused_is_not_taken_back():
    run = cluster.open_run(create_run().location)
    control.write_status(run.folder, 1, Status(state="stopped"))
    with pytest.raises(InputError), operations.resuming(run, ["stop.steps=50"], None, local=True) as lease:
        (run.folder / "checkpoints").write("0000000020.json", b"")
        control.write_status(run.folder, lease.attempt, Status(state="failed", step=20))
        raise InputError("There is no engine.")
    assert (run.job()["stop"]["steps"], run.status().step) == (50, 20)


@pytest.mark.parametrize(("number", "error"), [*RAISED, (signal.SIGHUP, SystemExit)])
def test_in_this_process_a_signal_saves_and_is_then_raised(monkeypatch, number, error):
    at_step(monkeypatch, 3, lambda: signal.raise_signal(number))
    with pytest.raises(error) as raised:
        cluster.train("job.yaml", [QUICK], local=True)
    assert error is KeyboardInterrupt or raised.value.code == 128 + number
    run = cluster.open_run("runs/small")
    assert run.status().state == "stopped"
    assert run.status().step == run.checkpoint().step >= 3


def test_a_second_ctrl_c_is_raised_too(monkeypatch):
    at_step(monkeypatch, 3, lambda: [signal.raise_signal(signal.SIGINT) for _ in range(2)])
    with pytest.raises(KeyboardInterrupt):
        cluster.train("job.yaml", [QUICK], local=True)
    assert "without waiting" in cluster.open_run("runs/small").status().reason


@pytest.mark.parametrize(("number", "error"), RAISED)
def test_through_the_jobs_api_a_signal_stops_the_run_and_is_then_raised(monkeypatch, number, error):
    def on_the_cluster(run):
        os.kill(os.getpid(), number)
        wait_for(lambda: control.stop_requested(run, 1), "the request to stop", seconds=20)
        control.write_status(run.folder, 1, Status(state="stopped"))

    def submit(lease):
        threading.Thread(target=on_the_cluster, args=[lease.open()], daemon=True).start()
        return Status()

    monkeypatch.setattr(operations, "check_place", lambda *_: None)
    monkeypatch.setattr("cluster.places.JobsApi", lambda _: SimpleNamespace(submit=submit))
    with pytest.raises(error):
        cluster.train("job.yaml", address="http://127.0.0.1:1")
    assert cluster.open_run("runs/small").status().state == "stopped"


def test_a_run_that_the_cluster_refuses_gives_its_name_back(monkeypatch):
    refusal = Status(state="failed", reason="No node has a GPU.", bad_input=True)
    monkeypatch.setattr(operations, "check_place", lambda *_: None)
    monkeypatch.setattr("cluster.places.JobsApi", lambda _: SimpleNamespace(submit=lambda _: refusal))
    with pytest.raises(InputError, match="No node has a GPU"):
        cluster.train("job.yaml", address="http://127.0.0.1:1")
    assert os.listdir("runs") == []


def test_a_signal_that_comes_while_the_coordinators_process_starts_is_raised(monkeypatch):
    """As to a process group, where the caller's handler may belong to another thread."""
    monkeypatch.setattr(
        "cluster.ray.driver.arguments",
        lambda *_: ["-c", "import signal; signal.raise_signal(signal.SIGTERM)"],
    )
    with pytest.raises(SystemExit):
        cluster.train("job.yaml")
    assert cluster.open_run("runs/small").status().state == "stopped"


def test_in_this_process_ctrl_c_ends_a_playoff_before_its_next_match(monkeypatch):
    play_off, matches = Rating.play_off, []

    def interrupted(self, history, *arguments, **named):
        signal.raise_signal(signal.SIGINT)
        matches.append(len(history.matches()))
        play_off(self, history, *arguments, **named)

    monkeypatch.setattr(Rating, "play_off", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train("stop.steps=4", *EVERY_OTHER_STEP, "evaluator.exact=false", "evaluator.games=2")
    run = cluster.open_run("runs/small")
    assert (run.status().state, run.status().result["step"]) == ("finished", 4)
    assert run.matches().num_rows <= matches[0] + 1


class Pruned(Exception):
    pass


def prune_when_trained(result):
    if result.step:
        raise Pruned


def rows(results):
    return [vars(result) for result in results]


EVERY_OTHER_STEP = ["checkpoints.every_steps=2", "evaluator.every_checkpoint=true"]


def test_each_result_is_given_once_as_it_arrives_and_a_resume_gives_only_its_own():
    given, newest = [], []

    def take(result):
        given.append(result)
        newest.append(cluster.open_checkpoint("runs/small").step)

    run = train("stop.steps=4", *EVERY_OTHER_STEP, on_result=take)
    assert cluster.resume(run, ["stop.steps=7"], local=True, on_result=take).status().state == "finished"
    assert rows(given) == run.results().to_pylist()
    assert [result.step for result in given] == newest == [0, 2, 4, 6, 7]


def test_a_true_answer_stops_the_run_at_that_checkpoint_also_off_the_main_thread():
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(train, *EVERY_OTHER_STEP, on_result=lambda result: result.step >= 4).result()
    assert (run.status().state, run.status().step, run.checkpoint().step) == ("stopped", 4, 4)


def test_an_exception_from_on_result_is_raised_after_an_orderly_stop():
    with pytest.raises(Pruned):
        train(*EVERY_OTHER_STEP, on_result=prune_when_trained)
    run = cluster.open_run("runs/small")
    assert (run.status().state, run.checkpoint().step) == ("stopped", 2)
    assert (run.folder / "replay").files()


def test_an_on_result_that_cannot_be_called_is_refused_before_anything_is_stored():
    with pytest.raises(InputError, match="on_result must be a function"):
        train(on_result=True)
    assert not Path("runs").exists()


def test_on_an_embedded_ray_results_arrive_in_a_thread_and_ctrl_c_saves_and_is_raised_there():
    """Ctrl-C reaches the coordinator's process through the process group, and no thread but the main one."""
    given, pressed = [], []

    def press_ctrl_c_when_trained(result):
        given.append(result)
        if result.step and not pressed:
            pressed.append(cluster.open_run("runs/small").status().coordinator.pid)
            psutil.Process(pressed[0]).send_signal(signal.SIGINT)

    with ThreadPoolExecutor(1) as thread:
        error = thread.submit(
            cluster.train, "job.yaml", [QUICK], on_result=press_ctrl_c_when_trained
        ).exception()
    run = cluster.open_run("runs/small")
    assert isinstance(error, KeyboardInterrupt)
    assert (run.status().state, run.status().step) == ("stopped", run.checkpoint().step)
    assert rows(given) == run.results().to_pylist()
    assert given[-1].step == run.checkpoint().step > 0
