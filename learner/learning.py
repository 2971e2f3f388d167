"""The networks, optimisers and buffers that an algorithm keeps in the learner."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from learner.replay import Buffer
from selfplay.networks.model import Architecture
from selfplay.networks.modules import Network

if TYPE_CHECKING:
    from selfplay.acting.experience import Experience

Metrics = dict[str, Tensor]

MOST_GRADIENT_NORM = 10.0


class Learning(ABC):
    """An algorithm's state in the learner. Whatever is registered here is saved and restored."""

    published: tuple[str, ...]
    """The networks that workers need. `exported`, the one that checkpoints hold, always exists."""

    def __init__(self, settings: Any, device: torch.device, rng: np.random.Generator) -> None:
        self.settings, self.device, self.rng = settings, device, rng
        self.networks: dict[str, Network] = {}
        self.optimizers: dict[str, torch.optim.Optimizer] = {}
        self.buffers: dict[str, Buffer] = {}
        """The first is the one that must warm up."""

    @abstractmethod
    def add(self, experience: Experience, step: int) -> float:
        """Store the samples, and return how many updates they pay for."""

    @abstractmethod
    def update(self, step: int) -> Metrics:
        """One gradient step. The metrics include `loss`."""

    def add_network(self, name: str, architecture: Architecture, rate: float, **adam: Any) -> Network:
        network = self.networks[name] = Network(architecture).to(self.device)
        self.optimizers[name] = torch.optim.AdamW(
            network.parameters(), rate, fused=True, **{"weight_decay": 0.0, **adam}
        )
        return network

    def add_copy(self, name: str, original: str) -> Network:
        self.networks[name] = copy.deepcopy(self.networks[original]).requires_grad_(False)
        return self.networks[name]

    def descend(self, name: str, loss: Tensor, step: int) -> None:
        optimizer = self.optimizers[name]
        group = optimizer.param_groups[0]
        group["lr"] = optimizer.defaults["lr"] * anneal(
            1.0, self.settings.final_rate, step, self.settings.anneal_steps
        )
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(group["params"], MOST_GRADIENT_NORM, foreach=True)
        optimizer.step()

    @torch.no_grad()
    def follow(self, name: str, original: str, share: float) -> None:
        """Move a copy's weights towards its original's."""
        torch._foreach_lerp_(
            list(self.networks[name].parameters()), list(self.networks[original].parameters()), share
        )

    def export(self, original: str, step: int) -> None:
        # Early on the average spans the last tenth of the updates, so that the random start is soon forgotten.
        self.follow("exported", original, max(self.settings.weight_averaging, 10 / (10 + step)))


def anneal(start: float, end: float, step: int, steps: int) -> float:
    """From `start` to `end` in equal ratios, or in equal steps if either is zero."""
    progress = min(1.0, step / steps)
    return start * (end / start) ** progress if start and end else start + (end - start) * progress
