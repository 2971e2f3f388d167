"""Samples as tensors on the learner's device."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from learner.replay.observations import ObservationFormat, distinct
from selfplay.networks.modules.network import Network


class ObservationBatch(NamedTuple):
    """Where the game is a small table, samples that saw the same share a row. Elsewhere each has its own."""

    features: Tensor  # [rows, features]
    mask: Tensor  # [rows, actions]
    row: Tensor  # [samples]: the row of each

    def outputs(self, network: Network) -> dict[str, Tensor]:
        """Each head [rows, size], with illegal actions masked."""
        return network(self.features, self.mask)

    def at(self, table: Tensor, actions: Tensor) -> Tensor:
        """Each sample's entry of a [rows, actions] table."""
        return table.flatten().index_select(0, self.row * table.shape[1] + actions)

    def total(self, values: Tensor) -> Tensor:
        """The samples' values, summed for each row."""
        return values.new_zeros(len(self.mask), *values.shape[1:]).index_add_(0, self.row, values)


class Batch:
    """`batch[name]` is that column."""

    def __init__(
        self,
        samples: Mapping[str, Any],
        observations: ObservationFormat,
        device: torch.device,
        places: np.ndarray | None = None,
    ) -> None:
        self.places = places
        """Where the samples lie in their buffer, if they come from one."""
        self._unpacked: dict[str, ObservationBatch] = {}
        self._samples, self._observations, self._device = samples, observations, device

    def __getitem__(self, name: str) -> Tensor:
        return to_device(self._samples[name], self._device)

    def __len__(self) -> int:
        return len(next(iter(self._samples.values())))

    def columns(self) -> dict[str, Tensor]:
        return {name: self[name] for name in self._samples}

    def with_columns(self, columns: Mapping[str, Tensor]) -> "Batch":
        return Batch(columns, self._observations, self._device)

    def observations(self, prefix: str = "") -> ObservationBatch:
        if prefix not in self._unpacked:
            if table := self._observations.table:
                rows, index = distinct(self._samples[f"{prefix}row"], len(table.mask))
                arrays = table.features[rows], table.mask[rows], index
                features, mask, row = (to_device(array, self._device) for array in arrays)
            else:
                features, mask = self[f"{prefix}features"], self[f"{prefix}mask"]
                row = torch.arange(len(mask), device=self._device)
            self._unpacked[prefix] = ObservationBatch(features.float(), mask, row)
        return self._unpacked[prefix]

    def outputs(self, network: Network, prefix: str = "") -> dict[str, Tensor]:
        """Each head [samples, size], with illegal actions masked."""
        observations = self.observations(prefix)
        outputs = observations.outputs(network)
        if self._observations.table is None:
            return outputs
        return {name: output.index_select(0, observations.row) for name, output in outputs.items()}


def to_device(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    if isinstance(array, Tensor):
        return array
    # Arrays that came through Ray are read-only, which PyTorch warns of.
    tensor = torch.from_numpy(np.require(array, requirements="W"))
    # A copy from pinned memory is only queued, so the host draws the next batch while the GPU trains on this one.
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor
