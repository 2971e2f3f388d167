"""The average-policy network, which NFSP and the policy gradient export.

Their current policies circle an equilibrium; the average over training closes in on it. The average must weigh
each policy by how often its own play reaches a state, so samples come from games against rivals who barely change.
"""

import numpy as np
import torch

from learner.inputs import Inputs, distinct, to_device
from learner.learning import Learning
from learner.replay import Reservoir
from selfplay.acting.episodes import Episodes
from selfplay.networks.model import Architecture, Arrays


def average_bytes(inputs: Inputs, actions: int) -> int:
    return inputs.bytes + 4 * actions + 4


def average_samples(
    episodes: Episodes, role: int, policy: np.ndarray, inputs: Inputs, version: int
) -> Arrays:
    """`policy` [rows, actions] at each state that the role's heroes met. Later versions weigh more, in proportion."""
    made = episodes.decisions
    rows, index = distinct(made.row[made.complete & (made.role == role)], len(episodes.mask))
    return {
        **inputs.pack(episodes.features, episodes.mask, rows),
        "policy": policy[rows].astype(np.float32),
        "weight": (np.bincount(index, minlength=len(rows)) * (version + 1.0)).astype(np.float32),
    }


class _TableReservoir(Reservoir):
    """Also keeps the weight that each information state has had in all."""

    def __init__(self, capacity: int, rng: np.random.Generator, rows: int) -> None:
        super().__init__(capacity, rng)
        self._totals = np.zeros(rows)

    def add(self, samples: Arrays) -> np.ndarray:
        self._totals += np.bincount(samples["row"], samples["weight"], len(self._totals))
        return super().add(samples)

    def take(self, places: np.ndarray) -> Arrays:
        """A factor per information state lifts the rare ones, and leaves each one's target as it is."""
        batch = super().take(places)
        batch["weight"] /= np.sqrt(self._totals[batch["row"]])
        return batch

    def state(self) -> Arrays:
        return super().state() | {"totals": self._totals.copy()}

    def restore(self, state: Arrays) -> None:
        super().restore({name: array for name, array in state.items() if name != "totals"})
        self._totals = state["totals"].copy()


class AveragePolicy:
    def __init__(
        self, learning: Learning, architecture: Architecture, inputs: Inputs, capacity: int, batch_size: int
    ) -> None:
        self.learning, self.inputs, self.batch_size = learning, inputs, batch_size
        self.network = learning.add_network("average", architecture, learning.settings.average_learning_rate)
        learning.add_copy("exported", "average")
        table, rng = inputs.table, learning.rng
        self.reservoir = (
            _TableReservoir(capacity, rng, len(table.mask)) if table else Reservoir(capacity, rng)
        )
        learning.buffers["reservoir"] = self.reservoir

    def update(self, step: int) -> torch.Tensor:
        learning, device = self.learning, self.learning.device
        if not len(self.reservoir):
            return torch.zeros((), device=device)
        batch = self.reservoir.take(self.reservoir.draw(self.batch_size))
        seen, share = self.inputs.unpack(batch, device), batch["weight"] / batch["weight"].sum()
        target = seen.total(to_device(batch["policy"] * share[:, None], device))
        loss = -(target * seen.scores(self.network).log_softmax(dim=1)).sum()
        learning.descend("average", loss, step)
        learning.export("average", step)
        return loss
