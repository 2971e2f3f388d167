"""What is evaluated next, and what is kept."""

import pytest

from cluster.runs.status import Progress
from cluster.training.checkpoint_index import CheckpointIndex
from tests.cluster.helpers import create_run
from tests.evaluation.policies import untrained_model

pytestmark = pytest.mark.usefixtures("workspace")


def publish(run, *steps):
    for step in steps:
        run.checkpoints.publish(Progress(step=step), untrained_model(run.game, seed=step), {})


def test_checkpoints_after_the_one_that_met_a_target_are_set_aside():
    run = create_run().open()
    publish(run, 1, 2, 3)
    later = {run.checkpoints.policy_file(step) for step in (2, 3)}
    CheckpointIndex(run).make_latest(1)
    assert run.checkpoint().step == 1
    aside = run.folder / "abandoned"
    assert later <= {aside.read(name) for name in aside.files()}
