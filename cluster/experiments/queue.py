"""Running a sweep: what is left to do is read from storage, so running it again goes on where it was."""

import contextlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass

from cluster import machine, operations
from cluster.errors import RunFailed
from cluster.experiments.places import Place
from cluster.experiments.sweep import Combination
from cluster.jobs.changes import differences, refuse_others
from cluster.jobs.job import Job
from cluster.jobs.loading import LoadedJob
from cluster.runs.control import RunLease
from cluster.runs.reader import RECORD_FILE, Run
from cluster.storage import Folder
from cluster.wording import figure
from selfplay.errors import InputError

# Other changes would make it another experiment under the same name.
_MAY_CHANGE = ("stop", "workers", "learner", "inference", "checkpoints", "recovery")
_POLL_SECONDS = 0.5


@dataclass
class Entry:
    combination: Combination
    job: Job
    folder: Folder
    memory_bytes: int
    state: str = "queued"
    reason: str | None = None

    def row(self) -> dict[str, str | None]:
        return {
            "name": self.job.name,
            "run": self.folder.location,
            "state": self.state,
            "reason": self.reason,
        }


def checked_entries(combinations: list[Combination], address: str | None, local: bool) -> list[Entry]:
    """Raises for the first that cannot run, before anything is written."""
    runs_on, entries, checked = operations.choose_place(address, local), [], set()
    for combination in combinations:
        loaded = combination.load()
        job, folder = loaded.job, Folder.open(loaded.job.storage) / loaded.job.name
        entries.append(entry := Entry(combination, job, folder, machine.needed_bytes(loaded)))
        try:
            if (alike := job.model_dump_json(exclude={"name", "seed"})) not in checked:
                checked.add(alike)
                if not local:
                    operations.check_place(job, address)
                operations.check(loaded, runs_on)
            if folder.exists(RECORD_FILE):
                entry.job, entry.state = _what_is_left(loaded, Run(folder))
        except InputError as error:
            raise InputError(f"{job.name}: {error}") from None
    return entries


def _what_is_left(loaded: LoadedJob, run: Run) -> tuple[Job, str]:
    if not (run.record.sweep and loaded.sweep and run.record.sweep.name == loaded.sweep.name):
        raise InputError("a run of this name exists, and is not this sweep's. Give the sweep another name.")
    old, status = Job.model_validate(run.job()), run.status()
    job = operations.in_the_runs_terms(loaded, run, old)
    try:
        refuse_others(differences(old, job), _MAY_CHANGE, "in a sweep that has begun")
    except InputError as error:
        raise InputError(f"{error} For a new experiment, give the sweep another name.") from None
    is_done = status.state == "finished" and (job.stop == old.stop or job.stop.met(status))
    return job, "finished" if is_done else "running" if status.state == "running" else "queued"


def run_queue(
    entries: list[Entry],
    place: Place,
    most: int | None,
    say: Callable[[str], None],
    stopping: Callable[[], bool],
) -> None:
    """Returns when none is queued or running. Once `stopping`, no more are started."""
    while True:
        running = [entry for entry in entries if entry.state == "running" and _follow(entry, say)]
        waiting = None if stopping() else next((entry for entry in entries if entry.state == "queued"), None)
        if waiting and len(running) < (most or len(entries)) and _has_room(place, waiting, running, most):
            _start(waiting, place, say)
        elif not running or (stopping() and not place.ends_with_the_command):
            return
        else:
            time.sleep(_POLL_SECONDS)


def _has_room(place: Place, entry: Entry, running: list[Entry], most: int | None) -> bool:
    """One that waits for its actors would train with fewer of them, so none starts behind it."""
    statuses = (Run(each.folder).status() for each in running)
    if not all(status.all_started and not status.waiting for status in statuses):
        return False
    together = [*running, entry]
    needed = sum(each.memory_bytes for each in together)
    return not running or bool(most) or place.fits([each.job for each in together], needed)


def _start(entry: Entry, place: Place, say: Callable[[str], None]) -> None:
    say(f"{entry.job.name}: starting.")
    entry.state = "running"
    try:
        place.start(_claim(entry, place))
    except (InputError, RunFailed, OSError) as error:
        entry.state, entry.reason = "failed", str(error)
        say(f"{entry.job.name}: failed. {error}")


def _claim(entry: Entry, place: Place) -> RunLease:
    if not entry.folder.exists(RECORD_FILE):
        return operations.create(entry.combination.load(), place.runs_on)
    run = Run(entry.folder)
    changes = differences(Job.model_validate(run.job()), entry.job)
    settings = [f"{change.key}={json.dumps(change.new)}" for change in changes]
    return operations.reopen(run, settings, place.address, place.runs_on == "local")


def _follow(entry: Entry, say: Callable[[str], None]) -> bool:
    """Whether it is still running."""
    entry.state, entry.reason, result = "failed", "It was moved or deleted.", ""
    with contextlib.suppress(FileNotFoundError):
        status = Run(entry.folder).status()
        entry.state, entry.reason = status.state, status.reason
        result = f" {figure(status.result)} at step {status.step:,}." if status.result else ""
    if entry.state != "running":
        say(f"{entry.job.name}: {entry.state}. {entry.reason}{result}")
    return entry.state == "running"
