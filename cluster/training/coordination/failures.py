"""How an actor fails, and when replacing it again is pointless."""

from collections import Counter
from typing import Literal

Kind = Literal["died", "raised", "timed out"]

_REMEMBERED_SECONDS = 600
_MOST_ERRORS = 3
_MOST_TIMEOUTS_IN_A_ROW = 3
_LARGEST_TIMEOUT_FACTOR = 8


class ActorFailure(Exception):
    """Its process or node went away, its own code raised an error, or it took too long."""

    def __init__(self, cause: str, kind: Kind = "died") -> None:
        super().__init__(cause)
        self.kind = kind


class FailureHistory:
    """Of one slot, across the actors that have filled it."""

    def __init__(self) -> None:
        self.timeout_factor = 1
        """Doubles with each timeout, in case the work is just slow."""
        self._failures: list[tuple[float, Kind]] = []
        self._last_success = -float("inf")

    def __len__(self) -> int:
        return len(self._failures)

    def succeeded(self, now: float) -> None:
        """The actor did what it is there for: played, saved or evaluated."""
        self._last_success = now

    def add(self, kind: Kind, now: float) -> None:
        # Failures in a row count however far apart they are, or a slow crash loop would never end.
        since = min(now - _REMEMBERED_SECONDS, self._last_success)
        self._failures = [each for each in self._failures if each[0] > since] + [(now, kind)]
        if kind == "timed out":
            self.timeout_factor = min(2 * self.timeout_factor, _LARGEST_TIMEOUT_FACTOR)

    def is_hopeless(self, most_deaths: int) -> bool:
        in_a_row = Counter(kind for at, kind in self._failures if at > self._last_success)
        return (
            len(self._failures) >= most_deaths
            or sum(kind == "raised" for _, kind in self._failures) >= _MOST_ERRORS
            or in_a_row["timed out"] >= _MOST_TIMEOUTS_IN_A_ROW
        )
