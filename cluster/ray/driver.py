"""The coordinator's process, from its first heartbeat to its last word. A submitted job runs this module."""

import atexit
import gc
import json
import signal
import sys
from dataclasses import asdict
from functools import partial

from cluster.ray.connection import ray_session
from cluster.runs.control import RunLease
from cluster.runs.status import Status
from cluster.training.coordination.coordinator import Coordinator
from cluster.training.ending import explain
from cluster.training.journal import Journal
from cluster.training.progress import ProgressView
from cluster.training.terminal import StopSignals, survive_closed_output
from selfplay.errors import InputError


def drive(lease: RunLease, address: str | None, signals: StopSignals) -> Status:
    """Coordinate the run in this process until it ends. Takes over the process's signals and its Ray."""
    run = lease.open()
    survive_closed_output()
    atexit.register(gc.freeze)  # or Python spends most of a second on garbage as it exits
    with ProgressView() as view:
        journal = Journal(run, lease.attempt, view.show, view.say)
        try:
            journal.open()
            verb = "Starting" if lease.attempt == 1 else "Resuming"
            where = "the Ray cluster" if address == "auto" else address or "an embedded Ray"
            journal.log("start", f"{verb} {run.name} on {where}.")
            with ray_session(address, partial(journal.log, "start")) as fault:
                signals.listen()  # Ray has put in a handler of its own
                from cluster.ray.runtime import RayRuntime

                runtime = RayRuntime(run, journal, fault)
                ending = Coordinator(runtime, run, lease, journal, signals.received).run()
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            # While it connects, Ray answers SIGTERM with an exit.
            if isinstance(error, KeyboardInterrupt) or getattr(error, "code", None) == signal.SIGTERM:
                signals.add(getattr(error, "code", signal.SIGINT))
                return journal.close("stopped", "Stopped without waiting for a last checkpoint.")
            return journal.close("failed", explain(error), bad_input=isinstance(error, InputError))
        return journal.close(*ending)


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
