"""The average-policy network, which NFSP and the policy gradient export.

Their current policies circle an equilibrium; the average over training closes in on it. The average must weigh
each policy by how often its own play reaches a state, so samples come from games against rivals who barely change.
"""

import numpy as np
import torch

from learner.algorithm import Learning
from learner.inputs import Inputs, distinct, to_device
from learner.replay import Reservoir
from selfplay.episodes import Episodes
from selfplay.model import Architecture, Arrays

_RECOUNT_STEPS = 64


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


class AveragePolicy:
    def __init__(
        self, learning: Learning, architecture: Architecture, inputs: Inputs, capacity: int, batch_size: int
    ) -> None:
        self.learning, self.inputs, self.batch_size = learning, inputs, batch_size
        self.network = learning.add_network("average", architecture, learning.settings.average_learning_rate)
        learning.add_copy("exported", "average")
        self.reservoir = learning.buffers["reservoir"] = Reservoir(capacity, learning.rng)
        self._row_weights: np.ndarray | None = None

    def update(self, step: int) -> torch.Tensor:
        learning, device = self.learning, self.learning.device
        if not len(self.reservoir):
            return torch.zeros((), device=device)
        batch = self.reservoir.take(self.reservoir.draw(self.batch_size))
        weight = batch["weight"] * self._balance(batch, step)
        seen = self.inputs.unpack(batch, device)
        target = seen.total(to_device(batch["policy"] * (weight / weight.sum())[:, None], device))
        loss = -(target * seen.scores(self.network).log_softmax(dim=1)).sum()
        learning.descend("average", loss, step)
        learning.export("average", step)
        return loss

    def _balance(self, batch: Arrays, step: int) -> np.ndarray | float:
        """A factor per information state, which lifts the rare ones and leaves each one's target as it is."""
        if not self.inputs.table:
            return 1.0
        if self._row_weights is None or step % max(_RECOUNT_STEPS, len(self.reservoir) // 4096) == 0:
            rows, weights = (
                self.reservoir.columns[name][: len(self.reservoir)] for name in ("row", "weight")
            )
            totals = np.bincount(rows, weights, len(self.inputs.table.mask))
            self._row_weights = ((totals + 1e-3 * totals.mean()) ** -0.5).astype(np.float32)
        return self._row_weights[batch["row"]]
