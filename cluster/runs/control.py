"""Claiming a run, changing what it should do, and making sure that only its owner writes to it."""

from __future__ import annotations

import json
import random
import socket
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from cluster.runs.reader import RECORD_FILE, Run, RunRecord, numbered_file
from cluster.runs.status import Process, Status
from cluster.storage import Folder, StorageError
from cluster.wording import command
from selfplay.errors import InputError

POSITIONS_FILE = "positions"

_STORAGE_PATIENCE = 25.0
_VISIBLE_WITHIN = 10.0  # network file systems cache listings
_OWNER_CHECK_SECONDS = 1.0
_LOCK_STALE_SECONDS = 30


class Superseded(RuntimeError):
    """The run was resumed by another coordinator."""


@dataclass(frozen=True)
class RunLease:
    """All that a coordinator or an actor needs to find its run, and to tell that it still owns it."""

    location: str
    created: float
    attempt: int

    def open(self) -> Run:
        """Proves that this machine sees the run's storage. The run refuses writes once it is superseded."""
        deadline = time.monotonic() + _VISIBLE_WITHIN
        while isinstance(found := self._find(), str):
            if time.monotonic() > deadline:
                raise InputError(
                    f"The node {socket.gethostname()} cannot see the storage of {self.location}: {found}. "
                    "Every node needs the same storage: a folder mounted at the same path, or s3://."
                )
            time.sleep(0.5)
        folder = replace(found, patience=_STORAGE_PATIENCE)
        return Run(replace(folder, before_change=_OwnerCheck(Run(folder), self.attempt)))

    def _find(self) -> Folder | str:
        """The run's folder, or what is wrong."""
        try:
            folder = Folder.open(self.location)  # looks up a bucket's region, which can fail for a moment
        except InputError as error:
            return str(error)
        try:
            run = Run(folder)
            same = run.record.created == self.created and run.attempt() >= self.attempt
        except FileNotFoundError:
            return "the run is not there"
        except StorageError as error:
            return str(error)
        return folder if same else "it has a different copy"


@dataclass
class _OwnerCheck:
    run: Run
    attempt: int
    checked: float = -_OWNER_CHECK_SECONDS

    def __call__(self) -> None:
        now = time.time()  # not monotonic time, which stands still while a machine sleeps
        if abs(now - self.checked) < _OWNER_CHECK_SECONDS:
            return
        if self.run.attempt() != self.attempt:
            raise Superseded(f"{self.run.location} was resumed elsewhere, so this coordinator has stopped.")
        self.checked = now


@contextmanager
def exclusive(folder: Folder) -> Iterator[None]:
    """Storage has no create-if-absent, so each contender writes a file and goes on only when it is alone."""
    locks = folder / "locks"
    while True:
        mine = f"{time.time():.0f}-{uuid.uuid4().hex}"
        locks.write(mine, b"")
        try:
            times = (name.partition("-")[0] for name in locks.files() if name != mine)
            if not any(at.isdecimal() and abs(time.time() - int(at)) < _LOCK_STALE_SECONDS for at in times):
                yield
                return
        finally:
            locks.delete(mine)
        time.sleep(random.uniform(0.05, 0.3))


def create_run(
    folder: Folder, record: RunRecord, job: Mapping[str, Any], positions: bytes | None
) -> RunLease:
    try:
        _refuse_used(folder)
        with exclusive(folder):
            _refuse_used(folder)
            if positions is not None:
                folder.write(POSITIONS_FILE, positions)
            write_job(folder, 1, job)
            write_status(folder, 1, Status(phase="starting", coordinator=Process.current()))
            folder.write(RECORD_FILE, record.model_dump_json(indent=1).encode())
    except StorageError as error:
        raise InputError(f"The storage {folder.parent.location} cannot be used. {error}") from None
    return RunLease(folder.location, record.created, attempt=1)


def _refuse_used(folder: Folder) -> None:
    if folder.exists(RECORD_FILE):
        raise InputError(
            f"There is already a run named '{folder.name}'. Choose another name, or go on with it: "
            f"{command('resume', folder.location)}"
        )
    if set(folder.files()) - {POSITIONS_FILE} or set(folder.folders()) - {"locks", "jobs", "status"}:
        raise InputError(f"{folder.location} holds files that are not a run's. Choose another name.")


def write_job(folder: Folder, revision: int, job: Mapping[str, Any]) -> None:
    (folder / "jobs").write(numbered_file(revision), json.dumps(job, indent=1).encode())


def write_status(folder: Folder, attempt: int, status: Status) -> None:
    stamped = status.model_copy(update={"updated": time.time()})
    (folder / "status").write(numbered_file(attempt), stamped.model_dump_json().encode())


def request_stop(run: Run) -> None:
    (run.folder / "stops").write(numbered_file(run.attempt()), b"{}")


def wait_for_end(run: Run) -> Status:
    while (status := run.status()).state == "running":
        time.sleep(0.5)
    return status


def stop_requested(run: Run, attempt: int) -> bool:
    return (run.folder / "stops").exists(numbered_file(attempt))
