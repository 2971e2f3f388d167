"""Starting, resuming, changing and stopping runs. Each checks everything before it changes anything."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version

import psutil

from cluster import wording
from cluster.errors import RunFailed
from cluster.jobs.changes import LIVE_KEYS, RESUME_KEYS, Change, differences, refuse_others, with_settings
from cluster.jobs.job import Job
from cluster.jobs.loading import LoadedJob, load_job
from cluster.runs import control
from cluster.runs.control import RunLease
from cluster.runs.reader import RECORD_FILE, Run, RunRecord, open_run
from cluster.runs.status import Process, Status
from cluster.service import driver
from cluster.service.connection import check_reachable
from cluster.service.placement import Node, refuse_what_cannot_fit
from cluster.service.submission import jobs_api
from cluster.storage import Folder, StorageError
from learner.algorithms import build_algorithm
from selfplay.errors import InputError

_RECORDED_PACKAGES = ("selfplay", "ray", "torch", "numpy", "numba", "open-spiel", "gymnasium")


def check_place(job: Job, address: str | None) -> None:
    """Refuse, without starting Ray, an address that is dead or a job that this machine cannot hold."""
    if address is None:
        import torch

        machine = {"CPU": float(os.cpu_count() or 1), "GPU": torch.cuda.device_count()}
        machine["memory"] = psutil.virtual_memory().total
        refuse_what_cannot_fit(job, [Node("this machine", machine, machine)])
    elif address != "auto":
        check_reachable(address)


def create(loaded: LoadedJob) -> RunLease:
    loaded.check_rules(games=10)
    loaded.check_evaluation()
    job, storage = loaded.job, Folder.open(loaded.job.storage)
    name, copies = job.name, 1
    while not loaded.named and name in _names_in(storage):
        copies += 1
        name = f"{job.name}-{copies}"
    versions = {package: version(package) for package in _RECORDED_PACKAGES}
    record = RunRecord(
        created=time.time(), versions=versions, headline=loaded.algorithm.headline, code=loaded.code
    )
    return control.create_run(
        storage / name, record, job.model_dump(mode="json") | {"name": name}, loaded.positions
    )


def _names_in(storage: Folder) -> list[str]:
    try:
        return storage.folders()
    except StorageError:
        return []  # creating the run says what is wrong


def _stored(run: Run, job: Job) -> LoadedJob:
    positions = None if job.evaluator.positions is None else run.folder.read(control.POSITIONS_FILE)
    algorithm = build_algorithm(job.algorithm, job.network, run.game)
    return LoadedJob(job, run.game, algorithm, run.record.code, positions)


def _check_changes(run: Run, job: Job, changes: list[Change]) -> None:
    if any(change.key in ("workers.batch", "workers.memory_mb") for change in changes):
        _stored(run, job).algorithm.worker_bytes(job.workers)
    if any(change.key in ("stop.nash_conv", "stop.mean_return") for change in changes):
        _stored(run, job).check_evaluation()


def reopen(run: Run, settings: Iterable[str], address: str | None) -> RunLease:
    """Claim an ended run for a new coordinator, which supersedes any old one that is only silent."""
    run = open_run(run.location)  # not bound to the lease that is about to end
    _refuse_live(run)
    old = Job.model_validate(run.job())
    job = with_settings(old, settings)
    changes = differences(old, job)
    refuse_others(changes, RESUME_KEYS, "when a run is resumed")
    _check_changes(run, job, changes)
    check_place(job, address)
    with control.exclusive(run.folder):
        status = _refuse_live(run)
        if status.state == "finished" and (key := job.stop.met(status)):
            raise InputError(
                f"{run.name} has finished: {job.stop.reached(key)} To go on, add --set stop.{key}=VALUE."
            )
        if changes:
            control.write_job(run.folder, run.revision() + 1, job.model_dump(mode="json"))
        lease = RunLease(run.location, run.record.created, run.attempt() + 1)
        kept = status.model_dump(include={"step", "games", "seconds", "result"})
        control.write_status(
            run.folder, lease.attempt, Status(phase="starting", coordinator=Process.current(), **kept)
        )
    return lease


@contextmanager
def resuming(run: Run, settings: Iterable[str], address: str | None) -> Iterator[RunLease]:
    """Reopens the run, and puts its job and state back if the cluster then refuses it."""
    job, status = run.job(), run.status()
    lease = reopen(run, settings, address)
    try:
        yield lease
    except InputError:
        if run.attempt() == lease.attempt and run.status().games == status.games:
            if run.job() != job:
                control.write_job(run.folder, run.revision() + 1, job)
            control.write_status(run.folder, lease.attempt, status)
        raise


def _refuse_live(run: Run) -> Status:
    status = run.status()
    if status.state == "running":
        raise InputError(f"{run.name} is still running. To end it: {wording.command('stop', run.location)}")
    return status


def apply(loaded: LoadedJob) -> tuple[Run, list[Change]]:
    if not loaded.named:
        raise InputError(
            "The job has no name, so there is no run to apply it to. Add one, or --set name=NAME."
        )
    run = open_run((Folder.open(loaded.job.storage) / loaded.job.name).location)
    if loaded.job.game == run.job()["game"] and loaded.code != run.record.code:
        raise InputError("game cannot change in a live run, and its code is not what the run started with.")
    return run, _revise(run, loaded.job)


def scale(run: Run, workers: int) -> list[Change]:
    return _revise(run, with_settings(Job.model_validate(run.job()), [f"workers.count={workers}"]))


def _revise(run: Run, job: Job) -> list[Change]:
    changes = differences(Job.model_validate(run.job()), job)
    refuse_others(changes, LIVE_KEYS, "in a live run")
    if (state := run.status().state) != "running":
        resume = wording.command("resume", run.location)
        raise InputError(
            f"{run.name} is {state}, not running. To go on with changes: {resume} --set KEY=VALUE"
        )
    _check_changes(run, job, changes)
    if changes:
        with control.exclusive(run.folder):
            control.write_job(run.folder, run.revision() + 1, job.model_dump(mode="json"))
    return changes


def conclude(lease: RunLease, status: Status) -> Run:
    """Raises if the run failed. One that was refused before it played a game gives its name back."""
    if status.state not in ("failed", "lost"):
        return open_run(lease.location)
    if not status.bad_input:
        resume = wording.command("resume", lease.location)
        raise RunFailed(f"The run failed. {status.reason}\nIts checkpoints are kept. To go on: {resume}")
    if lease.attempt == 1 and not status.games:
        folder = Folder.open(lease.location)
        folder.delete(RECORD_FILE)
        folder.delete_all()
    raise InputError(status.reason)


def train(job: str | os.PathLike[str], settings: Iterable[str] = (), address: str | None = None) -> Run:
    """Train a YAML file or a preset to its end. Each of `settings` is `dotted.key=value`.

    The coordinator gets a process of its own, so the caller's signals, environment and Ray are left alone.
    """
    loaded = load_job(job, settings)
    check_place(loaded.job, address)
    api = jobs_api(address)
    lease = create(loaded)
    if api:
        return conclude(lease, control.wait_for_end(conclude(lease, api.submit(lease))))
    with subprocess.Popen([sys.executable, *driver.arguments(lease, address)]) as process:
        try:
            process.wait()
        except KeyboardInterrupt:
            process.terminate()
            process.wait()
    status = open_run(lease.location).status()
    if status.state == "running":
        status = status.ended("failed", f"The coordinator exited with status {process.returncode}.")
        control.write_status(Folder.open(lease.location), lease.attempt, status)
    return conclude(lease, status)
