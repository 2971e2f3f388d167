"""Where learners tell each other their addresses: in Ray's own store, which needs the cluster's token.

PyTorch's TCP store would listen on every interface, for anyone.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import ray
from ray.experimental import internal_kv
from torch import distributed

from cluster.ray.deadlines import START_SECONDS, within
from learner.training.peers import Peers

_NAMESPACE = "selfplay"
_POLLING_SECONDS = 0.05


class _RayStore(distributed.Store):
    def __init__(self, group: str) -> None:
        super().__init__()
        self._group = group

    def _ask(self, operation: Callable[..., Any], key: str, *arguments: Any) -> Any:
        return within(
            START_SECONDS, partial(operation, f"{self._group}/{key}", *arguments, namespace=_NAMESPACE)
        )

    def set(self, key: str, value: Any) -> None:
        self._ask(internal_kv._internal_kv_put, key, bytes(value))

    def get(self, key: str) -> bytes:
        """If that peer never comes, the coordinator replaces all the learners."""
        while (value := self._ask(internal_kv._internal_kv_get, key)) is None:
            time.sleep(_POLLING_SECONDS)
        return value

    def check(self, keys: list[str]) -> bool:
        return all(self._ask(internal_kv._internal_kv_exists, key) for key in keys)

    def wait(self, keys: list[str], timeout: Any = None) -> None:
        for key in keys:
            self.get(key)


def meet_peers(group: str, rank: int, count: int, device: str) -> Peers:
    """On an embedded Ray, the node's address is loopback."""
    return Peers(_RayStore(group), rank, count, ray.util.get_node_ip_address(), device)
