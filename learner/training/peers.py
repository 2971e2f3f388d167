"""Several learners as one: each holds the same weights, and steps by the mean of all their gradients.

Every method is collective. It returns once all learners have called it, so all must make the same calls in order.
"""

import contextlib
import datetime
import hmac
import ipaddress
import os
import secrets
import socket
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor, distributed

from learner.errors import PeerLost, TrainingError

# Whoever supervises the learners notices one that is silent, and knows how long that may take.
_TIMEOUT = datetime.timedelta(days=1)


class Peers:
    """The learners find each other through `store`, and listen only on their own `host` address.

    Only one that can read the store can join: it holds a token for gloo, and NCCL's own random id.
    """

    def __init__(self, store: distributed.Store, rank: int, count: int, host: str, device: str) -> None:
        self.rank, self.count = rank, count
        self._store = store  # PyTorch keeps no reference to one that is written in Python
        gloo: Any = distributed.ProcessGroupGloo
        options = gloo._Options()  # the public way takes its address from the host's name
        options._devices, options._timeout = [gloo.create_device(hostname=host)], _TIMEOUT
        with _as_peer_lost():
            self._on_hosts = gloo(distributed.PrefixStore("gloo", store), rank, count, options)
            self._exchange_proofs()
        self._on_gpus: Any = None
        if self.sum([device == "cuda"])[0] == count:
            os.environ.update(nccl_binding(host))
            nccl: Any = distributed.ProcessGroupNCCL
            options = nccl.Options()
            options._timeout = _TIMEOUT
            self._on_gpus = nccl(distributed.PrefixStore("nccl", store), rank, count, options)

    def _exchange_proofs(self) -> None:
        """Gloo takes whoever connects first for the peer. So each connection carries a proof that suits no other."""
        if not self.rank:
            self._store.set("token", secrets.token_bytes(32))  # type: ignore[arg-type]
        token = self._store.get("token")

        def proof(sender: int, receiver: int) -> Tensor:
            return torch.tensor(list(hmac.digest(token, b"%d to %d" % (sender, receiver), "sha256")))

        others = [rank for rank in range(self.count) if rank != self.rank]
        sent = [self._on_hosts.send([proof(self.rank, other)], other, 0) for other in others]
        received = {other: torch.zeros_like(proof(other, self.rank)) for other in others}
        for work in [self._on_hosts.recv([given], other, 0) for other, given in received.items()] + sent:
            work.wait()
        for other, given in received.items():
            if not given.equal(proof(other, self.rank)):
                raise PeerLost(f"What connected as learner {other} does not have the run's token.")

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


def nccl_binding(host: str) -> dict[str, str]:
    """Left alone, NCCL listens on an interface of its own choice. On a cluster, one that the user has named stays."""
    address = ipaddress.ip_address(host)
    if "NCCL_SOCKET_IFNAME" in os.environ and not address.is_loopback:
        return {}
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    for name, addresses in psutil.net_if_addrs().items():
        if any(each.family == family and each.address == str(address) for each in addresses):
            return {"NCCL_SOCKET_IFNAME": f"={name}", "NCCL_SOCKET_FAMILY": family.name}
    raise TrainingError(
        f"No network interface has this node's address, {host}. Name one in NCCL_SOCKET_IFNAME."
    )


@contextlib.contextmanager
def _as_peer_lost() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise PeerLost(f"It lost another learner: {str(error).partition('. This is')[0]}") from None
