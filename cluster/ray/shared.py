"""One Ray for several runs. Their coordinators are threads of a child, so the caller's own Ray is left alone."""

import contextlib
import multiprocessing
import signal
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

from cluster.errors import RunFailed
from cluster.ray.connection import ray_session
from cluster.ray.deadlines import within
from cluster.ray.driver import coordinate
from cluster.runs.control import RunLease
from cluster.runs.reader import Run
from cluster.training.coordination.placement import Node
from cluster.training.journal import Journal
from cluster.training.terminal import StopSignals, survive_closed_output
from selfplay.errors import InputError

_ANSWER_SECONDS = 60
_MOST_COORDINATORS = 10_000


class SharedRay:
    def __init__(self, child: Connection, address: str | None) -> None:
        self._child = child
        self._ask(address)

    def nodes(self) -> list[Node]:
        return self._ask(None)

    def start(self, lease: RunLease) -> None:
        self._ask(lease)

    def _ask(self, request: object) -> Any:
        try:
            self._child.send(request)
            answer = self._child.recv()
        except (EOFError, OSError):
            raise RunFailed("The process that holds the runs' coordinators has ended.") from None
        if isinstance(answer, Exception):
            raise answer
        return answer


@contextlib.contextmanager
def shared_ray(address: str | None) -> Iterator[SharedRay]:
    """With no address, an embedded one. On the way out, the runs that are left stop with a last checkpoint."""
    ours, theirs = multiprocessing.Pipe()
    command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
    # In a session of its own, so that Ctrl-C is for this process to handle.
    process = subprocess.Popen(
        command, stdout=sys.__stderr__, pass_fds=[theirs.fileno()], start_new_session=True
    )
    with process, ours:
        theirs.close()
        try:
            yield SharedRay(ours, address)
        except KeyboardInterrupt:  # the second, which waits for nothing
            process.kill()
            raise


def _serve(parent: Connection, signals: StopSignals) -> None:
    with ray_session(parent.recv()) as fault, ThreadPoolExecutor(_MOST_COORDINATORS) as threads:
        signals.listen()  # Ray has put in a handler of its own
        from cluster.ray.runtime import live_nodes

        def train(run: Run, lease: RunLease) -> None:
            journal = Journal(run, lease.attempt)
            journal.record_attempt(
                "in its sweep", lambda: coordinate(run, lease, journal, fault, signals.received)
            )

        with contextlib.suppress(EOFError, ConnectionError):
            parent.send(None)
            while True:
                lease = parent.recv()
                try:
                    if lease:
                        threads.submit(train, lease.open(), lease)
                    elif cause := fault():
                        raise RunFailed(cause)
                    parent.send(None if lease else within(_ANSWER_SECONDS, live_nodes))
                except Exception as error:
                    parent.send(error)
        signals.add(signal.SIGTERM)  # the parent is gone, or done


def _main() -> None:
    parent = Connection(int(sys.argv[1]))
    survive_closed_output()
    with StopSignals() as signals:
        try:
            _serve(parent, signals)
        except (InputError, RunFailed) as error:
            parent.send(error)


if __name__ == "__main__":
    _main()
