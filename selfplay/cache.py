"""Arrays that are slow to build, kept in the user's cache folder. `SELFPLAY_CACHE` names another folder."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import platformdirs

from selfplay.errors import InputError

FORMAT = 1
"""Raise this when what a key stands for changes: an array's meaning, or a game's features."""

Record = TypeVar("Record", bound=NamedTuple)


class Refusal(InputError):
    """What was asked cannot be built. The cache remembers this as it would a result."""


class TensorRefusal(Refusal):
    """The cause may lie in the game's tensor, which only a network needs."""


def cache_folder() -> Path:
    return Path(os.environ.get("SELFPLAY_CACHE") or platformdirs.user_cache_dir("selfplay"))


def cached(record: type[Record], key: str, build: Callable[[], Record]) -> Record:
    """A named tuple of arrays, built once for each key, then mapped into memory so that processes share it."""
    identity = repr((FORMAT, version("open_spiel"), record._fields, key))
    entry = cache_folder() / f"{record.__name__.lower()}-{hashlib.sha256(identity.encode()).hexdigest()[:24]}"
    try:
        for kind in (Refusal, TensorRefusal):
            if (file := entry / f"{kind.__name__.lower()}.npy").exists():
                raise kind(str(_read(file)[0]))
        return record._make(_read(entry / f"{field}.npy") for field in record._fields)
    except Refusal:
        raise
    except (OSError, ValueError, EOFError):
        damaged = entry.exists()
    if damaged:
        shutil.rmtree(entry, ignore_errors=True)
    try:
        built = build()
    except Refusal as refusal:
        _write(entry, {type(refusal).__name__.lower(): np.array([str(refusal)])})
        raise
    _write(entry, built._asdict())
    return built


def _read(path: Path) -> np.ndarray:
    # Copy-on-write, not read-only: Numba would compile every kernel a second time for read-only arrays.
    return np.asarray(np.load(path, mmap_mode="c", allow_pickle=False))


def _write(entry: Path, arrays: dict[str, np.ndarray]) -> None:
    # Another process may have got there first, or the folder may be read-only. Either only costs time.
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=entry.parent) as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            for name, array in arrays.items():
                np.save(draft / f"{name}.npy", array, allow_pickle=False)
            draft.rename(entry)
