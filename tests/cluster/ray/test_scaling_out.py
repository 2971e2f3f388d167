"""Several learners and shared inference, on an embedded Ray and as plain objects."""

import asyncio
import ipaddress
import os
import signal
import subprocess

import numpy as np
import psutil
import pytest

import cluster
from cluster.runs.control import Superseded
from cluster.runs.replay import read_replay, stored_ranks
from cluster.training.actors.inference_loop import InferenceLoop
from learner.settings import LearnerSettings
from learner.training.trainer import Trainer
from selfplay.networks.runtimes.worker_network import WorkerNetwork
from tests.cluster.helpers import (
    assert_refused,
    create_run,
    pids,
    selfplay,
    sets,
    wait_until,
)
from tests.cluster.local_cluster import BIN, PATIENCE, kill_tree, wait_for
from tests.learner.helpers import algorithm_for

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.fixture
def train():
    started = []

    def start(job, *settings):
        started.append(subprocess.Popen([BIN / "selfplay", "train", job, *sets("name=run", *settings)]))
        wait_for(lambda: os.path.exists("runs/run/run.json") or started[-1].poll(), "the run")
        return cluster.open_run("runs/run"), started[-1]

    yield start
    for process in started:
        kill_tree(process.pid)
        process.wait()


def listens_only_on_loopback(pid):
    listening = [each for each in psutil.Process(pid).net_connections() if each.status == psutil.CONN_LISTEN]
    addresses = [ipaddress.ip_address(each.laddr.ip.removeprefix("::ffff:")) for each in listening]
    return len(addresses) >= 2 and all(address.is_loopback for address in addresses)


def test_two_learners_and_shared_inference_solve_tic_tac_toe_though_one_of_each_is_killed(train):
    actors = "learner.count=2", "workers.count=2", "inference={count: 1, device: cpu}"
    run, process = train("tic_tac_toe-alphazero", *actors, "stop={nash_conv: 0, seconds: 600}")
    first = wait_until(run, lambda now: now.step and now.all_started, "updates")
    learners = pids(first, "learner")
    assert len(learners) == 2 and all(map(listens_only_on_loopback, learners))
    for pid in (learners[1], *pids(first, "inference")):
        os.kill(pid, signal.SIGKILL)
    assert process.wait(3 * PATIENCE) == 0
    status = run.status()
    assert (status.state, status.result["value"]) == ("finished", 0)
    restarts = [row["message"] for row in run.events().to_pylist() if row["kind"] == "restart"]
    assert sorted(each.partition(" died")[0] for each in restarts) == ["An inference actor", "The learner"]

    added = [read_replay(run.folder, rank).buffers["replay/added"] for rank in stored_ranks(run.folder)]
    assert len(added) == 2 and min(added) > 0
    more = sets("learner.count=1", f"stop={{steps: {status.step + 1}}}")
    assert selfplay("resume", run.location, "--local", *more).code == 0
    assert stored_ranks(run.folder) == [0]
    assert read_replay(run.folder).buffers["replay/added"] >= min(
        sum(added), run.job()["algorithm"]["replay_size"]
    )


def test_calls_that_wait_together_are_one_batch_and_each_gets_its_own_rows():
    algorithm = algorithm_for("tic_tac_toe", "dqn")
    weights = Trainer(algorithm, LearnerSettings(device="cpu"), 0).weights()
    shared, own = (WorkerNetwork(algorithm.architecture, "fp32") for _ in range(2))
    own.load(weights.networks["q"])
    rng, sizes, outputs = np.random.default_rng(0), [], shared.outputs
    shared.outputs = lambda features: sizes.append(len(features)) or outputs(features)
    requests = [
        rng.integers(2, size=(rows, algorithm.game.spec.features), dtype=np.uint8) for rows in (3, 1, 5)
    ]

    async def scenario():
        async def fetch(version):
            return weights

        loop = InferenceLoop({"q": shared})
        answers = asyncio.gather(*(loop.infer("q", features) for features in requests))
        following = asyncio.create_task(loop.follow(fetch))
        await answers
        following.cancel()
        return answers.result()

    for features, answer in zip(requests, asyncio.run(scenario()), strict=True):
        np.testing.assert_allclose(answer["q"], own.outputs(features)["q"], atol=1e-6)
    assert sizes == [9]


def test_an_actor_that_has_been_replaced_can_write_no_more():
    lease = create_run()
    old, evaluator = lease.open_as("learner0", 9), lease.open_as("evaluator", 3)
    old.folder.write("before", b"")
    for run in (lease.open_as("learner0", 10), evaluator):
        run.folder.write("after", b"")
    for late in (old, lease.open_as("learner0", 8)):
        with pytest.raises(Superseded, match="replaced"):
            late.folder.write("late", b"")


def test_a_learner_with_no_worker_is_refused():
    assert_refused(
        selfplay("check", "job.yaml", *sets("learner.count=2", "workers.count=1")), "raise workers.count to 2"
    )
    run = create_run("learner.count=2", "workers.count=2").open()
    assert_refused(selfplay("scale", run.location, "--workers", 1), "raise workers.count to 2")
