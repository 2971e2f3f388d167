"""A Ray of the command's own: on loopback, reporting to nobody, and leaving nothing behind."""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import site
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import psutil
import ray
from ray._private.node import Node
from ray._private.parameter import RayParams

from cluster.errors import RunFailed
from cluster.ray import janitor
from cluster.ray.deadlines import START_SECONDS, Unanswered, disconnect, within
from cluster.ray.settings import BOOTSTRAP_FILE, LEAN_PROCESSES, ONE_THREAD
from cluster.training.terminal import STOP_SIGNALS

STARTS_TRIED = 3
_ACTOR_BYTES = 2**29
# A Unix socket's path holds 103 bytes on macOS, of which the folder's name and the socket's take 25.
_LONGEST_PARENT_BYTES = 78
_VITAL_PROCESSES = ("raylet", "gcs_server")


class _Head(Node):
    def start_api_server(self, **_: object) -> None:
        """With the dashboard off, that process only gathers usage statistics, and a start waits for it."""


@contextlib.contextmanager
def embedded_ray(log: Callable[[str], None]) -> Iterator[Callable[[], str | None]]:
    """Yields a function that says which of Ray's own processes has died, if one has."""
    logging.getLogger("ray").setLevel(logging.ERROR)
    for tries_left in reversed(range(STARTS_TRIED)):
        with _private_folder() as folder:
            try:
                head = _start(folder)
            except Exception as error:  # on a busy machine, Ray's processes time out on each other
                disconnect()
                if isinstance(error, Unanswered):  # that start still holds Ray's lock
                    raise
                if not tries_left:
                    raise RunFailed(
                        f"Ray did not start in {STARTS_TRIED} tries. {error}{_last_words(folder, 'raylet')}"
                    ) from None
                log("Ray did not start, and is started again.")
                continue
            try:
                yield partial(_fault, head, folder)
            finally:
                disconnect()
            return


@contextlib.contextmanager
def _private_folder() -> Iterator[Path]:
    """On the way out, the processes that use it are ended and it is deleted."""
    parent = os.path.abspath(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir())
    fits = len(os.fsencode(parent)) <= _LONGEST_PARENT_BYTES
    folder = tempfile.mkdtemp(prefix="selfplay-", dir=parent if fits and os.path.isdir(parent) else "/tmp")
    # In a session of its own, so that what kills this process's group spares it.
    with subprocess.Popen(
        [sys.executable, "-P", janitor.__file__, folder], stdin=subprocess.PIPE, start_new_session=True
    ):
        yield Path(folder)


def _start(folder: Path) -> Node:
    (folder / BOOTSTRAP_FILE).write_text("{}")
    settings = RayParams(
        # Ray's CPUs are bookkeeping. This lets a run scale past the cores, but not far past the memory.
        num_cpus=max(3 * (os.cpu_count() or 1), psutil.virtual_memory().total // _ACTOR_BYTES),
        temp_dir=str(folder),
        raylet_socket_name=str(folder / "raylet"),
        plasma_store_socket_name=str(folder / "plasma"),
        include_dashboard=False,
        no_monitor=True,  # the autoscaler
        # Not through a runtime environment, for which each actor would import Ray twice.
        env_vars=ONE_THREAD | {"HOME": str(Path.home()), "TMPDIR": str(folder)},
        _system_config=dict(LEAN_PROCESSES),
    )
    inherited = {
        "HOME": str(folder),
        "PYTHONUSERBASE": site.getuserbase(),  # where `pip install --user` puts Ray
        "SPT_NOENV": "1",  # or a process's title overwrites the environment that the janitor reads
        janitor.MARKER: str(folder),
    }
    # With Ray's reaper, its processes would die with the thread that starts them. The janitor ends them instead.
    start_head = partial(
        _Head, settings, head=True, shutdown_at_exit=False, spawn_reaper=False, ray_init_cluster=True
    )
    # Ray puts the current folder first on every actor's import path, where a user's own evaluation.py
    # would shadow ours.
    with contextlib.chdir(folder):
        with _environment(inherited), _signals_blocked():
            head = within(START_SECONDS, start_head)
        within(
            START_SECONDS, partial(ray.init, head.address, logging_level=logging.ERROR, _temp_dir=str(folder))
        )
    return head


@contextlib.contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)


@contextlib.contextmanager
def _signals_blocked() -> Iterator[None]:
    """Ray's processes inherit this, and so outlive a signal to the group until the last checkpoint is written."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _fault(head: Node, folder: Path) -> str | None:
    for name, process in head.dead_processes():
        if name in _VITAL_PROCESSES:
            code = process.returncode
            if code == -signal.SIGKILL:
                return f"Ray's {name} was killed: by someone, or by the system for lack of memory."
            how = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
            return f"Ray's {name} {how}.{_last_words(folder, name)}"
    return None


def _last_words(folder: Path, name: str) -> str:
    """Its warnings and errors go into the message, because its logs are deleted with the folder."""
    lines = [
        line
        for log in sorted(folder.glob(f"session_latest/logs/{name}.*"))
        for line in log.read_text(errors="replace").splitlines()
        if line.startswith("[") and line.split()[2:3] in (["W"], ["E"], ["C"])
    ]
    return "".join(f"\n{line[:400]}" for line in lines[-3:])
