"""How what a player saw is stored in samples, and becomes a network's input again."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from selfplay.kernels import kernel
from selfplay.networks.model import Arrays
from selfplay.networks.modules import Network

if TYPE_CHECKING:
    from selfplay.games.base import Game
    from selfplay.games.table import Table


class Seen(NamedTuple):
    """A batch's distinct observations."""

    features: Tensor  # [distinct, features]
    mask: Tensor  # [distinct, actions]
    which: Tensor  # [samples]: which of them each sample has

    def scores(self, network: Network) -> Tensor:
        """[distinct, actions]"""
        return network(self.features, self.mask)[0]

    def at(self, table: Tensor, actions: Tensor) -> Tensor:
        """Each sample's entry of a [distinct, actions] table."""
        return table.flatten().index_select(0, self.which * table.shape[1] + actions)

    def total(self, values: Tensor) -> Tensor:
        """The samples' values, summed for each distinct observation."""
        return values.new_zeros(len(self.mask), *values.shape[1:]).index_add_(0, self.which, values)


class Inputs:
    """With a table, a sample holds only a row's number, and the network runs once per distinct row of a batch."""

    def __init__(self, game: Game, table: Table | None = None) -> None:
        self.table = table
        self._symmetries = None if table else game.symmetries
        self._dtype = np.dtype(np.uint8 if game.spec.binary_features else np.float32)
        self.bytes = 4 if table else game.spec.features * self._dtype.itemsize + game.spec.actions

    def pack(self, features: np.ndarray, mask: np.ndarray, rows: np.ndarray, prefix: str = "") -> Arrays:
        if self.table:
            return {f"{prefix}row": rows.astype(np.int32)}
        return {
            f"{prefix}features": features[rows].astype(self._dtype, copy=False),
            f"{prefix}mask": mask[rows],
        }

    def unpack(self, batch: Arrays, device: torch.device, prefix: str = "") -> Seen:
        if self.table:
            rows, index = distinct(batch[f"{prefix}row"], len(self.table.mask))
            features, mask = self.table.features[rows], self.table.mask[rows]
        else:
            features, mask = batch[f"{prefix}features"], batch[f"{prefix}mask"]
            index = np.arange(len(mask))
        return Seen(to_device(features, device).float(), to_device(mask, device), to_device(index, device))

    def reflect(self, batch: Arrays, rng: np.random.Generator) -> Arrays:
        """The batch with each sample turned by one of the game's symmetries, drawn at random."""
        if self._symmetries is None:
            return batch
        features, actions = self._symmetries
        which = rng.integers(len(features), size=len(batch["features"]))
        turned = dict(batch)
        for name, column in batch.items():
            if name.endswith(("features", "mask", "policy")):
                turned[name] = np.empty_like(column)
                _permute(column, features if name.endswith("features") else actions, which, turned[name])
            elif name == "action":
                turned[name] = actions.argsort(axis=1)[which, column]
        return turned


def distinct(keys: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, without sorting, for keys below a small limit."""
    present = np.zeros(limit, np.bool_)
    present[keys] = True
    found, place = np.flatnonzero(present), np.empty(limit, np.int64)
    place[found] = np.arange(len(found))
    return found, place[keys]


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    # Arrays that came through Ray are read-only, which PyTorch warns of.
    tensor = torch.from_numpy(np.require(array, requirements="W"))
    # A copy from pinned memory is only queued, so the host draws the next batch while the GPU trains on this one.
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


@kernel
def _permute(rows: np.ndarray, orders: np.ndarray, which: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            out[row, column] = rows[row, orders[which[row], column]]
