"""How hot loops are compiled."""

from typing import Any

import numpy as np
from numba import njit

# Reference counting is off, because counting the arrays of a named tuple costs more than a search step.
# So a kernel cannot allocate: its caller passes the output arrays in.
_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
}

kernel: Any = njit(cache=True, **_OPTIONS)
inlined: Any = njit(forceinline=True, cache=True, **_OPTIONS)


def random_streams(count: int, rng: np.random.Generator) -> np.ndarray:
    """States for `uniform`: passing a NumPy generator into a kernel takes microseconds."""
    return rng.integers(2**64, size=count, dtype=np.uint64)


@inlined
def uniform(streams: np.ndarray, stream: int) -> float:
    """The stream's next number in [0, 1), by SplitMix64."""
    streams[stream] += np.uint64(0x9E3779B97F4A7C15)
    bits = streams[stream]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
