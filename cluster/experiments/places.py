"""Where a sweep's runs go: into this process one by one, onto one Ray that it is attached to, or to the Jobs API."""

import contextlib
import os
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

from cluster import machine
from cluster.errors import RunFailed
from cluster.jobs.job import Job
from cluster.ray.connection import ray_session
from cluster.ray.submission import JobsApi, jobs_api
from cluster.runs.control import RunLease, RunsOn
from cluster.training.coordination.coordinator import Coordinator
from cluster.training.coordination.placement import have_room_for
from cluster.training.ending import explain
from cluster.training.journal import Journal
from cluster.training.terminal import StopSignals


class Place(ABC):
    runs_on: RunsOn = "cluster"
    address: str | None = None
    ends_with_the_command = True

    @abstractmethod
    def start(self, lease: RunLease) -> None:
        """From then on, the run's status tells how it goes."""

    @abstractmethod
    def fits(self, jobs: Sequence[Job], memory_bytes: int) -> bool: ...


class _ThisProcess(Place):
    runs_on = "local"

    def __init__(self, signals: StopSignals) -> None:
        self._signals = signals

    def start(self, lease: RunLease) -> None:
        from cluster.training.local import train_locally

        try:
            with contextlib.redirect_stdout(sys.stderr):
                train_locally(lease, self._signals)
        except Exception as error:  # raised for a debugger, after it was recorded
            raise RunFailed(explain(error)) from None

    def fits(self, jobs: Sequence[Job], memory_bytes: int) -> bool:
        return False


class _AttachedRay(Place):
    """Each coordinator is a thread of this process."""

    def __init__(self, address: str | None, fault: Callable[[], str | None], signals: StopSignals) -> None:
        self.address, self.runs_on = address, "cluster" if address else "embedded"
        self._fault, self._signals = fault, signals

    def start(self, lease: RunLease) -> None:
        from cluster.ray.runtime import RayRuntime

        run = lease.open()
        journal = Journal(run, lease.attempt, show=lambda status: None, say=lambda message: None)

        def coordinate() -> None:
            try:
                journal.open()
                journal.log(
                    "start", f"{'Starting' if lease.attempt == 1 else 'Resuming'} {run.name} in its sweep."
                )
                runtime = RayRuntime(run.name, self._fault)
                journal.close(*Coordinator(runtime, run, lease, journal, self._signals.received).run())
            except Exception as error:
                journal.close("failed", explain(error))

        threading.Thread(target=coordinate, daemon=True).start()

    def fits(self, jobs: Sequence[Job], memory_bytes: int) -> bool:
        from cluster.ray.runtime import RayRuntime

        nodes = RayRuntime("", self._fault).nodes()
        if self.address is None:  # an embedded Ray counts more CPUs than there are
            nodes[0].total["CPU"] = os.cpu_count() or 1
        return have_room_for(jobs, nodes) and (bool(self.address) or memory_bytes <= machine.memory_bytes())


class _Submitted(Place):
    ends_with_the_command = False

    def __init__(self, api: JobsApi, address: str | None) -> None:
        self._api, self.address = api, address

    def start(self, lease: RunLease) -> None:
        self._api.submit(lease)

    def fits(self, jobs: Sequence[Job], memory_bytes: int) -> bool:
        return have_room_for(jobs, self._api.nodes())


@contextlib.contextmanager
def open_place(address: str | None, local: bool, signals: StopSignals) -> Iterator[Place]:
    if local:
        yield _ThisProcess(signals)
    elif api := jobs_api(address):
        yield _Submitted(api, address)
    else:
        with contextlib.redirect_stdout(sys.stderr), ray_session(address) as fault:
            signals.listen()  # Ray has put in a handler of its own
            yield _AttachedRay(address, fault, signals)
