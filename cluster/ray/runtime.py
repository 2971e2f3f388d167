"""The coordinator's end of Ray: actors, nodes and gauges."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

import ray
from ray._private.state import actors, available_resources_per_node, state
from ray.exceptions import ActorUnavailableError, OutOfMemoryError, RayError, RayTaskError
from ray.util.metrics import Gauge
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cluster.errors import RunFailed
from cluster.ray.actors import ACTORS, CALLS_AT_ONCE, ends_the_run, kill_process
from cluster.runs.status import Process, Role
from cluster.training.actors.messages import ActorError, Location
from cluster.training.coordination.failures import ActorFailure
from cluster.training.coordination.placement import WORKERS_LABEL, Node, Resources
from learner.errors import PeerLost


class RayRuntime:
    """`fault` says what has gone wrong with an embedded Ray's own processes, if anything has."""

    def __init__(self, run_name: str, fault: Callable[[], str | None]) -> None:
        self.fault = fault
        self.answered = threading.Event()
        self._tags = {"run": run_name}
        self._gauges: dict[str, Gauge] = {}

    def now(self) -> float:
        return time.monotonic()

    def wait(self, seconds: float) -> None:
        self.answered.wait(seconds)
        self.answered.clear()
        if fault := self.fault():
            raise RunFailed(fault)

    def nodes(self) -> list[Node]:
        alive = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
        if ray.get_runtime_context().get_node_id() not in alive:
            raise RunFailed("Ray has lost the coordinator's own node, so no actor can be started.")
        free = available_resources_per_node()  # leaves out a node that has not reported yet
        draining = self.draining_nodes()
        nodes = [Node.of_ray(name, node["Resources"], node["Labels"]) for name, node in alive.items()]
        return [
            replace(node, free=free.get(node.id, node.free), draining=node.id in draining) for node in nodes
        ]

    def draining_nodes(self) -> set[str]:
        return set(state.get_draining_nodes())

    def launch(self, role: Role, request: Resources, node: Node | None) -> _RayActor:
        options = _ray_options(request, node)
        if role == "worker" and node is None and "GPU" not in request:
            options["label_selector"] = {WORKERS_LABEL: "!no"}
        return _RayActor(self, ACTORS[role].options(max_concurrency=CALLS_AT_ONCE[role], **options).remote())

    def set_gauges(self, values: Mapping[str, float]) -> None:
        """Prometheus sees each as `ray_selfplay_NAME`, labelled with the run."""
        for name, value in values.items():
            if name not in self._gauges:
                self._gauges[name] = Gauge(f"selfplay_{name}", name.replace("_", " "), tag_keys=("run",))
            self._gauges[name].set(value, self._tags)


class _RayActor:
    def __init__(self, runtime: RayRuntime, handle: Any) -> None:
        self.handle = handle
        self._runtime = runtime
        self._location: Location | None = None

    def submit(self, method: str, *arguments: Any) -> Future[Any]:
        answer: Future[Any] = Future()

        def pass_on(call: Future[Any]) -> None:
            if error := call.exception():
                answer.set_exception(translate(error))
            else:
                if method == "locate":
                    self._location = call.result()
                answer.set_result(call.result())
            self._runtime.answered.set()

        getattr(self.handle, method).remote(*arguments).future().add_done_callback(pass_on)
        return answer

    def node(self) -> str | None:
        record = actors(self.handle._actor_id.hex())
        return record["Address"]["NodeID"] if record.get("Pid") else None

    def kill(self, unresponsive: bool) -> None:
        """Ray asks the process to end itself, which a frozen one cannot do, so that gets SIGKILL too."""
        if self._runtime.fault():
            return  # Ray would wait for its dead processes, and the rest end with the session
        ray.kill(self.handle)
        if self._location is None:
            return
        live, machine, created = self._location
        if machine == Process.current().machine:
            kill_process(live.pid, created, unresponsive)
        elif unresponsive:
            there = NodeAffinitySchedulingStrategy(live.node, soft=False)
            task = ray.remote(kill_process).options(num_cpus=0, max_retries=0, scheduling_strategy=there)
            task.remote(live.pid, created, True).future()  # takes the error, if the node is gone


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


def translate(error: BaseException) -> BaseException:
    """From what a Ray call raised to what the coordinator acts on."""
    if isinstance(error, RayTaskError):
        if ends_the_run(error.cause):
            return error.cause
        if isinstance(error.cause, PeerLost):
            return ActorFailure(str(error.cause))
        text = str(error.cause if isinstance(error.cause, ActorError) else error)
        return ActorFailure(re.sub(r"\x1b\[\d+m", "", text).strip(), "raised")
    if isinstance(error, ActorUnavailableError):
        return ActorFailure("It cannot be reached.")
    if isinstance(error, OutOfMemoryError):
        return ActorFailure("Ray ended it because its node ran out of memory.")
    if isinstance(error, RayError):  # without the paragraph of general advice that Ray adds
        last_line = str(error).strip().rpartition("\n")[2]
        return ActorFailure(last_line.partition(" Worker exit type:")[0].strip())
    return ActorFailure(repr(error), "raised")
