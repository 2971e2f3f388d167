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
from cluster.service.member import Death, Member, survey_nodes
from cluster.service.placement import Node, choose_node, explain_wait, request_for, who_gives_way
from cluster.wording import counted

Seat = tuple[Role, int]
LEARNER: Seat = ("learner", 0)
EVALUATOR: Seat = ("evaluator", 0)

_STARTING_ALLOWANCE = 5  # a first call may compile for minutes
_DEATHS_REMEMBERED_SECONDS = 600
_MOST_ERRORS = 3
_SURVEY_SECONDS = 1.0
_PLACING_SECONDS = 30.0


@dataclass
class _History:
    """Of one seat, across the actors that have filled it."""

    deaths: list[tuple[float, bool]] = field(default_factory=list)
    """When, and whether by an error of its own."""
    patience: int = 1
    """Doubles each time that one seems frozen, in case the work is just slow."""


def actor_seed(job_seed: int, attempt: int, number: int) -> int:
    return int(np.random.SeedSequence([job_seed, attempt, number]).generate_state(1)[0] >> 1)


class Crew:
    def __init__(
        self,
        lease: RunLease,
        job: Job,
        log: Callable[[str, str], None],
        on_ready: Callable[[Member, Any], None],
    ) -> None:
        self.job = job
        self.playing = True
        """False once the run is ending, and needs no workers."""
        self._lease = lease
        self._log = log
        self._on_ready = on_ready
        self._members: dict[Seat, Member] = {}
        self._histories: dict[Seat, _History] = defaultdict(_History)
        self._numbers = itertools.count()
        self._silences: Mapping[int, float] = {}
        self._learner_warm = False
        self._nodes: list[Node] = []
        self._homeless: set[Seat] = set()
        self._next_survey = 0.0

    def ready(self, seat: Seat) -> Member | None:
        member = self._members.get(seat)
        return member if member and member.ready else None

    def is_waiting(self, seat: Seat) -> bool:
        """There is no room for it in the cluster."""
        member = self._members.get(seat)
        return member.node is None if member else seat in self._homeless

    def workers(self) -> list[Member]:
        return [member for member in self._members.values() if member.role == "worker"]

    def live(self) -> list[LiveActor]:
        return [member.live for _, member in sorted(self._members.items()) if member.live]

    def waiting(self) -> list[str]:
        counts = Counter(seat[0] for seat in self._seats() if self.is_waiting(seat))
        paused = [] if self.job.workers.count else ["nothing is played, because workers.count is 0"]
        return paused + [
            explain_wait(role, count, request_for(role, self.job), self._nodes)
            for role, count in counts.items()
        ]

    def all_started(self) -> bool:
        """Every actor that has a place is ready, and so has proved that it sees the storage."""
        return all(self.ready(seat) or self.is_waiting(seat) for seat in self._seats())

    def hear(self, report: LearnerReport) -> None:
        """Take the learner's word on how long each worker has been silent."""
        self._silences = report.silences
        self._learner_warm |= "loss" in report.metrics

    def tend(self) -> None:
        for seat, member in list(self._members.items()):
            try:
                member.collect()
                self._check_awake(seat, member)
            except Death as death:
                self._bury(seat, death)
        seats = self._seats()
        for seat in self._members.keys() - set(seats):
            self._members.pop(seat).kill()
        unplaced = any(seat not in self._members or not self._members[seat].live for seat in seats)
        if unplaced and time.monotonic() >= self._next_survey:
            self._nodes = survey_nodes()
            self._next_survey = time.monotonic() + _SURVEY_SECONDS
            self._fill(seats)
        if learner := self.ready(LEARNER):
            for worker in self.workers():
                if worker.ready:
                    worker.call("play", learner.handle, worker.number)

    def revise(self, job: Job) -> None:
        """Workers whose settings changed are started again."""
        if job.workers.model_dump(exclude={"count"}) != self.job.workers.model_dump(exclude={"count"}):
            self._dismiss_workers(lambda worker: True)
        self.job = job

    def _seats(self) -> list[Seat]:
        workers = self.job.workers.count if self.playing else 0
        return [LEARNER, EVALUATOR, *(("worker", index) for index in range(workers))]

    def _fill(self, seats: list[Seat]) -> None:
        crowding = Counter(worker.node for worker in self.workers() if worker.node)
        self._homeless.clear()
        for seat in seats:
            role = seat[0]
            if seat not in self._members:
                request = request_for(role, self.job, self._nodes)
                node = choose_node(self._nodes, request, crowding)
                if node:
                    node.take(request)
                    crowding[node.id] += role == "worker"
                elif not request["CPU"]:
                    self._homeless.add(seat)  # Ray would not let it wait, but put it on the head
                    continue
                self._hire(seat, Member(role, next(self._numbers), request, node))
            if role != "worker" and self.is_waiting(seat) and self._make_room(self._members[seat]):
                return

    def _make_room(self, member: Member) -> bool:
        """Workers are no use without a learner, so they give up their place to it, and wait in turn."""
        placed = [(worker.node, worker.request) for worker in self.workers() if worker.live]
        node, count = who_gives_way(self._nodes, member.request, placed)
        if node is None:
            return False
        leaving = [worker for worker in self.workers() if worker.node == node][:count]
        self._log("scale", f"Making room for the {member.role}, in place of {counted(count, 'worker')}.")
        self._dismiss_workers(lambda worker: worker.node is None or worker in leaving)
        member.head_for(node)
        return True

    def _dismiss_workers(self, chosen: Callable[[Member], bool]) -> None:
        for seat, member in list(self._members.items()):
            if member.role == "worker" and chosen(member):
                self._members.pop(seat).kill()
        self._next_survey = time.monotonic() + _SURVEY_SECONDS

    def _hire(self, seat: Seat, member: Member) -> None:
        def started(answer: Any) -> None:
            member.ready = True
            self._on_ready(member, answer)

        def located(live: LiveActor) -> None:
            member.live, member.node = live, live.node
            seed = actor_seed(self.job.seed, self._lease.attempt, member.number)
            member.call("start", self._lease, self.job, seed, then=started)

        self._members[seat] = member
        member.call("locate", then=located)

    def _check_awake(self, seat: Seat, member: Member) -> None:
        allowed = self.job.recovery.frozen_seconds * self._histories[seat].patience
        if member.live is None:
            if time.monotonic() - member.headed_since > _PLACING_SECONDS:
                member.node = None  # something else took its place first
            return
        silence, starting = self._silence(member)
        if silence > allowed * (_STARTING_ALLOWANCE if starting else 1):
            self._histories[seat].patience *= 2
            raise Death(f"It was frozen, with no sign of life for {silence:.0f} s.")

    def _silence(self, member: Member) -> tuple[float, bool]:
        """For how many seconds, and whether it may still be compiling."""
        if member.role == "evaluator":
            member.call("locate")
            return member.seconds_in("locate"), not member.ready
        if not member.ready:
            return member.seconds_in("start"), True
        if member.role == "learner":
            return member.seconds_in("report"), not self._learner_warm
        if member.number in self._silences:
            return self._silences[member.number], False
        return member.seconds_in("play"), True

    def _bury(self, seat: Seat, death: Death) -> None:
        member = self._members.pop(seat)
        member.kill()
        now = time.monotonic()
        self._next_survey = now + _SURVEY_SECONDS  # by then Ray shows its resources as free
        if member.role == "learner":
            self._silences, self._learner_warm = {}, False
        history = self._histories[seat]
        history.deaths = [each for each in history.deaths if now - each[0] < _DEATHS_REMEMBERED_SECONDS]
        history.deaths.append((now, death.raised))
        who = "A worker" if member.role == "worker" else f"The {member.role}"
        errors = sum(raised for _, raised in history.deaths)
        if len(history.deaths) >= self.job.recovery.deaths or errors >= _MOST_ERRORS:
            raise RunFailed(f"{who} died {counted(len(history.deaths), 'time')}. The last error:\n{death}")
        self._log("restart", f"{who} died, and is being replaced. {death}")
