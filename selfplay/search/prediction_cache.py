"""A cache of a network's answers. A position comes again by another order of moves, in the next move's search,
and in other games, so this also does the work of keeping the tree from move to move."""

import numpy as np

from selfplay.games.base import GameSpec
from selfplay.kernels import kernel
from selfplay.networks.inference import Evaluate, Prediction


class PredictionCache:
    """A slot per hash, overwritten on a clash. The key is 64 bits of every feature."""

    def __init__(self, evaluate: Evaluate, spec: GameSpec, slots: int) -> None:
        self._evaluate = evaluate
        self._keys = np.zeros(slots, np.uint64)
        self._answers = Prediction(
            *(np.empty((slots, width), np.float32) for width in (spec.actions, spec.players))
        )
        self._salts = np.random.default_rng(0).integers(2**64, size=spec.features, dtype=np.uint64)

    def clear(self) -> None:
        """For when the weights change."""
        self._keys[:] = 0

    def __call__(self, features: np.ndarray) -> Prediction:
        keys = np.empty(len(features), np.uint64)
        _hash_rows(features.view(np.uint32), self._salts, keys)
        slots = (keys >> 1) % len(self._keys)
        found = Prediction(*(part.take(slots, axis=0) for part in self._answers))
        if len(new := np.flatnonzero(self._keys[slots] != keys)):
            self._keys[slots[new]] = keys[new]
            for stored, wanted, fresh in zip(
                self._answers, found, self._evaluate(features[new]), strict=True
            ):
                stored[slots[new]] = wanted[new] = fresh
        return found


@kernel
def _hash_rows(rows: np.ndarray, salts: np.ndarray, keys: np.ndarray) -> None:
    """Odd keys, so that none matches an empty slot."""
    for row in range(len(rows)):
        key = np.uint64(0)
        for column in range(rows.shape[1]):
            bits = (rows[row, column] ^ salts[column]) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0x94D049BB133111EB)
            key += bits ^ (bits >> np.uint64(29))
        keys[row] = key | np.uint64(1)
