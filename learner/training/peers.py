"""Several learners as one: each holds the same weights, and steps by the mean of all their gradients.

Every method is collective. It returns once all learners have called it, so all must make the same calls in order.
"""

import contextlib
import datetime
import ipaddress
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

from learner.errors import PeerLost

# Whoever supervises the learners notices one that is silent, and knows how long that may take.
_TIMEOUT = datetime.timedelta(days=1)


class Peers:
    """The learners find each other through `store`, and listen only on their own `host` address."""

    def __init__(self, store: distributed.Store, rank: int, count: int, host: str, device: str) -> None:
        self.rank, self.count = rank, count
        self._store = store  # PyTorch keeps no reference to one that is written in Python
        gloo: Any = distributed.ProcessGroupGloo
        options = gloo._Options()  # the public way takes its address from the host's name
        options._devices, options._timeout = [gloo.create_device(hostname=host)], _TIMEOUT
        with _as_peer_lost():
            self._on_hosts = gloo(distributed.PrefixStore("gloo", store), rank, count, options)
        self._on_gpus: Any = None
        if self.sum([device == "cuda"])[0] == count:
            if ipaddress.ip_address(host).is_loopback:
                os.environ["NCCL_SOCKET_IFNAME"] = "lo"
            nccl: Any = distributed.ProcessGroupNCCL
            options = nccl.Options()
            options._timeout = _TIMEOUT
            self._on_gpus = nccl(distributed.PrefixStore("nccl", store), rank, count, options)

    def sum(self, values: Sequence[float]) -> list[float]:
        total = torch.tensor(values, dtype=torch.float64)
        with _as_peer_lost():
            self._on_hosts.allreduce([total]).wait()
        return total.tolist()

    def broadcast(self, data: bytes) -> bytes:
        """The first learner's."""
        (size,) = self.sum([len(data) * (self.rank == 0)])
        shared = np.zeros(int(size), np.uint8) if self.rank else np.frombuffer(data, np.uint8).copy()
        with _as_peer_lost():
            self._on_hosts.broadcast([torch.from_numpy(shared)]).wait()
        return shared.tobytes()

    def average_gradients(self, weights: list[Tensor]) -> None:
        """In one message. A learner that has no gradient for a weight counts as one of zero."""
        weights = [weight for weight in weights if weight.requires_grad]
        parts = [torch.zeros_like(each) if each.grad is None else each.grad for each in weights]
        joined = torch.cat([part.reshape(-1) for part in parts])
        total = joined if self._on_gpus else joined.cpu()
        with _as_peer_lost():
            (self._on_gpus or self._on_hosts).allreduce([total]).wait()
        means = total.to(joined.device).div_(self.count).split([weight.numel() for weight in weights])
        for weight, part, mean in zip(weights, parts, means, strict=True):
            weight.grad = part.copy_(mean.view(weight.shape))


@contextlib.contextmanager
def _as_peer_lost() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise PeerLost(f"It lost another learner: {str(error).partition('. This is')[0]}") from None
