"""All that the coordinator needs from the outside world. Ray is one such runtime, and the tests simulate another."""

from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any, Protocol

from cluster.runs.status import Role
from cluster.training.coordination.placement import Node, Resources


class ActorProcess(Protocol):
    handle: Any
    """What another actor needs to call it."""

    def submit(self, method: str, *arguments: Any) -> Future[Any]:
        """The future raises `ActorFailure`, or an error that ends the run."""

    def node(self) -> str | None:
        """Where it has a process, which may not have answered yet."""

    def kill(self, unresponsive: bool) -> None: ...


class Runtime(Protocol):
    def now(self) -> float:
        """Monotonic seconds."""

    def wait(self, seconds: float) -> None:
        """Returns early when an actor answers. Raises `RunFailed` once the runtime itself is gone."""

    def nodes(self) -> list[Node]: ...

    def draining_nodes(self) -> set[str]:
        """Those that are about to go, and take no new actor."""

    def launch(self, role: Role, request: Resources, node: Node | None) -> ActorProcess:
        """With no node, the actor waits until some node has room."""

    def set_gauges(self, values: Mapping[str, float]) -> None: ...
