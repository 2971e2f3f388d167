"""Fitting a network to the policies and values that search found.

It imports only PyTorch, NumPy and Numba, so that its benchmark runs on any machine with a GPU.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.nn import functional

from learner.inputs import Inputs, to_device
from learner.learning import Learning, Metrics
from learner.muon import Muon
from learner.replay import Buffer, length
from selfplay.networks.model import Architecture

if TYPE_CHECKING:
    from selfplay.acting.experience import Experience


class PolicyValueLearning(Learning):
    published = ("exported",)

    def __init__(
        self,
        settings: Any,
        architecture: Architecture,
        inputs: Inputs,
        device: torch.device,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(settings, device, rng)
        self.inputs = inputs
        rate, decay = settings.learning_rate, settings.weight_decay
        self.network = self.add_network("trained", architecture, rate, weight_decay=decay)
        if settings.optimizer == "muon":
            self.optimizers["trained"] = Muon(self.network.parameters(), rate, decay)
        self.add_copy("exported", "trained")
        self.replay = self.buffers["replay"] = Buffer(settings.replay_size, rng)

    def add(self, experience: Experience, step: int) -> float:
        if not (samples := experience.samples.get("replay")):
            return 0.0
        self.replay.add(samples)
        return length(samples) * self.settings.reuse / self.settings.batch_size

    def update(self, step: int) -> Metrics:
        # The window is the newer half of all positions so far: the first, poor games are soon left behind.
        places = self.replay.draw(
            self.settings.batch_size, max(self.settings.warm_up, self.replay.added // 2)
        )
        batch = self.inputs.reflect(self.replay.take(places), self.rng)
        seen = self.inputs.unpack(batch, self.device)
        policy, value = to_device(batch["policy"], self.device), to_device(batch["value"], self.device)

        logits, value_logits = self.network(seen.features, seen.mask)
        policy_loss = functional.cross_entropy(logits, policy)
        # Cross-entropy for a value of tanh(x) = 2·sigmoid(2x) − 1, whose gradient does not fade at ±1.
        value_loss = functional.binary_cross_entropy_with_logits(
            2 * value_logits, (value.clamp(-1, 1) + 1) / 2
        )
        loss = policy_loss + self.settings.value_weight * value_loss
        self.descend("trained", loss, step)
        self.export("trained", step)
        return {"loss": loss, "policy_loss": policy_loss, "value_loss": value_loss}
