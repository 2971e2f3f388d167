"""Handing a run to a cluster through the Ray Jobs API."""

import contextlib
import logging
import os
import shlex
import sys
import time
import uuid
from unittest.mock import patch

from cluster.errors import RunFailed
from cluster.ray import driver
from cluster.ray.connection import TOKEN_ADVICE, check_reachable, project_code
from cluster.ray.nodes import node_of
from cluster.runs.control import RunLease, write_status
from cluster.runs.reader import Run
from cluster.runs.status import Status
from cluster.training.coordination.placement import Node
from selfplay.errors import InputError

_WATCH_SECONDS = 25.0
_START_SECONDS = 300.0  # before a job that never started shows as lost
_STOP_SECONDS = 120  # for a last checkpoint after `ray job stop`


class JobsApi:
    def __init__(self, address: str) -> None:
        """Refuses an address that does not answer, or that does not take our token."""
        address = address if "://" in address else f"http://{address}"
        check_reachable(address)
        from ray.exceptions import AuthenticationError

        from cluster.ray.jobs_client import PatientClient

        logging.getLogger("ray").setLevel(logging.ERROR)
        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.ERROR)
        try:
            with patch.dict(os.environ):  # the caller's later `--address auto` needs them back
                for overriding in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
                    os.environ.pop(overriding, None)
                self._client = PatientClient(address)
        except AuthenticationError:
            raise InputError(f"{address} refused us: the token is missing or wrong. {TOKEN_ADVICE}") from None
        except (OSError, RuntimeError, ValueError, KeyError):
            raise InputError(f"{address} does not answer as Ray's Jobs API, usually on port 8265.") from None

    def nodes(self) -> list[Node]:
        """With what they have, and not what is free."""
        try:
            alive = self._client.live_nodes()
        except (OSError, RuntimeError) as error:
            raise RunFailed(f"The cluster did not list its nodes: {error}") from None
        return [node_of(node["node_id"], node["resources_total"], node["labels"]) for node in alive]

    def submit(self, lease: RunLease) -> Status:
        """Returns once the actors have proved that they see the storage, or after a short wait."""
        run, job_id = lease.open(), f"selfplay-{uuid.uuid4().hex[:12]}"
        submitted = {"phase": "submitted", "coordinator": None, "lost_after": _START_SECONDS}
        write_status(run.folder, lease.attempt, run.status().model_copy(update=submitted))
        try:
            self._client.submit_once(
                job_id,
                entrypoint=_entrypoint(lease),
                runtime_env=project_code() | {"env_vars": {"RAY_JOB_STOP_WAIT_TIME_S": str(_STOP_SECONDS)}},
                metadata={"run": run.name},
            )
        except (OSError, RuntimeError) as error:
            return _fail(run, lease, f"The cluster did not take the job: {error}", bad_input=False)
        deadline = time.monotonic() + _WATCH_SECONDS
        while True:
            ending, status = self._ending(job_id), run.status()
            if ending and status.state in ("running", "lost"):
                return _fail(run, lease, *ending)
            if status.state != "running" or status.all_started or time.monotonic() > deadline:
                return status
            time.sleep(0.3)

    def _ending(self, job_id: str) -> tuple[str, bool] | None:
        """If the job is known to have ended: its last words, and whether its input was at fault."""
        with contextlib.suppress(OSError, RuntimeError):  # the job does not need the Jobs API to go on
            if (info := self._client.get_job_info(job_id)).status.is_terminal():
                lines = self._client.get_job_logs(job_id).strip().splitlines() or [info.message or ""]
                bad_input = info.driver_exit_code == 2
                return "\n".join(lines[-1 if bad_input else -10 :]), bad_input
        return None


def _fail(run: Run, lease: RunLease, reason: str, bad_input: bool) -> Status:
    status = run.status().ended("failed", reason).model_copy(update={"bad_input": bad_input})
    write_status(run.folder, lease.attempt, status)
    return status


def _entrypoint(lease: RunLease) -> str:
    """Ray gives this to a shell on the head, whose PATH need not lead to the Python that Ray runs in."""
    has_ray = shlex.quote("import importlib.util as u, sys; sys.exit(not u.find_spec('ray'))")
    ours = [sys.executable] * (sys.prefix != sys.base_prefix)  # a virtual environment that the head may share
    advice = "No Python on the head's PATH has Ray. Set SELFPLAY_PYTHON there to one, before `ray start`."
    return (
        f'for python in "$SELFPLAY_PYTHON" {shlex.join([*ours, "python", "python3"])}; do '
        f'"$python" -c {has_ray} 2>/dev/null && exec "$python" {shlex.join(driver.arguments(lease, "auto"))}; '
        f"done; echo {shlex.quote(advice)}; exit 2"
    )
