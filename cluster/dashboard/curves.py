"""Making long series short, and many series one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Curve(NamedTuple):
    """Arrays of one length, in order of x. `low` and `high` are NaN where there is no band."""

    x: np.ndarray
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Curve":
        return Curve(*(column[rows] for column in self))

    def within(self, start: float, end: float) -> "Curve":
        """With a point beyond each side, so that the line reaches the edges."""
        first = np.searchsorted(self.x, start)
        return self.take(slice(max(first - 1, 0), np.searchsorted(self.x, end, "right") + 1))


def _bucket_starts(length: int, buckets: int) -> np.ndarray:
    return np.arange(buckets) * length // buckets


def averaged(curve: Curve, points: int) -> Curve:
    """The mean of each stretch, with its extremes as the band, so that no spike is lost."""
    if len(curve.x) <= points:
        return curve
    starts = _bucket_starts(len(curve.x), points)
    sizes = np.diff(starts, append=len(curve.x))
    return Curve(
        np.add.reduceat(curve.x, starts) / sizes,
        np.add.reduceat(curve.y, starts) / sizes,
        np.minimum.reduceat(curve.y, starts),
        np.maximum.reduceat(curve.y, starts),
    )


def extremes(curve: Curve, points: int) -> Curve:
    """Only points that were measured: the first, the last, and the lowest and highest of each stretch."""
    length = len(curve.x)
    if length <= points:
        return curve
    starts = _bucket_starts(length, points // 2 - 1)
    ends = np.append(starts[1:], length)
    order = np.lexsort((curve.y, np.repeat(starts, ends - starts)))
    return curve.take(np.unique([0, length - 1, *order[starts], *order[ends - 1]]))


def median(curves: Sequence[Curve], points: int, hold_last: Sequence[bool]) -> Curve:
    """Across runs, with their range as the band. A run past its end is left out, or holds its last value."""
    x = np.unique(np.concatenate([curve.x for curve in curves]))
    x = x[x >= max(curve.x[0] for curve in curves)]
    x = x[np.unique(np.linspace(0, len(x) - 1, points).round().astype(int))]
    values = [
        np.interp(x, curve.x, curve.y, right=None if holds else np.nan)
        for curve, holds in zip(curves, hold_last, strict=True)
    ]
    # NaN sorts last. `np.nanmedian` is slow on many small arrays.
    ranked, last = np.sort(values, axis=0), np.isfinite(values).sum(axis=0) - 1
    below, above, highest = np.take_along_axis(ranked, np.array([last // 2, (last + 1) // 2, last]), axis=0)
    return Curve(x, (below + above) / 2, ranked[0], highest)
