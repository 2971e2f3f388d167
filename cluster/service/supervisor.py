"""Keeping the actors that the job asks for: placing, starting, scaling and replacing them."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from cluster.actors.messages import LearnerReport, Location
from cluster.errors import RunFailed
from cluster.jobs.job import Job
from cluster.runs.control import RunLease
from cluster.runs.status import LiveActor, Role
from cluster.service.failures import ActorFailure, FailureHistory
from cluster.service.placement import (
    Node,
    Resources,
    choose_node,
    choose_preemption,
    explain_wait,
    request_for,
)
from cluster.service.remote import RemoteActor
from cluster.service.runtime import Runtime
from cluster.wording import counted

Slot = tuple[Role, int]
"""A place in the job that one actor fills at a time."""
LEARNER: Slot = ("learner", 0)
EVALUATOR: Slot = ("evaluator", 0)

SLOW_CALL_FACTOR = 5
"""Times `recovery.frozen_seconds`, for a start, a save or an evaluation. Any of them may take minutes."""
_SLOW_CALLS = {"start": "Its start", "save": "A save", "evaluate": "An evaluation"}
_POLL_SECONDS = 1.0
_PLACING_SECONDS = 30.0


def actor_seed(job_seed: int, attempt: int, number: int) -> int:
    return int(np.random.SeedSequence([job_seed, attempt, number]).generate_state(1)[0] >> 1)


class Supervisor:
    def __init__(
        self,
        runtime: Runtime,
        lease: RunLease,
        job: Job,
        log: Callable[[str, str], None],
        on_ready: Callable[[RemoteActor, Any], None],
    ) -> None:
        self.job = job
        self.roles: set[Role] = {"learner", "evaluator", "worker"}
        """Those that are needed. A run that is ending needs fewer."""
        self._runtime = runtime
        self._lease = lease
        self._log = log
        self._on_ready = on_ready
        self._actors: dict[Slot, RemoteActor] = {}
        self._histories: dict[Slot, FailureHistory] = defaultdict(FailureHistory)
        self._numbers = itertools.count()
        self._silences: Mapping[int, float] = {}
        self._learner_ready_at = 0.0
        self._learner_warm = False
        self._nodes: list[Node] = []
        self._unplaced: set[Slot] = set()
        self._next_node_poll = self._next_ping = 0.0

    def ready(self, slot: Slot) -> RemoteActor | None:
        actor = self._actors.get(slot)
        return actor if actor and actor.ready else None

    def is_waiting(self, slot: Slot) -> bool:
        """There is no room for it in the cluster."""
        actor = self._actors.get(slot)
        return actor.node is None if actor else slot in self._unplaced

    def workers(self) -> list[RemoteActor]:
        return [actor for actor in self._actors.values() if actor.role == "worker"]

    def live(self) -> list[LiveActor]:
        return [actor.live for _, actor in sorted(self._actors.items()) if actor.live]

    def waiting(self) -> list[str]:
        counts = Counter(slot[0] for slot in self._slots() if self.is_waiting(slot))
        paused = [] if self.job.workers.count else ["nothing is played, because workers.count is 0"]
        return paused + [
            explain_wait(role, count, request_for(role, self.job), self._nodes)
            for role, count in counts.items()
        ]

    def all_started(self) -> bool:
        """Every actor that has a place is ready, and so has proved that it sees the storage."""
        return all(self.ready(slot) or self.is_waiting(slot) for slot in self._slots())

    def on_report(self, report: LearnerReport) -> None:
        """Workers talk only to the learner, so its report says how long each has been silent."""
        self._silences = report.silences
        self._learner_warm |= "loss" in report.metrics

    def reconcile(self) -> None:
        """Takes in the actors' answers, and brings the actors in line with the job."""
        slots, now = self._slots(), self._runtime.now()
        for slot in self._actors.keys() - set(slots):
            self._remove(slot)
        for slot, actor in list(self._actors.items()):
            self._collect(slot, actor)
        unplaced = any(slot not in self._actors or not self._actors[slot].live for slot in slots)
        if unplaced and now >= self._next_node_poll:
            self._nodes = self._runtime.nodes()
            self._next_node_poll = now + _POLL_SECONDS
            self._fill(slots)
        if (evaluator := self.ready(EVALUATOR)) and now >= self._next_ping:
            evaluator.call("locate")
            self._next_ping = now + _POLL_SECONDS
        if learner := self.ready(LEARNER):
            for worker in self.workers():
                if worker.ready:
                    worker.call("play", learner.process.handle, worker.number)

    def revise(self, job: Job) -> None:
        """Workers whose settings changed are started again."""
        if job.workers.model_dump(exclude={"count"}) != self.job.workers.model_dump(exclude={"count"}):
            self._remove_workers(lambda worker: True)
        self.job = job

    def close(self) -> None:
        for slot in list(self._actors):
            self._remove(slot)

    def _slots(self) -> list[Slot]:
        slots = [LEARNER, EVALUATOR, *(("worker", index) for index in range(self.job.workers.count))]
        if self._evaluator_can_wait():
            slots.remove(EVALUATOR)
        return [slot for slot in slots if slot[0] in self.roles]

    def _evaluator_can_wait(self) -> bool:
        """One with no CPU of its own would slow the learner's start, and has nothing to evaluate before it."""
        first_start = "learner" in self.roles and not self._learner_ready_at and not self.is_waiting(LEARNER)
        return first_start and not self.job.evaluator.cpus and EVALUATOR not in self._actors

    def _fill(self, slots: list[Slot]) -> None:
        crowding = Counter(worker.node for worker in self.workers() if worker.node)
        self._unplaced.clear()
        for slot in slots:
            role, actor = slot[0], self._actors.get(slot)
            if actor and not self._needs_a_node(actor):
                continue
            request = actor.request if actor else request_for(role, self.job, self._nodes)
            node = choose_node(self._nodes, request, crowding)
            if node:
                node.take(request)
                crowding[node.id] += role == "worker"
            if actor is None:
                if node is None and not request["CPU"]:
                    self._unplaced.add(slot)  # Ray would not let it wait, but put it on the head
                    continue
                actor = self._launch(slot, request, node)
            elif node is None:
                actor.node = None
            elif actor.node is None:
                actor.head_for(node.id)
            if role != "worker" and actor.node is None and self._preempt_workers_for(actor):
                return

    def _needs_a_node(self, actor: RemoteActor) -> bool:
        """It waits for room, or is so slow to come up that something else may have taken its place."""
        now = self._runtime.now()
        if actor.live or actor.has_process:
            return False
        if now - actor.looked_for_at < _PLACING_SECONDS:
            return actor.node is None
        actor.looked_for_at = now
        if node := actor.process.node():  # so the room that seems to be taken is its own
            if actor.node is None:
                actor.head_for(node)
            actor.has_process = True
        return not actor.has_process

    def _preempt_workers_for(self, actor: RemoteActor) -> bool:
        """Workers are no use without a learner, so they give up their place to it, and wait in turn."""
        placed = [(worker.node, worker.request) for worker in self.workers() if worker.live]
        node, count = choose_preemption(self._nodes, actor.request, placed)
        if node is None:
            return False
        leaving = [worker for worker in self.workers() if worker.live and worker.node == node][:count]
        self._log("scale", f"Making room for the {actor.role}, in place of {counted(count, 'worker')}.")
        self._remove_workers(lambda worker: worker.live is None or worker in leaving)
        actor.head_for(node)
        return True

    def _launch(self, slot: Slot, request: Resources, node: Node | None) -> RemoteActor:
        actor = self._actors[slot] = RemoteActor(self._runtime, slot[0], next(self._numbers), request, node)

        def started(answer: Any) -> None:
            actor.ready = True
            if slot == LEARNER:
                self._learner_ready_at = self._runtime.now()
            self._on_ready(actor, answer)

        def located(location: Location) -> None:
            actor.live, actor.node = location.actor, location.actor.node
            seed = actor_seed(self.job.seed, self._lease.attempt, actor.number)
            actor.call("start", self._lease, self.job, seed, then=started)

        actor.call("locate", then=located)
        return actor

    def _remove(self, slot: Slot, unresponsive: bool = False) -> None:
        self._actors.pop(slot).process.kill(unresponsive)
        self._next_node_poll = self._runtime.now() + _POLL_SECONDS  # by then Ray shows its resources as free
        if slot == LEARNER:
            self._silences, self._learner_warm = {}, False

    def _remove_workers(self, chosen: Callable[[RemoteActor], bool]) -> None:
        for slot, actor in list(self._actors.items()):
            if actor.role == "worker" and chosen(actor):
                self._remove(slot)

    def _collect(self, slot: Slot, actor: RemoteActor) -> None:
        history = self._histories[slot]
        try:
            answered = actor.collect()
            if "save" in answered or "evaluate" in answered or actor.number in self._silences:
                history.succeeded(self._runtime.now())
            self._check_responsive(actor, self.job.recovery.frozen_seconds * history.timeout_factor)
        except ActorFailure as failure:
            self._handle_failure(slot, failure)
        except Exception:
            self._remove(slot)  # the error ends the run, and a learner that raised it is not to be saved
            raise

    def _check_responsive(self, actor: RemoteActor, allowed: float) -> None:
        slow, now = allowed * SLOW_CALL_FACTOR, self._runtime.now()
        if actor.live is None:
            # By then `_needs_a_node` has seen whether it lacks room.
            if actor.node and (seconds := now - actor.headed_since) > 2 * _PLACING_SECONDS + slow:
                raise ActorFailure(f"Its process did not come up in {seconds:.0f} s.", "timed out")
            return
        for method, what in _SLOW_CALLS.items():
            if (seconds := actor.seconds_in(method)) > slow:
                raise ActorFailure(f"{what} did not end in {seconds:.0f} s.", "timed out")
        silence, compiling = self._silence(actor)
        if silence > (slow if compiling else allowed):
            raise ActorFailure(f"It was frozen, with no sign of life for {silence:.0f} s.", "timed out")

    def _silence(self, actor: RemoteActor) -> tuple[float, bool]:
        """For how many seconds, and whether it may still be compiling."""
        if actor.role == "evaluator":
            return actor.seconds_in("locate"), False
        if actor.role == "learner":
            return actor.seconds_in("report"), not self._learner_warm
        learner = self.ready(LEARNER)
        if learner is None:
            return 0.0, False
        if actor.number in self._silences:
            return self._silences[actor.number], False
        # It can be heard from only while this learner answers.
        heard_for = self._runtime.now() - self._learner_ready_at
        return min(actor.seconds_in("play"), heard_for) - learner.seconds_in("report"), True

    def _handle_failure(self, slot: Slot, failure: ActorFailure) -> None:
        self._remove(slot, unresponsive=failure.kind != "raised")
        history = self._histories[slot]
        history.add(failure.kind, self._runtime.now())
        who = "A worker" if slot[0] == "worker" else f"The {slot[0]}"
        if history.is_hopeless(self.job.recovery.deaths):
            advice = " If it is only slow, raise recovery.frozen_seconds." * (failure.kind == "timed out")
            raise RunFailed(f"{who} died {counted(len(history), 'time')}. The last error:\n{failure}{advice}")
        self._log("restart", f"{who} died, and is being replaced. {failure}")
