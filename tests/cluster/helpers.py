"""Small runs and ways to call the command, shared by these tests."""

import contextlib
import io
import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cluster import cli, operations
from cluster.jobs.loading import load_job
from tests.cluster.local_cluster import BIN, PATIENCE, wait_for

STORED_RUNS = Path(__file__).with_name("stored_runs")
SMALL_JOB = """\
name: small
game: kuhn_poker
algorithm: {kind: policy_gradient}
network: {width: 16, depth: 1}
workers: {count: 1}
stop: {seconds: 3600}
"""


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def selfplay(*arguments):
    """In this process, for commands that start no Ray."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            cli.main([str(argument) for argument in arguments])
        except SystemExit as exit_:
            return Outcome(exit_.code, out.getvalue(), err.getvalue())


def selfplay_process(*arguments, **environment):
    """A value of None takes that variable away."""
    env = {name: value for name, value in (os.environ | environment).items() if value is not None}
    done = subprocess.run(
        [BIN / "selfplay", *arguments], env=env, capture_output=True, text=True, timeout=2 * PATIENCE
    )
    return Outcome(done.returncode, done.stdout, done.stderr)


def sets(*settings):
    return [word for setting in settings for word in ("--set", setting)]


def assert_refused(outcome, *phrases):
    assert outcome.code == 2, outcome
    assert "Traceback" not in outcome.err
    for phrase in phrases:
        assert phrase in outcome.err


def assert_same(first, second):
    """Of two dictionaries of arrays."""
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], name)


def create_run(*settings):
    """In storage only: it looks live, with this process as its coordinator."""
    return operations.create(load_job("job.yaml", settings))


def wait_until(run, condition, what):
    """The first status that meets the condition. Fails at once if the run has."""

    def met():
        status = run.status()
        if condition(status):
            return status
        assert status.state not in ("failed", "lost"), status.reason
        return None

    return wait_for(met, what)


def pids(status, role):
    return [actor.pid for actor in status.actors if actor.role == role]
