"""Ending self-play games whose result is plain, and measuring how often that verdict is wrong."""

import numpy as np

from selfplay.games.base import GameSpec

PLAYED_OUT_SHARE = 0.1
"""These games ignore the verdict. They test it, and teach the network how games end."""


def resignation_obstacle(spec: GameSpec) -> str | None:
    if spec.players == 2 and spec.zero_sum and spec.rewards_at_end and not spec.hidden:
        return None
    return "needs a zero-sum game of two players, with nothing hidden and all rewards at the end"


class Resignation:
    """For a batch of games. A verdict is 1 if the first player wins, -1 if the second does, and else 0."""

    def __init__(self, threshold: float, batch: int, rng: np.random.Generator) -> None:
        self._threshold, self._rng = threshold, rng
        self._opinion, self._verdict = np.zeros(batch), np.zeros(batch)
        self._played_out = rng.random(batch) < PLAYED_OUT_SHARE

    def verdicts(self, values: np.ndarray) -> np.ndarray:
        """For the games that end here, from the first player's search values. Two searches in a row must agree."""
        opinion = np.sign(values) * (np.abs(values) >= self._threshold)
        is_new = (opinion == self._opinion) & (self._verdict == 0)
        self._opinion, self._verdict = opinion, np.where(is_new, opinion, self._verdict)
        return np.where(self._played_out, 0, self._verdict)

    def finish(self, over: np.ndarray, returns: np.ndarray) -> list[float]:
        """Begin these games anew. Returns, for each that was played out against a verdict, 1 if that was wrong."""
        tested = over & self._played_out & (self._verdict != 0)
        errors = np.sign(returns[tested]) != self._verdict[tested]
        self._opinion[over] = self._verdict[over] = 0
        self._played_out[over] = self._rng.random(over.sum()) < PLAYED_OUT_SHARE
        return errors.astype(float).tolist()
