"""Keeping the actors that the job asks for: placing, starting, scaling and replacing them."""

from __future__ import annotations

import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cluster.actors.messages import LearnerReport
from cluster.errors import RunFailed
from cluster.jobs.job import Job
from cluster.runs.control import RunLease
from cluster.runs.status import LiveActor, Role
from cluster.service.placement import Node, choose_node, choose_preemption, explain_wait, request_for
from cluster.service.remote import ActorFailure, RemoteActor, list_nodes
from cluster.wording import counted

Slot = tuple[Role, int]
LEARNER: Slot = ("learner", 0)
EVALUATOR: Slot = ("evaluator", 0)

_STARTING_ALLOWANCE = 5  # a first call may compile for minutes
_DEATHS_REMEMBERED_SECONDS = 600
_MOST_ERRORS = 3
_NODE_POLL_SECONDS = 1.0
_PLACING_SECONDS = 30.0


@dataclass
class _History:
    """Of one slot, across the actors that have filled it."""

    deaths: list[tuple[float, bool]] = field(default_factory=list)
    """When, and whether by an error of its own."""
    timeout_factor: int = 1
    """Doubles each time that one seems frozen, in case the work is just slow."""


def actor_seed(job_seed: int, attempt: int, number: int) -> int:
    return int(np.random.SeedSequence([job_seed, attempt, number]).generate_state(1)[0] >> 1)


class Supervisor:
    def __init__(
        self,
        lease: RunLease,
        job: Job,
        log: Callable[[str, str], None],
        on_ready: Callable[[RemoteActor, Any], None],
    ) -> None:
        self.job = job
        self.playing = True
        """False once the run is ending, and needs no workers."""
        self._lease = lease
        self._log = log
        self._on_ready = on_ready
        self._actors: dict[Slot, RemoteActor] = {}
        self._histories: dict[Slot, _History] = defaultdict(_History)
        self._numbers = itertools.count()
        self._silences: Mapping[int, float] = {}
        self._learner_warm = False
        self._nodes: list[Node] = []
        self._unplaced: set[Slot] = set()
        self._next_node_poll = 0.0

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
        """Take the learner's word on how long each worker has been silent."""
        self._silences = report.silences
        self._learner_warm |= "loss" in report.metrics

    def reconcile(self) -> None:
        for slot, actor in list(self._actors.items()):
            try:
                actor.collect()
                self._check_responsive(slot, actor)
            except ActorFailure as death:
                self._handle_failure(slot, death)
        slots = self._slots()
        for slot in self._actors.keys() - set(slots):
            self._actors.pop(slot).kill()
        unplaced = any(slot not in self._actors or not self._actors[slot].live for slot in slots)
        if unplaced and time.monotonic() >= self._next_node_poll:
            self._nodes = list_nodes()
            self._next_node_poll = time.monotonic() + _NODE_POLL_SECONDS
            self._fill(slots)
        if learner := self.ready(LEARNER):
            for worker in self.workers():
                if worker.ready:
                    worker.call("play", learner.handle, worker.number)

    def revise(self, job: Job) -> None:
        """Workers whose settings changed are started again."""
        if job.workers.model_dump(exclude={"count"}) != self.job.workers.model_dump(exclude={"count"}):
            self._remove_workers(lambda worker: True)
        self.job = job

    def _slots(self) -> list[Slot]:
        workers = self.job.workers.count if self.playing else 0
        return [LEARNER, EVALUATOR, *(("worker", index) for index in range(workers))]

    def _fill(self, slots: list[Slot]) -> None:
        crowding = Counter(worker.node for worker in self.workers() if worker.node)
        self._unplaced.clear()
        for slot in slots:
            role = slot[0]
            if slot not in self._actors:
                request = request_for(role, self.job, self._nodes)
                node = choose_node(self._nodes, request, crowding)
                if node:
                    node.take(request)
                    crowding[node.id] += role == "worker"
                elif not request["CPU"]:
                    self._unplaced.add(slot)  # Ray would not let it wait, but put it on the head
                    continue
                self._launch(slot, RemoteActor(role, next(self._numbers), request, node))
            if role != "worker" and self.is_waiting(slot) and self._preempt_workers_for(self._actors[slot]):
                return

    def _preempt_workers_for(self, actor: RemoteActor) -> bool:
        """Workers are no use without a learner, so they give up their place to it, and wait in turn."""
        placed = [(worker.node, worker.request) for worker in self.workers() if worker.live]
        node, count = choose_preemption(self._nodes, actor.request, placed)
        if node is None:
            return False
        leaving = [worker for worker in self.workers() if worker.node == node][:count]
        self._log("scale", f"Making room for the {actor.role}, in place of {counted(count, 'worker')}.")
        self._remove_workers(lambda worker: worker.node is None or worker in leaving)
        actor.head_for(node)
        return True

    def _remove_workers(self, chosen: Callable[[RemoteActor], bool]) -> None:
        for slot, actor in list(self._actors.items()):
            if actor.role == "worker" and chosen(actor):
                self._actors.pop(slot).kill()
        self._next_node_poll = time.monotonic() + _NODE_POLL_SECONDS

    def _launch(self, slot: Slot, actor: RemoteActor) -> None:
        def started(answer: Any) -> None:
            actor.ready = True
            self._on_ready(actor, answer)

        def located(live: LiveActor) -> None:
            actor.live, actor.node = live, live.node
            seed = actor_seed(self.job.seed, self._lease.attempt, actor.number)
            actor.call("start", self._lease, self.job, seed, then=started)

        self._actors[slot] = actor
        actor.call("locate", then=located)

    def _check_responsive(self, slot: Slot, actor: RemoteActor) -> None:
        allowed = self.job.recovery.frozen_seconds * self._histories[slot].timeout_factor
        if actor.live is None:
            if time.monotonic() - actor.headed_since > _PLACING_SECONDS:
                actor.node = None  # something else took its place first
            return
        silence, starting = self._silence(actor)
        if silence > allowed * (_STARTING_ALLOWANCE if starting else 1):
            self._histories[slot].timeout_factor *= 2
            raise ActorFailure(f"It was frozen, with no sign of life for {silence:.0f} s.")

    def _silence(self, actor: RemoteActor) -> tuple[float, bool]:
        """For how many seconds, and whether it may still be compiling."""
        if actor.role == "evaluator":
            actor.call("locate")
            return actor.seconds_in("locate"), not actor.ready
        if not actor.ready:
            return actor.seconds_in("start"), True
        if actor.role == "learner":
            return actor.seconds_in("report"), not self._learner_warm
        if actor.number in self._silences:
            return self._silences[actor.number], False
        return actor.seconds_in("play"), True

    def _handle_failure(self, slot: Slot, death: ActorFailure) -> None:
        actor = self._actors.pop(slot)
        actor.kill()
        now = time.monotonic()
        self._next_node_poll = now + _NODE_POLL_SECONDS  # by then Ray shows its resources as free
        if actor.role == "learner":
            self._silences, self._learner_warm = {}, False
        history = self._histories[slot]
        history.deaths = [each for each in history.deaths if now - each[0] < _DEATHS_REMEMBERED_SECONDS]
        history.deaths.append((now, death.raised))
        who = "A worker" if actor.role == "worker" else f"The {actor.role}"
        errors = sum(raised for _, raised in history.deaths)
        if len(history.deaths) >= self.job.recovery.deaths or errors >= _MOST_ERRORS:
            raise RunFailed(f"{who} died {counted(len(history.deaths), 'time')}. The last error:\n{death}")
        self._log("restart", f"{who} died, and is being replaced. {death}")
