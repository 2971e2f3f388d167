"""Timing ways to run a network against each other."""

import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

T = TypeVar("T")

_FEWEST_TIMINGS = 3
_TIMING_SECONDS = 0.03


def shortest_times(works: dict[str, Callable[[], T]]) -> tuple[dict[str, float], dict[str, T]]:
    """Each work's least seconds, and its result. They take turns, so that a slow spell of the node favours none."""
    shortest, results = dict.fromkeys(works, np.inf), {}
    rounds, enough = 0, time.perf_counter() + _TIMING_SECONDS
    while rounds < _FEWEST_TIMINGS or time.perf_counter() < enough:
        for name, work in works.items():
            started = time.perf_counter()
            result = work()
            shortest[name] = min(shortest[name], time.perf_counter() - started)
            results[name] = result  # frees the last one, which is no part of the work
        rounds += 1
    return shortest, results
