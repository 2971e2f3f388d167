"""Starting an embedded Ray, or attaching to a cluster. Ray reads its environment once, on import."""

from __future__ import annotations

import contextlib
import importlib.util
import logging
import os
import secrets
import socket
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from cluster.ray.deadlines import START_SECONDS, disconnect, within
from cluster.ray.settings import LOOPBACK_ONLY, ONE_THREAD
from selfplay.errors import InputError

TOKEN_ADVICE = (
    "Put the cluster's token in RAY_AUTH_TOKEN or in ~/.ray/auth_token. "
    "If it has none, set RAY_AUTH_MODE=disabled."
)

_PACKAGES = ("cluster", "evaluation", "learner", "selfplay")
_CONNECT_SECONDS = 5
_KERNEL_CACHE = {
    "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator,selfplay.kernels.cache.SharedLocator,"
    "InTreeCacheLocator,UserWideCacheLocator"
}


def project_code() -> dict[str, Any]:
    """The part of a Ray runtime environment that carries this very code to every node."""
    specs = filter(None, map(importlib.util.find_spec, _PACKAGES))
    return {"py_modules": [os.path.dirname(str(spec.origin)) for spec in specs], "excludes": ["__pycache__"]}


def check_reachable(address: str) -> None:
    """Ray's clients retry a dead address for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:
        host = port = None
    if not host or not port or parts.username:
        raise InputError("--address takes http://HOST:8265 for the Jobs API, or auto or HOST:6379 on a node.")
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise InputError(f"Cannot reach a Ray cluster at {address}: {error.strerror or error}.") from None


@contextlib.contextmanager
def ray_session(
    address: str | None, log: Callable[[str], None] = print
) -> Iterator[Callable[[], str | None]]:
    """With no address, on a Ray of its own. Yields a function that says if that Ray has died, and how."""
    os.environ.update(RAY_ENABLE_UV_RUN_RUNTIME_ENV="0", RAY_COLOR_PREFIX="0")
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # or a late call would start a Ray with none of our settings
    if address is None:
        os.environ.update(LOOPBACK_ONLY, RAY_AUTH_TOKEN=secrets.token_hex(32))
        from cluster.ray.embedded import embedded_ray

        with embedded_ray(log) as fault:
            yield fault
        return
    os.environ.update(RAY_NUM_REDIS_GET_RETRIES="2", RAY_py_gcs_connect_timeout_s=str(_CONNECT_SECONDS))
    try:
        # Ray puts the current folder first on every actor's import path, where a user's own
        # evaluation.py would shadow ours.
        with tempfile.TemporaryDirectory(prefix="selfplay-ray-") as empty, contextlib.chdir(empty):
            within(START_SECONDS, partial(_attach, address))
        yield lambda: None
    finally:
        disconnect()


def _attach(address: str) -> None:
    import ray
    from ray.exceptions import AuthenticationError

    # A submitted job has brought the code already, and Ray refuses to be given it twice.
    code = {} if "py_modules" in os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "") else project_code()
    try:
        ray.init(
            address, logging_level=logging.ERROR, runtime_env={"env_vars": ONE_THREAD | _KERNEL_CACHE, **code}
        )
    except AuthenticationError:
        raise InputError(f"The Ray cluster at {address} wants another token. {TOKEN_ADVICE}") from None
    except (ConnectionError, RuntimeError) as error:  # the second for other versions of Ray or Python
        raise InputError(f"Cannot attach to a Ray cluster at {address}: {error}") from None
