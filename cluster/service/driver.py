"""The coordinator's process, from its first heartbeat to its last word. A submitted job runs this module."""

import json
import signal
import sys
from dataclasses import asdict
from types import FrameType

from cluster.runs.control import RunLease
from cluster.runs.status import Status
from cluster.service.connection import ray_session
from cluster.service.ending import explain
from cluster.service.journal import Journal
from cluster.service.progress import ProgressView
from selfplay.errors import InputError


class _Signals:
    """Ctrl-C and SIGTERM ask for an orderly stop. A second Ctrl-C does not wait for it."""

    def __init__(self) -> None:
        self._received: set[int] = set()
        self.listen()

    def listen(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._receive)

    def received(self) -> bool:
        return bool(self._received)

    def _receive(self, number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT and number in self._received:
            raise KeyboardInterrupt
        self._received.add(number)


def drive(lease: RunLease, address: str | None) -> Status:
    """Coordinate the run in this process until it ends. Takes over the process's signals and its Ray."""
    run = lease.open()
    with ProgressView() as view:
        signals = _Signals()
        journal = Journal(run, lease.attempt, view.show, view.say)
        try:
            journal.open()
            verb = "Starting" if lease.attempt == 1 else "Resuming"
            where = "the Ray cluster" if address == "auto" else address or "an embedded Ray"
            journal.log("start", f"{verb} {run.name} on {where}.")
            with ray_session(address):
                signals.listen()  # Ray has put in a handler of its own
                from cluster.service.coordinator import Coordinator

                ending = Coordinator(run, lease, journal, signals.received).run()
        except (KeyboardInterrupt, SystemExit):
            return journal.close("stopped", "Stopped without waiting for a last checkpoint.")
        except Exception as error:
            return journal.close("failed", explain(error), bad_input=isinstance(error, InputError))
        return journal.close(*ending)


def arguments(lease: RunLease, address: str | None) -> list[str]:
    """For a Python interpreter. -P keeps the current folder, and any learner.py in it, off the path."""
    return ["-P", "-m", "cluster.service.driver", json.dumps([asdict(lease), address])]


def _main() -> int:
    lease, address = json.loads(sys.argv[1])
    try:
        status = drive(RunLease(**lease), address)
    except InputError as error:
        print(error, file=sys.stderr)
        return 2
    print(status.reason)
    return 0 if status.state != "failed" else 2 if status.bad_input else 1


if __name__ == "__main__":
    sys.exit(_main())
