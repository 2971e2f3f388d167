"""Telling rows of bytes apart."""

import numpy as np

from selfplay.kernels import inlined, kernel


def as_bytes(rows: np.ndarray) -> np.ndarray:
    """uint8 [n, bytes]: a view of states, or of any contiguous rows."""
    return rows.view(np.uint8).reshape(len(rows), rows[:1].nbytes)


def hashes(rows: np.ndarray) -> np.ndarray:
    """int64 [n]."""
    keys = np.empty(len(rows), np.int64)
    _hash_rows(as_bytes(rows), keys)
    return keys


@inlined
def _hash(row: np.ndarray) -> int:
    key = np.uint64(0xCBF29CE484222325)
    for byte in row:
        key = (key ^ np.uint64(byte)) * np.uint64(0x9E3779B97F4A7C15)
        key ^= key >> np.uint64(32)
    return int(np.int64(key))


@kernel
def _hash_rows(rows: np.ndarray, keys: np.ndarray) -> None:
    for index in range(len(rows)):
        keys[index] = _hash(rows[index])
