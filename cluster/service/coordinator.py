"""The loop that runs a job. It decides when things happen; no experience or weights pass through it."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

from cluster.actors.messages import LearnerReport
from cluster.jobs.changes import differences
from cluster.jobs.job import Job
from cluster.runs.control import RunLease, stop_requested
from cluster.runs.reader import Row, Run
from cluster.runs.status import Progress, State
from cluster.runs.tables import TableWriter
from cluster.service.checkpoint_index import CheckpointIndex
from cluster.service.journal import Journal
from cluster.service.meter import Meter, record_gap
from cluster.service.placement import refuse_what_cannot_fit, refuse_what_cannot_fit_together
from cluster.service.remote import Gauges, RemoteActor, list_nodes
from cluster.service.supervisor import EVALUATOR, LEARNER, Supervisor
from cluster.wording import SLOW_START

_TICK_SECONDS = 0.2
_COMMANDS_SECONDS = 1.0
_EVALUATOR_REST = 4  # times as long as it worked, when it has no CPU of its own
_LONGEST_METRICS_GAP = 10.0
_USUAL_START_SECONDS = 15.0


class Coordinator:
    def __init__(self, run: Run, lease: RunLease, journal: Journal, interrupted: Callable[[], bool]) -> None:
        self._run = run
        self._lease = lease
        self._journal = journal
        self._interrupted = interrupted
        revision = run.revision()
        self._supervisor = Supervisor(
            lease, Job.model_validate(run.job(revision)), journal.log, self._on_actor_ready
        )
        self._index = CheckpointIndex(run)
        self._meter = Meter()
        self._metrics = TableWriter(run.folder, "metrics")
        self._gauges = Gauges(run.name)
        self._stop_requested = False
        self._reported = Progress()
        self._saved_last: Progress | None = None
        # In seconds of training.
        self._checkpointed_at = self._replay_saved_at = self._measured_at = journal.status.seconds
        # In monotonic time.
        self._commands_due = self._evaluation_due = 0.0
        self._start_overdue = time.monotonic() + _USUAL_START_SECONDS
        journal.update(revision=revision)

    @property
    def _job(self) -> Job:
        return self._supervisor.job

    def run(self) -> tuple[State, str]:
        nodes = list_nodes()
        refuse_what_cannot_fit(self._job, nodes)
        refuse_what_cannot_fit_together(self._job, nodes)
        self._tick()
        while (ending := self._ending()) is None:
            self._save_when_due()
            self._evaluate_when_due()
            time.sleep(_TICK_SECONDS)
            self._tick()
            self._read_commands()
        self._finish()
        return ending

    def _ending(self) -> tuple[State, str] | None:
        if key := self._target_met() or self._job.stop.limit_met(self._reported):
            return "finished", self._job.stop.reached(key)
        if self._stop_requested or self._interrupted():
            return "stopped", "Stopped on request."
        return None

    def _target_met(self) -> str | None:
        """Not while an evaluation is under way, whose checkpoint would be deleted as a later one."""
        return None if self._index.evaluating else self._job.stop.target_met(self._index.newest_result)

    def _finish(self) -> None:
        supervisor, index = self._supervisor, self._index
        supervisor.playing = False
        self._journal.update(phase="stopping")
        target_met = self._target_met()

        def saved(progress: Progress) -> None:
            self._saved_last = progress
            if not target_met:
                self._checkpointed(progress)

        while self._saved_last is None and not supervisor.is_waiting(LEARNER):
            if learner := supervisor.ready(LEARNER):
                learner.call("save", not target_met, True, True, then=saved)
            self._tick()
            time.sleep(_TICK_SECONDS / 4)
        final = self._saved_last
        if target_met and index.newest_result:
            index.make_latest(index.newest_result["step"])
            final = self._run.checkpoints.manifest(index.steps[-1])
        while not index.latest_is_evaluated and not supervisor.is_waiting(EVALUATOR):
            self._evaluation_due = 0.0
            self._evaluate_when_due()
            self._tick()
            time.sleep(_TICK_SECONDS / 4)
        if final:
            self._journal.update(step=final.step, games=final.games, seconds=final.seconds)

    def _tick(self) -> None:
        supervisor, journal = self._supervisor, self._journal
        journal.check()
        supervisor.reconcile()
        if learner := supervisor.ready(LEARNER):
            seconds = journal.status.seconds
            with_metrics = seconds - self._measured_at >= record_gap(seconds, _LONGEST_METRICS_GAP)
            workers = {worker.number for worker in supervisor.workers()}
            learner.call(
                "report",
                self._job.stop,
                workers,
                with_metrics,
                then=lambda it: self._on_report(it, with_metrics),
            )
        waiting = supervisor.waiting()
        if waiting and not journal.status.waiting:
            journal.log("waiting", f"For now, {'; '.join(waiting)}.")
        if journal.status.phase == "starting" and not waiting and time.monotonic() > self._start_overdue:
            journal.log("waiting", SLOW_START)
            self._start_overdue = math.inf
        journal.update(
            actors=supervisor.live(),
            waiting=waiting,
            all_started=supervisor.all_started(),
            workers_wanted=self._job.workers.count,
            result=self._index.newest_result,
        )

    def _on_actor_ready(self, actor: RemoteActor, answer: Any) -> None:
        if actor.role == "learner":
            device, device_note = answer
            self._index.reload()
            self._meter = Meter()
            self._journal.update(device=device)
            self._journal.note(f"Learner: {device_note}.")
            actor.call("train")
        elif actor.role == "evaluator":
            self._index.reload()
            self._index.forget_evaluation()
            self._journal.note(f"Evaluator: {answer}")

    def _on_report(self, report: LearnerReport, with_metrics: bool) -> None:
        self._reported = report.progress
        self._supervisor.on_report(report)
        self._meter.add(report)
        self._journal.update(**self._meter.status_fields(self._job.stop))
        if self._supervisor.playing and report.moves:
            self._journal.update(phase="warming up" if report.warm_up < 1 else "training")
        seconds = report.progress.seconds
        # A learner that came back from a checkpoint has an earlier clock.
        self._checkpointed_at = min(self._checkpointed_at, seconds)
        self._measured_at = seconds if with_metrics else min(self._measured_at, seconds)
        if with_metrics:
            self._record(report)

    def _record(self, report: LearnerReport) -> None:
        workers = sum(worker.ready for worker in self._supervisor.workers())
        service = self._meter.rates() | {"workers": workers}
        when = report.progress.model_dump()
        values = {name: value for name, value in (report.metrics | service).items() if math.isfinite(value)}
        self._metrics.append(when | {"metric": name, "value": value} for name, value in values.items())
        self._gauges.set(service | when)
        if "loss" in values:
            self._journal.update(loss=values["loss"])

    def _read_commands(self) -> None:
        if time.monotonic() < self._commands_due:
            return
        self._commands_due = time.monotonic() + _COMMANDS_SECONDS
        self._stop_requested = stop_requested(self._run, self._lease.attempt)
        revision = self._run.revision()
        if revision != self._journal.status.revision:
            job = Job.model_validate(self._run.job(revision))
            for change in differences(self._job, job):
                self._journal.log("scale" if change.key.startswith("workers.") else "change", str(change))
            self._supervisor.revise(job)
            self._journal.update(revision=revision)

    def _save_when_due(self) -> None:
        learner, status, settings = (
            self._supervisor.ready(LEARNER),
            self._journal.status,
            self._job.checkpoints,
        )
        due = status.seconds - self._checkpointed_at >= record_gap(status.seconds, settings.seconds)
        if learner and due and status.step not in self._index.steps and not learner.busy_with("save"):
            with_replay = status.seconds - self._replay_saved_at >= settings.replay_seconds
            learner.call("save", True, with_replay, False, then=self._checkpointed)
            self._checkpointed_at = status.seconds
            if with_replay:
                self._replay_saved_at = status.seconds

    def _checkpointed(self, progress: Progress) -> None:
        self._index.add_checkpoint(progress.step, self._job.checkpoints.keep)

    def _evaluate_when_due(self) -> None:
        evaluator, began = self._supervisor.ready(EVALUATOR), time.monotonic()
        if not evaluator or evaluator.busy_with("evaluate") or began < self._evaluation_due:
            return
        if self._index.latest_is_evaluated:
            return

        def evaluated(rows: list[Row]) -> None:
            self._index.add_results(rows, self._job.checkpoints.keep)
            self._gauges.set({row["metric"]: row["value"] for row in self._run.headline_results(rows)})
            if not self._job.evaluator.cpus:
                worked = time.monotonic() - began - _TICK_SECONDS
                self._evaluation_due = time.monotonic() + _EVALUATOR_REST * worked

        evaluator.call("evaluate", self._index.begin_evaluation(), then=evaluated)
