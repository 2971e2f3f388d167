"""The coordinator's end of Ray: one actor and its calls in flight, the nodes, and the gauges."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple

import ray
from ray._private.state import available_resources_per_node
from ray.exceptions import ActorUnavailableError, OutOfMemoryError, RayError, RayTaskError
from ray.util.metrics import Gauge
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cluster.actors.ray_actors import ACTORS, CALLS_AT_ONCE
from cluster.runs.control import Superseded
from cluster.runs.status import LiveActor, Role
from cluster.service.placement import Node, Resources
from cluster.storage import StorageError
from learner.trainer import TrainingError
from selfplay.errors import InputError

# A replacement would only meet these again.
_ENDS_THE_RUN = (InputError, TrainingError, StorageError, Superseded)


class ActorFailure(Exception):
    def __init__(self, cause: str, raised: bool = False) -> None:
        super().__init__(cause)
        self.raised = raised
        """Its own code raised an error, as opposed to its process or node going away."""


class _Call(NamedTuple):
    future: Future[Any]
    sent: float
    then: Callable[[Any], None] | None


def _ray_options(request: Resources, node: Node | None) -> dict[str, Any]:
    others = dict(request)
    options = {
        "num_cpus": others.pop("CPU"),
        "num_gpus": others.pop("GPU", 0),
        "memory": others.pop("memory", None),
    }
    # Another job may take the room first, so an actor may move on. One that needs no CPU would move to the head.
    may_move = request["CPU"] > 0
    strategy = node and NodeAffinitySchedulingStrategy(node.id, soft=may_move, _spill_on_unavailable=may_move)
    return options | {"resources": others, "scheduling_strategy": strategy}


def _cause(error: RayError) -> str:
    """Without the paragraph of general advice that Ray adds."""
    if isinstance(error, ActorUnavailableError):
        return "It cannot be reached."
    if isinstance(error, OutOfMemoryError):
        return "Ray ended it because its node ran out of memory."
    return str(error).strip().splitlines()[-1].partition(" Worker exit type:")[0].strip()


class RemoteActor:
    """Never blocks, and has at most one call of each method in flight, so calls cannot pile up."""

    def __init__(self, role: Role, number: int, request: Resources, node: Node | None) -> None:
        self.role = role
        self.number = number
        """Different for every actor of one coordinator, replacements included."""
        self.request = request
        self.node = node.id if node else None
        """Where it is or is headed. None while it waits for room."""
        self.headed_since = time.monotonic()
        self.live: LiveActor | None = None
        self.ready = False
        self._calls: dict[str, _Call] = {}
        options = _ray_options(request, node)
        self.handle = ACTORS[role].options(max_concurrency=CALLS_AT_ONCE[role], **options).remote()

    def head_for(self, node: str) -> None:
        self.node, self.headed_since = node, time.monotonic()

    def call(self, method: str, *arguments: Any, then: Callable[[Any], None] | None = None) -> None:
        """Does nothing while an earlier call of this method is unanswered."""
        if method not in self._calls:
            future = getattr(self.handle, method).remote(*arguments).future()
            self._calls[method] = _Call(future, time.monotonic(), then)

    def busy_with(self, method: str) -> bool:
        return method in self._calls

    def seconds_in(self, method: str) -> float:
        call = self._calls.get(method)
        return time.monotonic() - call.sent if call and not call.future.done() else 0.0

    def collect(self) -> None:
        """Hand on the answers that have come. Raises `ActorFailure`, or an error that ends the run."""
        for method, call in list(self._calls.items()):
            if not call.future.done():
                continue
            del self._calls[method]
            try:
                answer = call.future.result()
            except RayTaskError as error:
                if isinstance(error.cause, _ENDS_THE_RUN):
                    raise error.cause from None
                raise ActorFailure(error.traceback_str.strip(), raised=True) from None
            except RayError as error:
                raise ActorFailure(_cause(error)) from None
            if call.then:
                call.then(answer)

    def kill(self) -> None:
        ray.kill(self.handle)


def list_nodes() -> list[Node]:
    free = available_resources_per_node()
    return [
        Node(
            node["NodeID"],
            node["Resources"],
            free.get(node["NodeID"], {}),
            "ray.io/node-group" in node["Labels"],
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


class Gauges:
    """Prometheus sees each as `ray_selfplay_NAME`, labelled with the run."""

    def __init__(self, run_name: str) -> None:
        self._tags = {"run": run_name}
        self._gauges: dict[str, Gauge] = {}

    def set(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            if name not in self._gauges:
                self._gauges[name] = Gauge(f"selfplay_{name}", name.replace("_", " "), tag_keys=("run",))
            self._gauges[name].set(value, self._tags)
