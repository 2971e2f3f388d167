"""The coordinator's end of Ray: actors, nodes and gauges."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import ray
from ray._private.state import actors, available_resources_per_node, state
from ray.exceptions import ActorUnavailableError, OutOfMemoryError, RayError, RayTaskError
from ray.util.metrics import Gauge
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cluster.errors import RunFailed
from cluster.ray.actors import ACTORS, CALLS_AT_ONCE, ends_the_run, kill_process
from cluster.ray.deadlines import Unanswered, within
from cluster.ray.nodes import WORKERS_LABEL, node_of
from cluster.runs.reader import Run
from cluster.runs.status import Process, Role
from cluster.training.actors.messages import ActorError, Location
from cluster.training.coordination.failures import ActorFailure
from cluster.training.coordination.placement import Node, Resources
from cluster.training.journal import Journal
from learner.errors import PeerLost

T = TypeVar("T")

_NOTICEABLE_SECONDS = 3
_LEAST_PATIENCE_SECONDS = 15  # giving up on Ray ends the run, where giving up on an actor only replaces it


def live_nodes() -> list[Node]:
    alive = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
    if ray.get_runtime_context().get_node_id() not in alive:
        raise RunFailed("Ray has lost the coordinator's own node, so no actor can be started.")
    free = available_resources_per_node()  # leaves out a node that has not reported yet
    draining = state.get_draining_nodes()
    nodes = [node_of(name, node["Resources"], node["Labels"]) for name, node in alive.items()]
    return [replace(node, free=free.get(node.id, node.free), draining=node.id in draining) for node in nodes]


class RayRuntime:
    """`fault` says what has gone wrong with an embedded Ray's own processes, if anything has."""

    def __init__(self, run: Run, journal: Journal, fault: Callable[[], str | None]) -> None:
        self.answered = threading.Event()
        self._journal, self._fault = journal, fault
        self._patience = max(run.job()["recovery"]["frozen_seconds"], _LEAST_PATIENCE_SECONDS)
        self._abandoned_a_call = False
        self._tags = {"run": run.name}
        self._gauges: dict[str, Gauge] = {}

    @property
    def is_down(self) -> bool:
        """The run is ending. Actors can still be called for a last checkpoint, but not through the GCS."""
        return self._abandoned_a_call or bool(self._fault())

    def ask(self, call: Callable[[], T]) -> T:
        """Every call to Ray goes through here, and has a deadline."""
        try:
            return within(self._patience, call, self._on_silence)
        except (Unanswered, KeyboardInterrupt):
            self._abandoned_a_call = True
            raise

    def _on_silence(self, seconds: int) -> None:
        self._check_processes()
        if seconds >= _NOTICEABLE_SECONDS:
            unknown = dict.fromkeys(["games_per_second", "steps_per_second", "moves_per_second"], 0.0)
            waiting = [f"Ray has not answered for {seconds} s"]
            self._journal.update(waiting=waiting, seconds_left=None, bottleneck=None, **unknown)
        if seconds == _NOTICEABLE_SECONDS:
            self._journal.log(
                "waiting", f"Ray is not answering. The run fails after {self._patience:g} s of that."
            )

    def _check_processes(self) -> None:
        if fault := self._fault():
            raise RunFailed(fault)

    def now(self) -> float:
        return time.monotonic()

    def wait(self, seconds: float) -> None:
        self.answered.wait(seconds)
        self.answered.clear()
        self._check_processes()

    def nodes(self) -> list[Node]:
        return self.ask(live_nodes)

    def draining_nodes(self) -> set[str]:
        return set() if self.is_down else set(self.ask(state.get_draining_nodes))

    def launch(self, role: Role, request: Resources, node: Node | None) -> _RayActor:
        options = _ray_options(request, node) | {"max_concurrency": CALLS_AT_ONCE[role]}
        if role == "worker" and node is None and "GPU" not in request:
            options["label_selector"] = {WORKERS_LABEL: "!no"}
        return _RayActor(self, self.ask(ACTORS[role].options(**options).remote))

    def set_gauges(self, values: Mapping[str, float]) -> None:
        """Prometheus sees each as `ray_selfplay_NAME`, labelled with the run."""
        self.ask(partial(self._set_gauges, values))

    def _set_gauges(self, values: Mapping[str, float]) -> None:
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

        call = self._runtime.ask(lambda: getattr(self.handle, method).remote(*arguments).future())
        call.add_done_callback(pass_on)
        return answer

    def node(self) -> str | None:
        record = self._runtime.ask(partial(actors, self.handle._actor_id.hex()))
        return record["Address"]["NodeID"] if record.get("Pid") else None

    def kill(self, unresponsive: bool) -> None:
        """Ray asks the process to end itself, which a frozen one cannot do, so that gets SIGKILL too."""
        runtime = self._runtime
        if not runtime.is_down:
            runtime.ask(partial(ray.kill, self.handle))
        if self._location is None:
            return
        live, machine, created = self._location
        if machine == Process.current().machine:
            kill_process(live.pid, created, unresponsive or runtime.is_down)
        elif unresponsive and not runtime.is_down:
            there = NodeAffinitySchedulingStrategy(live.node, soft=False)
            task = ray.remote(kill_process).options(num_cpus=0, max_retries=0, scheduling_strategy=there)
            # The future takes the error, if the node is gone.
            runtime.ask(lambda: task.remote(live.pid, created, True).future())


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
