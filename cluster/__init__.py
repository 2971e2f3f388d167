"""Running jobs on Ray, and reading what they stored."""

import importlib
from typing import TYPE_CHECKING, Any

from cluster import clashes  # noqa: F401 (first, since a user's file may hide `selfplay`)
from selfplay.errors import InputError

if TYPE_CHECKING:
    from cluster.launcher import train
    from cluster.runs.reader import Checkpoint, Run, open_checkpoint, open_run

__all__ = ["Checkpoint", "InputError", "Run", "open_checkpoint", "open_run", "train"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `selfplay --help` is quick and reading a run needs no PyTorch."""
    if name not in __all__:
        raise AttributeError(f"module 'cluster' has no attribute '{name}'")
    return getattr(
        importlib.import_module("cluster.launcher" if name == "train" else "cluster.runs.reader"), name
    )
