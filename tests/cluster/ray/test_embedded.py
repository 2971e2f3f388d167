"""Real runs on the Ray that `selfplay train` starts for itself."""

import contextlib
import ipaddress
from pathlib import Path

import psutil
import pytest

import cluster
from cluster.errors import RunFailed
from tests.cluster.faults import InTerminal, Sandbox
from tests.cluster.helpers import pids, selfplay, sets, wait_until
from tests.cluster.local_cluster import PATIENCE, is_alive, wait_for

pytestmark = pytest.mark.usefixtures("workspace", "resting_workers")


def addresses(processes):
    found = set()
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            for connection in process.net_connections():
                found |= {
                    end.ip.removeprefix("::ffff:") for end in (connection.laddr, connection.raddr) if end
                }
    return found


@pytest.fixture
def sandbox(workspace):
    with contextlib.closing(Sandbox(workspace)) as sandbox:
        yield sandbox


def test_a_run_outlasts_errors_a_freeze_and_its_terminal_and_fails_cleanly_without_its_raylet(sandbox):
    for name in ("evaluation.py", "learner.py", "cluster.py"):
        Path(name).write_text("raise SystemExit('A file of the user was imported.')")
    training = InTerminal(sandbox, "train", "job.yaml", *sets("workers.count=2", "recovery.frozen_seconds=8"))
    wait_for(lambda: Path("runs/small/run.json").exists() or training.process.poll() is not None, "the run")
    run = cluster.open_run("runs/small")
    before = wait_until(run, lambda now: now.all_started and now.step, "training")
    assert all(ipaddress.ip_address(address).is_loopback for address in addresses(sandbox.processes()))
    exiting, frozen = map(psutil.Process, pids(before, "worker"))
    sandbox.inject(exiting.pid, "worker", "exit")
    sandbox.inject(*pids(before, "evaluator"), "evaluator", "raise")
    frozen.suspend()

    def restarts():
        return "".join(row["message"] for row in run.events().to_pylist() if row["kind"] == "restart")

    causes = ("SystemExit: 0", "LookupError: An injected error", "frozen")
    wait_until(run, lambda _: all(cause in restarts() for cause in causes), "three restarts")
    after = wait_until(run, lambda now: now.all_started and frozen.pid not in pids(now, "worker"), "workers")
    assert not is_alive(frozen)

    training.hang_up()
    assert training.process.wait(PATIENCE) == 0
    stopped = run.status()
    assert (stopped.state, stopped.step) == ("stopped", run.checkpoint().step)
    assert stopped.result["step"] == stopped.step >= after.step
    sandbox.assert_nothing_is_left()
    assert b"games/s" in training.printed
    assert {"loss", "games_per_second"} <= set(run.metrics()["metric"].to_pylist())
    in_this_process = selfplay("nashconv", "runs/small", "--json").json["nash_conv"]
    assert in_this_process == pytest.approx(run.headline_results()[-1]["value"], abs=1e-9)

    resumed = InTerminal(sandbox, "resume", "runs/small", *sets("recovery.frozen_seconds=60"), nohup=True)
    wait_until(run, lambda now: now.phase == "training", "the resumed run")
    resumed.hang_up()
    seconds = run.status().seconds
    wait_until(run, lambda now: now.seconds > seconds + 1 and now.phase == "training", "more training")
    sandbox.find("raylet").kill()
    assert resumed.process.wait(PATIENCE) == 1
    assert (run.status().state, "raylet" in run.status().reason) == ("failed", True)
    sandbox.assert_nothing_is_left()


def test_a_frozen_gcs_shows_in_the_status_is_outlasted_if_brief_and_otherwise_fails_the_run(sandbox):
    training = InTerminal(sandbox, "train", "job.yaml", *sets("recovery.frozen_seconds=15"))
    wait_for(lambda: Path("runs/small/run.json").exists() or training.process.poll() is not None, "the run")
    run = cluster.open_run("runs/small")
    wait_until(run, lambda now: now.all_started and now.step, "training")
    gcs = sandbox.find("gcs_server")

    gcs.suspend()
    wait_for(lambda: "Ray has not answered" in str(run.status().waiting), "the status to say so", seconds=60)
    stalled = run.status()
    gcs.resume()
    assert (stalled.state, stalled.games_per_second) == ("running", 0)
    recovered = wait_until(run, lambda now: not now.waiting and now.step > stalled.step, "more training")
    assert recovered.actors == stalled.actors

    gcs.suspend()
    assert training.process.wait(PATIENCE) == 1, training.printed.decode()
    sandbox.assert_nothing_is_left()
    failed = run.status()
    assert (failed.state, "Ray did not answer for 15 s" in failed.reason) == ("failed", True)
    assert failed.step == run.checkpoint().step > recovered.step
    assert b"Traceback" not in training.printed
    assert selfplay("resume", "runs/small", "--local", *sets(f"stop.steps={failed.step + 1}")).code == 0


@pytest.mark.parametrize("failures", [1, 3])
def test_a_ray_that_does_not_start_is_tried_again(monkeypatch, failures):
    from cluster.ray import embedded

    folders, said = [], []

    def start(folder):
        folders.append(folder)
        if len(folders) <= failures:
            raise Exception("The current node timed out during startup.")

    monkeypatch.setattr(embedded, "_start", start)
    monkeypatch.setenv("RAY_TMPDIR", "/too-long-for-a-socket" * 5)
    refusal = pytest.raises(RunFailed, match="did not start in 3 tries")
    with refusal if failures == 3 else contextlib.nullcontext(), embedded.embedded_ray(said.append):
        assert [folder.exists() for folder in folders] == [False, True]
    assert len(said) == len(folders) - 1 == min(failures, 2)
    assert not any(folder.exists() for folder in folders)


def test_a_run_on_s3_trains_to_its_target_resumes_and_is_read_back(s3_storage):
    run = cluster.train("job.yaml", [f"storage={s3_storage}", "stop.nash_conv=0.8"])
    first = run.status()
    assert (first.state, first.step) == ("finished", run.checkpoint().step)
    assert run.headline_results()[-1] == first.result
    assert first.result["step"] == first.step
    assert first.result["value"] <= 0.8

    limit = first.step + 5
    outcome = selfplay("resume", run.location, "--local", *sets("stop.nash_conv=null", f"stop.steps={limit}"))
    assert outcome.code == 0, outcome
    assert selfplay("results", f"{s3_storage}/small", "--json").json[-1]["step"] == limit
    assert [row["step"] for row in selfplay("runs", "--storage", s3_storage, "--json").json] == [limit]
    assert run.policy().game.spec.players == 2
    assert not Path("runs").exists()
    stored = [(run.folder / "jobs").read("000002.json"), run.folder.read("run.json"), outcome.out.encode()]
    assert not any(b"dummy-secret" in data for data in stored)
