"""What a release stored must open in every later one. Never write `stored_runs/` again: add to it."""

import shutil
from pathlib import Path

import pytest

import cluster
from cluster import operations
from cluster.actors.learner_loop import LearnerLoop
from cluster.jobs.job import Job
from learner.algorithms import build_algorithm
from learner.trainer import Trainer
from tests.cluster.helpers import STORED_RUNS, selfplay, selfplay_process, sets

pytestmark = pytest.mark.usefixtures("workspace")

# Of the `network` policy, which moves with any change to how weights or features are read.
NASH_CONV = {
    "format-1/alphazero": 1.919069,
    "format-1/alphazero-lines": 1.915458,
    "format-1/dqn": 2.000000,
    "format-1/nfsp": 0.604171,
    "format-1/policy_gradient": 1.146609,
}


def copy_of(name):
    return cluster.open_run(shutil.copytree(STORED_RUNS / name, Path("runs", Path(name).name)))


def test_every_stored_run_is_tried():
    assert {path.relative_to(STORED_RUNS).as_posix() for path in STORED_RUNS.glob("*/*")} == set(NASH_CONV)


@pytest.mark.parametrize("name", NASH_CONV)
def test_it_opens_and_evaluates_as_it_did(name):
    run = copy_of(name)
    status = run.status()
    assert (status.state, status.step) == ("finished", run.checkpoint().step)
    assert run.headline_results()[-1] == status.result
    assert run.events()["kind"].to_pylist()[-1] == "finished"
    for policy, stored in ((run.record.headline, status.result["value"]), ("network", NASH_CONV[name])):
        found = selfplay("nashconv", run.location, "--policy", policy, "--json").json
        assert found["nash_conv"] == pytest.approx(stored, abs=1e-5)


@pytest.mark.parametrize("name", NASH_CONV)
def test_its_learner_comes_back_whole_and_trains_on(name):
    stored = copy_of(name)
    step = stored.status().step
    run = operations.reopen(stored, ["stop.steps=1e6"], None).open()
    job = Job.model_validate(run.job())
    algorithm = build_algorithm(job.algorithm, job.network, run.game)
    trainer = Trainer(algorithm, job.learner, seed=1)
    LearnerLoop(run, trainer, job.stop, publish=None)
    assert (trainer.step, trainer.warm_up) == (step, 1)
    state, saved = trainer.state(), run.checkpoints.state(step)
    assert state.keys() == saved.keys()
    assert all((state[key] == saved[key]).all() for key in saved)

    player = algorithm.player(job.workers, seed=1)
    player.load(trainer.weights())
    while not trainer.can_update:
        trainer.add(player.play())
    trainer.update()
    assert trainer.take_metrics()["loss"] > 0


def test_metrics_are_read():
    assert {"loss", "games_per_second"} <= set(copy_of("format-1/alphazero").metrics()["metric"].to_pylist())


def test_one_resumes_on_ray_from_where_it_was_moved_to():
    run = copy_of("format-1/policy_gradient")
    before, limit = run.results().to_pylist(), run.status().step + 5
    outcome = selfplay_process("resume", run.location, *sets(f"stop.steps={limit}"))
    assert outcome.code == 0, outcome
    after = run.results().to_pylist()
    assert (after[: len(before)], after[-1]["step"]) == (before, limit)
