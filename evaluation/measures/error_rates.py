"""Error rates on solved positions."""

import statistics

from evaluation.measures.base import Checkpoint, Measure
from evaluation.results import Result
from evaluation.sampled.positions import SolvedPositions


class ErrorRates(Measure):
    direction = -1

    def __init__(self, positions: SolvedPositions, name: str = "error_rate") -> None:
        self.name, self._positions = name, positions

    def measure(self, checkpoint: Checkpoint) -> list[Result]:
        """The mean of the sets, then each set."""
        rates = {
            f"{self.name}/{name}": rate
            for name, rate in self._positions.error_rates(checkpoint.policy).items()
        }
        rates = {self.name: statistics.fmean(rates.values())} | rates
        return [Result(metric, checkpoint.label, rate, False) for metric, rate in rates.items()]
