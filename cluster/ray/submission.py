"""Handing a run to a cluster through the Ray Jobs API."""

import logging
import os
import shlex
import sys
import time
import uuid
from concurrent.futures import Future
from threading import Thread

from cluster.ray import driver
from cluster.ray.connection import TOKEN_ADVICE, check_reachable, project_code
from cluster.runs.control import RunLease, write_status
from cluster.runs.reader import Run
from cluster.runs.status import Status
from cluster.training.coordination.placement import Node
from selfplay.errors import InputError

_ANSWER_SECONDS = 15
_WATCH_SECONDS = 25.0
_START_SECONDS = 300.0  # before a job that never started shows as lost
_STOP_SECONDS = 120  # for a last checkpoint after `ray job stop`


class JobsApi:
    def __init__(self, address: str) -> None:
        """Refuses an address that does not answer, or that does not take our token."""
        address = address if "://" in address else f"http://{address}"
        check_reachable(address)
        self._address = address
        for overriding in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
            os.environ.pop(overriding, None)
        from ray.exceptions import AuthenticationError
        from ray.job_submission import JobSubmissionClient

        logging.getLogger("ray").setLevel(logging.ERROR)
        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.ERROR)
        connected: Future[JobSubmissionClient] = Future()

        def connect() -> None:
            try:
                connected.set_result(JobSubmissionClient(address))
            except Exception as error:
                connected.set_exception(error)

        Thread(target=connect, daemon=True).start()  # the client has no time limit of its own
        try:
            self._client = connected.result(_ANSWER_SECONDS)
        except AuthenticationError:
            raise InputError(f"{address} refused us: the token is missing or wrong. {TOKEN_ADVICE}") from None
        except (OSError, RuntimeError, ValueError, KeyError):
            raise InputError(f"{address} does not answer as Ray's Jobs API, usually on port 8265.") from None

    def nodes(self) -> list[Node]:
        """With what they have, and not what is free."""
        from ray.util.state import list_nodes

        alive = list_nodes(self._address, [("state", "=", "ALIVE")], limit=10_000)
        return [Node.of_ray(node.node_id, node.resources_total, node.labels) for node in alive]

    def submit(self, lease: RunLease) -> Status:
        """Returns once the actors have proved that they see the storage, or after a short wait."""
        run = lease.open()
        submitted = {"phase": "submitted", "coordinator": None, "lost_after": _START_SECONDS}
        write_status(run.folder, lease.attempt, run.status().model_copy(update=submitted))
        try:
            job_id = self._client.submit_job(
                entrypoint=_entrypoint(lease),
                submission_id=f"selfplay-{uuid.uuid4().hex[:12]}",
                runtime_env=project_code() | {"env_vars": {"RAY_JOB_STOP_WAIT_TIME_S": str(_STOP_SECONDS)}},
                metadata={"run": run.name},
            )
        except (OSError, RuntimeError) as error:
            return _fail(run, lease, f"The cluster did not take the job: {error}", bad_input=False)
        deadline = time.monotonic() + _WATCH_SECONDS
        while True:
            info, status = self._client.get_job_info(job_id), run.status()
            if info.status.is_terminal() and status.state in ("running", "lost"):
                lines = self._client.get_job_logs(job_id).strip().splitlines() or [info.message or ""]
                bad_input = info.driver_exit_code == 2
                return _fail(run, lease, "\n".join(lines[-1 if bad_input else -10 :]), bad_input)
            if status.state != "running" or status.all_started or time.monotonic() > deadline:
                return status
            time.sleep(0.3)


def jobs_api(address: str | None) -> JobsApi | None:
    """Other addresses are attached to directly."""
    return JobsApi(address) if address and "://" in address else None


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
