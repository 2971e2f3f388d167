"""What the benchmarks of speed share: one core, CPU time, and medians of interleaved rounds."""

import os
import platform
import re
import statistics
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path


def use_one_core() -> None:
    """Call before importing NumPy, PyTorch or JAX, which size their thread pools as they load."""
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def per_cpu_second(work: Callable[[], int], seconds: float) -> float:
    """`work` does a little and returns how much. Its first call, which may compile, is not timed."""
    work()
    done, started = 0, time.process_time()
    while (spent := time.process_time() - started) < seconds:
        done += work()
    return done / spent


def spread(values: list[float], digits: int = 0) -> str:
    return f"{statistics.median(values):,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"


def machine(*packages: str) -> str:
    """The processor and the versions, to print above a table."""
    facts = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", facts.read_text() if facts.exists() else "")
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    return f"{named[1] if named else platform.machine()}; Python {platform.python_version()}, {versions}\n"
