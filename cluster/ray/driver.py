"""The coordinator's process, from its first heartbeat to its last word. A submitted job runs this module."""

import atexit
import gc
import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial

from cluster.ray.connection import ray_session
from cluster.runs.control import RunLease
from cluster.runs.reader import Run
from cluster.runs.status import Status
from cluster.training.coordination.coordinator import Coordinator
from cluster.training.ending import Ending
from cluster.training.journal import Journal
from cluster.training.progress import ProgressView
from cluster.training.terminal import StopSignals, survive_closed_output
from selfplay.errors import InputError


def drive(lease: RunLease, address: str | None, signals: StopSignals) -> Status:
    """Coordinate the run in this process until it ends. Takes over the process's Ray."""
    run = lease.open()
    survive_closed_output()
    atexit.register(gc.freeze)  # or Python spends most of a second on garbage as it exits

    def train() -> Ending:
        with ray_session(address, partial(journal.log, "start")) as fault:
            signals.listen()  # Ray has put in a handler of its own
            return coordinate(run, lease, journal, fault, signals.received)

    where = "the Ray cluster" if address == "auto" else address or "an embedded Ray"
    with ProgressView() as view:
        journal = Journal(run, lease.attempt, view.show, view.say)
        return journal.record_attempt(f"on {where}", train)[0]


def coordinate(
    run: Run,
    lease: RunLease,
    journal: Journal,
    fault: Callable[[], str | None],
    interrupted: Callable[[], bool],
) -> Ending:
    """On the Ray that this process is attached to."""
    from cluster.ray.runtime import RayRuntime

    return Coordinator(RayRuntime(run, journal, fault), run, lease, journal, interrupted).run()


def arguments(lease: RunLease, address: str | None) -> list[str]:
    """For a Python interpreter. -P keeps the current folder, and any learner.py in it, off the path."""
    return ["-P", "-m", "cluster.ray.driver", json.dumps([asdict(lease), address])]


def _main() -> int:
    lease, address = json.loads(sys.argv[1])
    try:
        with StopSignals() as signals:
            status = drive(RunLease(**lease), address, signals)
    except InputError as error:
        print(error, file=sys.stderr)
        return 2
    print(status.reason)
    return signals.exit_status if status.state != "failed" else 2 if status.bad_input else 1


if __name__ == "__main__":
    sys.exit(_main())
