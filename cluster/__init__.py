"""Running jobs on Ray, and reading what they stored."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cluster.runs.reader import Checkpoint, Run, open_checkpoint, open_run

__all__ = ["Checkpoint", "Run", "open_checkpoint", "open_run"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `selfplay --help` is quick."""
    if name not in __all__:
        raise AttributeError(f"module 'cluster' has no attribute '{name}'")
    return getattr(importlib.import_module("cluster.runs.reader"), name)
