"""Pairing the features, or the actions, of games with those of their mirror images."""

import numpy as np


class Contradiction(Exception):
    """A game and its image differ, so the guess is no symmetry."""


class Matching:
    """Each side sums hashes of all that it has seen of an index. Indices with equal sums are each other's images."""

    def __init__(self, size: int) -> None:
        self.sums = np.zeros((2, size), np.uint64)
        """Of the games, and of their images."""
        self.order = np.arange(size)
        """The image of an array is `array[order]`. Indices that nothing has told apart yet are paired in turn."""

    def assume(self, order: np.ndarray, rng: np.random.Generator) -> None:
        """Any other order is then a contradiction."""
        labels = salts(len(order), rng)
        self.add(labels, labels[order])

    def add(self, ours: np.ndarray, images: np.ndarray) -> None:
        sums = self.sums
        sums += (ours, images)
        if not np.array_equal(sums[0, self.order], sums[1]):
            self.order[sums[1].argsort(kind="stable")] = sums[0].argsort(kind="stable")
            if not np.array_equal(sums[0, self.order], sums[1]):
                raise Contradiction

    def count_kinds(self) -> int:
        return len(np.unique(self.sums[0]))

    def open_indices(self) -> np.ndarray:
        """bool [2, size]: on each side, those that have more than one possible partner."""
        _, kinds, counts = np.unique(self.sums[0], return_inverse=True, return_counts=True)
        is_open = counts[kinds] > 1
        return np.array([is_open, is_open[self.order]])


def salts(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)


def bits(numbers: np.ndarray) -> np.ndarray:
    """Of float32, equal for equal numbers: adding 0 takes the sign from -0."""
    return (numbers + np.float32(0)).view(np.uint32)
