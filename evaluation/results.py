"""What an evaluation reports."""

from dataclasses import dataclass
from typing import Any

Interval = tuple[float, float]


@dataclass(frozen=True)
class Result:
    metric: str
    """Such as nash_conv or elo. What follows a slash is a part of it, or an opponent."""
    policy: str
    """greedy, network, or search:SIMULATIONS."""
    value: float
    exact: bool
    interval: Interval | None = None
    """95% confidence, for a figure that comes from sampled games."""
    headline: bool = False
    direction: int | None = None
    """1 if higher is better, and -1 if lower is."""

    def as_row(self) -> dict[str, Any]:
        """As a run's results table holds it."""
        low, high = self.interval or (None, None)
        row = {name: value for name, value in vars(self).items() if name != "interval"}
        return row | {"value": float(self.value), "low": low, "high": high}

    def __str__(self) -> str:
        within = " (95% interval {:.4g} to {:.4g})".format(*self.interval) if self.interval else ""
        return f"{self.value:.4g}{within}"
