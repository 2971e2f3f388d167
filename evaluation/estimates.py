"""Means of sampled games, with their uncertainty."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from evaluation.results import Interval

Z_95 = 1.959964


class Estimate(NamedTuple):
    value: float
    error: float
    """One standard error."""

    @property
    def interval(self) -> Interval:
        """95% confidence."""
        return (self.value - Z_95 * self.error, self.value + Z_95 * self.error)

    def interval_within(self, least: float, most: float) -> Interval:
        """Cut to what is possible. Some games overstep their own stated bounds, so the value stays inside."""
        low, high = self.interval
        return (max(low, min(least, self.value)), min(high, max(most, self.value)))

    @classmethod
    def of_mean(cls, samples: np.ndarray) -> Estimate:
        spread = samples.std(ddof=1) if len(samples) > 1 else 0.0
        return cls(float(samples.mean()), float(spread / math.sqrt(len(samples))))

    @classmethod
    def of_interval(cls, value: float, interval: Interval) -> Estimate:
        return cls(value, (interval[1] - interval[0]) / (2 * Z_95))

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.value:.4g} (95% interval {low:.4g} to {high:.4g})"
