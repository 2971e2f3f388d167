"""A copy of a replay buffer on the learner's device, so that an update sends it nothing but places."""

import numpy as np
import torch
from torch import Tensor

from learner.replay.batch import to_device
from learner.replay.buffers import Buffer


class DeviceReplay:
    """The buffer itself stays the one that is added to and saved. Its samples must not be changed in place."""

    def __init__(
        self, buffer: Buffer, symmetries: tuple[np.ndarray, np.ndarray] | None, device: torch.device
    ) -> None:
        self._buffer, self._device, self._copied = buffer, device, 0
        self._columns = {
            name: torch.empty_like(torch.from_numpy(column), device=device)
            for name, column in buffer.arrays.items()
        }
        self._orders: dict[str, Tensor] = {}
        if symmetries is not None:
            features, actions = symmetries
            orders = {"per_feature": features, "per_action": actions, "action": actions.argsort(axis=1)}
            self._orders = {kind: torch.tensor(order, device=device).long() for kind, order in orders.items()}

    def take(self, places: np.ndarray, augment: bool, rng: np.random.Generator) -> dict[str, Tensor]:
        """What `Buffer.take` and `ObservationFormat.augment` would give."""
        self._copy_new_samples()
        chosen = to_device(places, self._device)
        samples = {name: column.index_select(0, chosen) for name, column in self._columns.items()}
        if not (augment and self._orders):
            return samples
        which = to_device(rng.integers(len(self._orders["action"]), size=len(places)), self._device)
        orders = {kind: order.index_select(0, which) for kind, order in self._orders.items()}
        for name, column in self._buffer.columns.items():
            if column.symmetry == "action":
                samples[name] = orders["action"].gather(1, samples[name][:, None])[:, 0]
            elif column.symmetry != "none":
                samples[name] = samples[name].gather(1, orders[column.symmetry])
        return samples

    def _copy_new_samples(self) -> None:
        buffer = self._buffer
        first = max(self._copied, buffer.added - buffer.capacity)
        while first < buffer.added:  # twice where the ring wraps
            start = first % buffer.capacity
            part = slice(start, min(buffer.capacity, start + buffer.added - first))
            for name, column in self._columns.items():
                column[part] = to_device(buffer.arrays[name][part], self._device)
            first += part.stop - part.start
        self._copied = buffer.added
