"""Keeping to a game's clock, by searching less."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")

_FEWEST_MOVES_TO_GO = 20
_SHARE_USED = 0.7  # the rest is for the network's lag, and for a search that runs slow
_FEWEST_SIMULATIONS = 4


@dataclass
class Clock:
    """Main time, and then periods of `period` seconds for every `stones` moves."""

    left: float = math.inf
    period: float = 0.0
    stones: int = 0
    stones_left: int = 0
    """0 during main time."""

    def set(self, seconds: float, stones: int) -> None:
        # With one move to a period, servers send the number of periods in its place.
        self.left, self.stones_left = seconds, min(stones, self.stones or stones)

    def allowance(self, moves_to_go: int) -> float:
        """Seconds for the next move."""
        if self.stones_left:
            return _SHARE_USED * self.left / self.stones_left
        in_overtime = self.period / self.stones if self.stones else 0.0
        return _SHARE_USED * (max(self.left, 0) / max(moves_to_go, _FEWEST_MOVES_TO_GO) + in_overtime)

    def spend(self, seconds: float) -> None:
        self.left -= seconds
        if self.stones_left == 1:
            self.set(self.period, self.stones)
        elif self.stones_left:
            self.stones_left -= 1
        elif self.stones and self.left <= 0:
            self.set(self.left + self.period, self.stones)
            self.spend(0.0)


class Pace:
    """Halves the simulations of a search until it fits its time, going by how long the last one took."""

    def __init__(self, simulations: int) -> None:
        self._most, self._seconds_each = simulations, 0.0

    def calibrate(self, search: Callable[[int], object]) -> None:
        simulations = min(self._most, 4 * _FEWEST_SIMULATIONS)
        for _ in range(2):  # the first search compiles kernels
            self._timed(search, simulations)

    def within(self, seconds: float, search: Callable[[int], T]) -> T:
        simulations = self._most
        while simulations * self._seconds_each > seconds and simulations >= 2 * _FEWEST_SIMULATIONS:
            simulations //= 2
        return self._timed(search, simulations)

    def _timed(self, search: Callable[[int], T], simulations: int) -> T:
        began = time.monotonic()
        found = search(simulations)
        self._seconds_each = (time.monotonic() - began) / max(simulations, 1)
        return found
