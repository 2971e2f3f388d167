"""Constants in the forms that Numba can read: it takes tuples and arrays, but no lists, ranges or sets."""

from typing import Any, NamedTuple

import numpy as np

COLLECTIONS = list | tuple | range | set | frozenset
_MOST_IN_TUPLES = 32
"""Tuples are passed by value, so large ones are slow to compile and to index."""


class Ragged(NamedTuple):
    """Rows of different lengths: row i is `items[bounds[i, 0] : bounds[i, 1]]`."""

    items: np.ndarray
    bounds: np.ndarray


def frozen(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return np.ascontiguousarray(value)
    if not isinstance(value, COLLECTIONS) or hasattr(value, "_fields"):
        return value
    rows: list[Any] = list(value)
    if (array := _numbers(rows)) is not None:
        keeps_arrays = any(isinstance(row, np.ndarray) for row in rows)
        return array if array.size > _MOST_IN_TUPLES or keeps_arrays else _tuples(array.tolist())
    if all(isinstance(row, COLLECTIONS | np.ndarray) for row in rows):
        items, ends = _numbers([item for row in rows for item in row]), np.cumsum([len(row) for row in rows])
        if items is not None:
            return Ragged(items, np.column_stack([np.append(0, ends[:-1]), ends]))
    return tuple(map(frozen, rows))


def _numbers(rows: list[Any]) -> np.ndarray | None:
    try:
        array = np.array(rows)
    except ValueError:
        return None
    return array if array.dtype.kind in "biuf" else None


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
