"""What a check found. One that fails stops no other."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from selfplay.errors import InputError


class Finding(NamedTuple):
    name: str
    state: Literal["passed", "failed", "skipped"]
    detail: str


class Failed(Exception):
    """The message is the whole explanation."""


class Skipped(Exception):
    """The check does not apply to this machine."""


def examine(name: str, check: Callable[[], str]) -> Finding:
    """`check` returns what it saw, or raises."""
    try:
        return Finding(name, "passed", check())
    except Skipped as reason:
        return Finding(name, "skipped", str(reason))
    except (Failed, InputError, OSError) as error:
        return Finding(name, "failed", str(error))
    except Exception as error:
        return Finding(name, "failed", f"{type(error).__name__}: {error}".strip())
