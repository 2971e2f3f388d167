"""Workers that borrow the learner's GPU, with stand-ins for Ray's calls and for CUDA."""

import asyncio
import os
from types import SimpleNamespace

import pytest

from cluster.jobs.loading import load_job
from cluster.ray import actors
from cluster.training.actors.messages import Assignment

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.mark.parametrize(
    ("node", "rank", "obstacle", "visible", "device"),
    [
        ("gpu", 1, None, "3", "cuda"),
        ("gpu", 2, None, "", "cpu"),
        ("other", 0, None, "", "cpu"),
        ("gpu", 0, "found it full", "3", "cpu"),
    ],
)
def test_only_workers_beside_the_learner_borrow_while_there_is_room(
    monkeypatch, node, rank, obstacle, visible, device
):
    nodes = iter([node, "gpu"])  # the worker asks first
    context = SimpleNamespace(get_node_id=nodes.__next__)
    ray = SimpleNamespace(get=asyncio.run, get_gpu_ids=lambda: ["3"], get_runtime_context=lambda: context)
    monkeypatch.setattr(actors, "ray", ray)
    monkeypatch.setattr("selfplay.gpu.devices.cuda_obstacle", lambda: obstacle)
    monkeypatch.setattr("cluster.jobs.stored.new_player", lambda run, job, *_: job.workers.device)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    learner = SimpleNamespace(_loop=SimpleNamespace(core=SimpleNamespace(workers_on_its_gpu=2)))
    handle = SimpleNamespace(
        lend_gpu=SimpleNamespace(remote=lambda *given: actors.LearnerActor.lend_gpu(learner, *given))
    )
    given = Assignment(None, load_job("job.yaml").job, 0, rank=rank)
    worker = SimpleNamespace(_given=given, _run=None, _algorithm=None, _player="cpu")
    actors.WorkerActor._borrow_gpu(worker, handle)
    assert (os.environ["CUDA_VISIBLE_DEVICES"], worker._player) == (visible, device)
