"""A cache of a network's answers. A position comes again by another order of moves, in the next move's search,
and in other games, so this also does the work of keeping the tree from move to move."""

from typing import Any

import numpy as np

from selfplay.games.base import GameSpec
from selfplay.kernels import inlined, kernel
from selfplay.networks.runtimes.inference import Evaluate, Prediction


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
        keys, missing = np.empty(len(features), np.uint64), np.empty(len(features), np.int64)
        _hash_rows(features.view(np.uint32), self._salts, keys)
        found = Prediction(*(np.empty((len(keys), part.shape[1]), np.float32) for part in self._answers))
        if count := _look_up(self._keys, *self._answers, keys, *found, missing):
            fresh = self._evaluate(features.take(missing[:count], axis=0))
            _keep(self._keys, *self._answers, keys, *found, missing[:count], *fresh)
        return found


@inlined
def _slot(key: np.uint64, slots: int) -> np.uint64:
    return (key >> np.uint64(32)) * np.uint64(slots) >> np.uint64(32)


@inlined
def _copy_row(into: np.ndarray, place: Any, source: np.ndarray, row: Any) -> None:
    for column in range(into.shape[1]):
        into[place, column] = source[row, column]


@kernel
def _look_up(
    kept_keys: np.ndarray,
    kept_scores: np.ndarray,
    kept_values: np.ndarray,
    keys: np.ndarray,
    scores: np.ndarray,
    values: np.ndarray,
    missing: np.ndarray,
) -> int:
    """Copy the answers that are kept, list the other rows, and return their number."""
    count = 0
    for row, key in enumerate(keys):
        slot = _slot(key, len(kept_keys))
        if kept_keys[slot] == key:
            _copy_row(scores, row, kept_scores, slot)
            _copy_row(values, row, kept_values, slot)
        else:
            missing[count] = row
            count += 1
    return count


@kernel
def _keep(
    kept_keys: np.ndarray,
    kept_scores: np.ndarray,
    kept_values: np.ndarray,
    keys: np.ndarray,
    scores: np.ndarray,
    values: np.ndarray,
    missing: np.ndarray,
    new_scores: np.ndarray,
    new_values: np.ndarray,
) -> None:
    for index, row in enumerate(missing):
        slot = _slot(keys[row], len(kept_keys))
        kept_keys[slot] = keys[row]
        _copy_row(scores, row, new_scores, index)
        _copy_row(values, row, new_values, index)
        _copy_row(kept_scores, slot, new_scores, index)
        _copy_row(kept_values, slot, new_values, index)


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
