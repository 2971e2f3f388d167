"""Where learners tell each other their addresses: in Ray's own store, which needs the cluster's token.

PyTorch's TCP store would listen on every interface, for anyone.
"""

import time
from typing import Any

import ray
from ray.experimental import internal_kv
from torch import distributed

from learner.training.peers import Peers

_NAMESPACE = "selfplay"
_POLLING_SECONDS = 0.05


class _RayStore(distributed.Store):
    def __init__(self, group: str) -> None:
        super().__init__()
        self._group = group

    def set(self, key: str, value: Any) -> None:
        internal_kv._internal_kv_put(f"{self._group}/{key}", bytes(value), namespace=_NAMESPACE)

    def get(self, key: str) -> bytes:
        while (value := internal_kv._internal_kv_get(f"{self._group}/{key}", namespace=_NAMESPACE)) is None:
            time.sleep(_POLLING_SECONDS)
        return value

    def check(self, keys: list[str]) -> bool:
        return all(
            internal_kv._internal_kv_exists(f"{self._group}/{key}", namespace=_NAMESPACE) for key in keys
        )

    def wait(self, keys: list[str], timeout: Any = None) -> None:
        for key in keys:
            self.get(key)


def meet_peers(group: str, rank: int, count: int, device: str) -> Peers:
    """On an embedded Ray, the node's address is loopback."""
    return Peers(_RayStore(group), rank, count, ray.util.get_node_ip_address(), device)
