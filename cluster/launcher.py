"""Taking a new or a resumed run to its end in some place, for Python callers and for the commands."""

import contextlib
import os
from collections.abc import Callable, Iterator
from types import SimpleNamespace

from cluster import operations
from cluster.jobs.document import JobSource, Overrides
from cluster.jobs.loading import load_job
from cluster.places import Place, place_at
from cluster.runs import control
from cluster.runs.control import RunLease
from cluster.runs.reader import Row, Run, open_run
from cluster.training.terminal import StopSignals
from selfplay.errors import InputError

OnResult = Callable[[SimpleNamespace], object]


def train(
    job: JobSource,
    settings: Overrides = (),
    address: str | None = None,
    local: bool = False,
    *,
    on_result: OnResult | None = None,
) -> Run:
    """Train a job to its end: on an embedded Ray, on the cluster at `address`, or with `local` in this thread.

    `on_result` is called in this thread with each new row of `results`, whose columns are attributes. A true answer
    stops the run. So do an exception from it, Ctrl-C and SIGTERM, which are raised after the last checkpoint.
    """
    place = place_at(address, local, StopSignals())
    return _launch(starting(job, settings, place), place, on_result)


def resume(
    run: Run | str | os.PathLike[str],
    settings: Overrides = (),
    address: str | None = None,
    local: bool = False,
    *,
    on_result: OnResult | None = None,
) -> Run:
    """Go on with a run that has ended, as `train` does with a new one."""
    place = place_at(address, local, StopSignals())
    return _launch(resuming(run.location if isinstance(run, Run) else run, settings, place), place, on_result)


@contextlib.contextmanager
def starting(job: JobSource, settings: Overrides, place: Place) -> Iterator[RunLease]:
    with place.reporting_errors():
        loaded = load_job(job, settings, place.runs_on)
        if place.runs_on != "local":
            operations.check_place(loaded.job, place.address)
        yield operations.create(loaded, place.runs_on)


@contextlib.contextmanager
def resuming(location: str | os.PathLike[str], settings: Overrides, place: Place) -> Iterator[RunLease]:
    local = place.runs_on == "local"
    with (
        place.reporting_errors(),
        operations.resuming(open_run(location), settings, place.address, local) as lease,
    ):
        yield lease


def train_to_the_end(lease: RunLease, place: Place, watch: Callable[[], None] = lambda: None) -> Run:
    """Raises if the run fails. A signal only stops it."""
    try:
        with place.signals:
            status = place.train(lease, watch)
    except InputError:  # from a user's file, so they will mend it and try the same name again
        operations.check_lease(lease)
        operations.give_name_back(lease, open_run(lease.location).status())
        raise
    return operations.conclude(lease, status)


def _launch(
    claim: contextlib.AbstractContextManager[RunLease], place: Place, on_result: OnResult | None
) -> Run:
    if not (on_result is None or callable(on_result)):
        raise InputError(f"on_result must be a function of one result, not {on_result!r:.80}.")
    try:
        with claim as lease:
            watcher = _Watcher(lease.open(), place.signals, on_result)
            try:
                run = train_to_the_end(lease, place, watcher.watch)
            except KeyboardInterrupt:  # the second, which does not wait
                watcher.watch()
                raise
        watcher.give_new_results()
    finally:
        place.signals.raise_received()
    if watcher.error:
        raise watcher.error
    return run


class _Watcher:
    """Reads results from storage and asks for a stop there, so it works wherever the run trains."""

    def __init__(self, run: Run, signals: StopSignals, on_result: OnResult | None) -> None:
        self._run, self._signals, self._on_result = run, signals, on_result
        self._segments: list[str] = []
        self._seen: set[tuple[object, ...]] = set()
        self._wants_stop = self._has_asked = False
        self.error: BaseException | None = None
        if on_result:
            self._new_rows()  # those of a resumed run

    def watch(self) -> None:
        self.give_new_results()
        if (self._wants_stop or self._signals.received()) and not self._has_asked:
            with _troubles_left_to_the_coordinator():
                control.request_stop(self._run)
                self._has_asked = True

    def give_new_results(self) -> None:
        if not self._on_result or self.error:
            return
        try:
            for row in self._new_rows():
                self._wants_stop |= bool(self._on_result(SimpleNamespace(**row)))
        except BaseException as error:
            self.error, self._wants_stop = error, True

    def _new_rows(self) -> list[Row]:
        rows = {}
        with _troubles_left_to_the_coordinator():
            if (segments := self._run.table("results").segments()) != self._segments:
                # Later games revise a rating, so a row is not known by its value.
                stored = self._run.results().to_pylist()
                rows = {(row["step"], row["seconds"], row["metric"], row["policy"]): row for row in stored}
                self._segments = segments
        new = [row for key, row in rows.items() if key not in self._seen]
        self._seen.update(rows)
        return new


def _troubles_left_to_the_coordinator() -> contextlib.suppress:
    """It meets the same storage, and ends the run if they last."""
    return contextlib.suppress(OSError, control.Superseded)
