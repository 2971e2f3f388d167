"""Workers that borrow the learner's GPU, with stand-ins for Ray's calls and for CUDA."""

import asyncio
import itertools
import os
from types import SimpleNamespace

import pytest

from cluster.jobs.loading import load_job
from cluster.ray import actors
from cluster.training.actors.messages import ActorError, Assignment
from selfplay.errors import InputError

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.fixture
def lend(monkeypatch):
    """Of a learner on the node "gpu", which has room for two workers."""
    context = SimpleNamespace(get_node_id=lambda: "gpu")
    ray = SimpleNamespace(
        get=lambda answer: answer, get_gpu_ids=lambda: ["3"], get_runtime_context=lambda: context
    )
    monkeypatch.setattr(actors, "ray", ray)
    loop = SimpleNamespace(core=SimpleNamespace(workers_on_its_gpu=2))
    learner = SimpleNamespace(_loop=loop, _borrowers=set())
    return lambda *given: asyncio.run(actors.LearnerActor.lend_gpu(learner, *given))


def test_workers_beside_the_learner_borrow_while_there_is_room(lend):
    asked = [("other", 0), ("gpu", 40), ("gpu", 41), ("gpu", 1), ("gpu", 40), ("other", 41)]
    assert [lend(*each) for each in asked] == [None, "3", "3", None, "3", None]


@pytest.mark.parametrize(
    ("error", "devices"),
    [
        (InputError("net.py, line 9: OutOfMemoryError: CUDA out of memory."), ["cuda", "cpu"]),
        (RuntimeError("GET was unable to find an engine to execute this computation"), ["cuda", "cpu"]),
        (ZeroDivisionError(), ["cuda"]),
    ],
)
def test_only_a_fault_of_the_gpu_sends_a_borrower_back_to_its_core(lend, monkeypatch, error, devices):
    def run_worker(player, **_):
        played.append(player)
        raise error if player == "cuda" else ZeroDivisionError

    played, shares = [], []
    monkeypatch.setattr("cluster.training.actors.worker_loop.run_worker", run_worker)
    monkeypatch.setattr("cluster.jobs.stored.new_player", lambda run, job, *_: job.workers.device)
    monkeypatch.setattr("torch.cuda.mem_get_info", lambda: (0, 8 * 2**30))
    monkeypatch.setattr("torch.cuda.set_per_process_memory_fraction", shares.append)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    worker = object.__new__(actors.WorkerActor)
    worker._given, worker._seeds = Assignment(None, load_job("job.yaml").job, 0), itertools.count()
    worker._run, worker._algorithm, worker._player, worker._wants_gpu = None, None, "cpu", True
    with pytest.raises(ActorError, match="ZeroDivisionError"):
        worker.play(SimpleNamespace(lend_gpu=SimpleNamespace(remote=lend)))
    assert (played, shares, os.environ["CUDA_VISIBLE_DEVICES"]) == (devices, [1 / 8], "3")
