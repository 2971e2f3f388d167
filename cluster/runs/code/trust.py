"""Which stored code may run: what this user has trained, submitted or accepted on this machine, by its digest."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from cluster import wording
from selfplay.errors import InputError

ACCEPT_VARIABLE = "SELFPLAY_TRUST_CODE"
STORE_VARIABLE = "SELFPLAY_TRUST_STORE"

_granted: set[str] = set()
"""Trusted in this process, whether or not the store has it. A run's lease takes these to the nodes."""
_accepts = ContextVar("accepts", default=False)
_remembers = ContextVar("remembers", default=True)


class Untrusted(InputError):
    """A run holds code that this user has not trained, submitted or accepted."""


@dataclass(frozen=True)
class Code:
    """One thing that is trusted or not, as a whole."""

    role: str
    name: str
    texts: dict[str, str]
    """Everything that decides what runs, under headings. The role and the name are only for people."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.texts, sort_keys=True).encode()).hexdigest()

    def __str__(self) -> str:
        return f"the {self.role} {self.name!r:.200}"


def file(role: str, name: str, source: str | None) -> list[Code]:
    return [] if source is None else [Code(role, name, {"source": source})]


def engine(command: str | None) -> list[Code]:
    return [] if command is None else [Code("engine command", command, {"command": command})]


def require(code: Iterable[Code], location: str) -> None:
    """Call this before any of the code of the run at `location` runs."""
    code = list(code)
    unknown = [each for each in code if each.digest not in _granted and not _is_stored(each)]
    if unknown and not (_accepts.get() or os.environ.get(ACCEPT_VARIABLE) == "1"):
        raise Untrusted(
            f"{wording.short(location)} holds code that you have not trained, submitted or accepted: "
            f"{', '.join(map(str, unknown))}. It would run with all your rights.\n"
            f"To read it: {wording.command('code', location)}\n"
            f"To accept it: add --trust-game-code, or set {ACCEPT_VARIABLE}=1."
        )
    if _remembers.get():
        remember(unknown)
        grant(each.digest for each in code)


@contextlib.contextmanager
def accepting(accept: bool = True, remember: bool = True) -> Iterator[None]:
    """Within this, `require` accepts any code, as with --trust-game-code."""
    accepts, remembers = _accepts.set(accept), _remembers.set(remember)
    try:
        yield
    finally:
        _accepts.reset(accepts)
        _remembers.reset(remembers)


def remember(code: Iterable[Code]) -> None:
    for each in code:
        _granted.add(each.digest)
        with contextlib.suppress(OSError):  # where the home folder is read-only, the next command asks again
            _store().mkdir(mode=0o700, parents=True, exist_ok=True)
            (_store() / each.digest).write_text(f"{each}\n", "utf-8")


def grant(digests: Iterable[str]) -> None:
    """For this process only."""
    _granted.update(digests)


def granted() -> tuple[str, ...]:
    return tuple(sorted(_granted))


def _store() -> Path:
    return Path(os.environ.get(STORE_VARIABLE) or platformdirs.user_data_path("selfplay") / "trusted")


def _is_stored(code: Code) -> bool:
    return os.path.isfile(_store() / code.digest)
