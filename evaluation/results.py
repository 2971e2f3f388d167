"""What an evaluation reports."""

from dataclasses import dataclass
from typing import Any

Interval = tuple[float, float]


@dataclass(frozen=True)
class Result:
    metric: str
    """nash_conv, return, elo, stakes, stakes/random, nash_conv_lower_bound, error_rate[/SET], or score/ENGINE."""
    policy: str
    """greedy, network, or search:SIMULATIONS."""
    value: float
    exact: bool
    interval: Interval | None = None
    """95% confidence, for a figure that comes from sampled games."""

    def as_row(self) -> dict[str, Any]:
        """As a run's results table holds it."""
        low, high = self.interval or (None, None)
        figure = {"metric": self.metric, "policy": self.policy, "value": float(self.value)}
        return figure | {"exact": self.exact, "low": low, "high": high}
