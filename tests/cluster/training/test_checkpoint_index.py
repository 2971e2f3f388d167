"""What is evaluated next, and what is kept."""

import pytest

from cluster.runs.results import ResultWriter
from cluster.runs.status import Progress
from cluster.training.checkpoint_index import PLAYOFF, CheckpointIndex
from evaluation.results import Result
from tests.cluster.helpers import create_run
from tests.evaluation.policies import untrained_model

pytestmark = pytest.mark.usefixtures("workspace")


def publish(run, *steps):
    for step in steps:
        run.checkpoints.publish(Progress(step=step), untrained_model(run.game, seed=step), {})


def store(run, step, value, metric="nash_conv"):
    direction = -1 if metric == "nash_conv" else 1
    ResultWriter(run.folder).add(
        Progress(step=step), [Result(metric, "network", value, True, None, True, direction)]
    )


def test_a_best_checkpoint_that_another_process_found_is_kept():
    run = create_run().open()
    index = CheckpointIndex(run)
    for step in range(12):
        publish(run, step)
        index.add_checkpoint(step, keep=4)
        if step == 5:
            for each in index.steps:
                store(run, each, 1 - each / 10)
        elif step > 5:
            store(run, index.begin_evaluation(), 0.9)
            index.add_results(keep=4)
    assert run.checkpoint("best").step == 5


def test_members_and_the_newest_take_turns_and_a_rated_run_ends_with_a_playoff():
    run = create_run("league.steps=2").open()
    publish(run, *range(6))
    index, tasks = CheckpointIndex(run), []
    index.finish()
    while not index.is_evaluated:
        tasks.append(index.begin_evaluation())
        if tasks[-1] != PLAYOFF:
            store(run, tasks[-1], 0, "elo")
        index.add_results(keep=50)
    assert tasks == [5, 0, 4, 2, PLAYOFF]


def test_checkpoints_after_the_one_that_met_a_target_are_set_aside():
    run = create_run().open()
    publish(run, 1, 2, 3)
    later = {run.checkpoints.policy_file(step) for step in (2, 3)}
    CheckpointIndex(run).make_latest(1)
    assert run.checkpoint().step == 1
    aside = run.folder / "abandoned"
    assert later <= {aside.read(name) for name in aside.files()}
