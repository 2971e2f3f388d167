"""The loop that runs a job. It decides when things happen; no experience or weights pass through it."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable
from typing import Any

from cluster.jobs.changes import differences
from cluster.jobs.job import Job
from cluster.runs.control import RunLease, stop_requested
from cluster.runs.reader import Row, Run, figures
from cluster.runs.status import Progress
from cluster.runs.tables import TableWriter
from cluster.training.actors.messages import LearnerReport
from cluster.training.checkpoint_index import CheckpointIndex
from cluster.training.coordination.liveness import SLOW_CALL_FACTOR
from cluster.training.coordination.placement import refuse_what_cannot_fit, refuse_what_cannot_fit_together
from cluster.training.coordination.remote import ActorGroup, RemoteActor
from cluster.training.coordination.runtime import Runtime
from cluster.training.coordination.supervisor import EVALUATOR, Supervisor
from cluster.training.ending import STOPPED, Ending, at_condition
from cluster.training.journal import Journal
from cluster.training.meter import Meter, record_gap
from cluster.wording import SLOW_START

_TICK_SECONDS = 0.2
_EVALUATOR_REST = 4  # times as long as it worked, when it has no CPU of its own
_LONGEST_METRICS_GAP = 10.0
_USUAL_START_SECONDS = 15.0


class Coordinator:
    def __init__(
        self, runtime: Runtime, run: Run, lease: RunLease, journal: Journal, interrupted: Callable[[], bool]
    ) -> None:
        self._runtime = runtime
        self._run = run
        self._lease = lease
        self._journal = journal
        self._interrupted = interrupted
        revision = run.revision()
        job = Job.model_validate(run.job(revision))
        self._supervisor = Supervisor(runtime, lease, job, journal.log, self._on_actor_ready)
        self._index = CheckpointIndex(run)
        self._meter = Meter()
        self._metrics = TableWriter(run.folder, "metrics")
        self._stop_requested = False
        self._report: LearnerReport | None = None
        """The newest from the learner that is there now."""
        # In seconds of training.
        self._checkpointed_at = self._replay_saved_at = self._measured_at = journal.status.seconds
        # In the runtime's time.
        self._commands_due = self._evaluation_due = self._report_due = 0.0
        self._start_overdue = runtime.now() + _USUAL_START_SECONDS
        journal.update(revision=revision)

    @property
    def _job(self) -> Job:
        return self._supervisor.job

    def run(self) -> Ending:
        """Raises what fails the run, after a last checkpoint if the learner can still write one."""
        nodes = self._runtime.nodes()
        refuse_what_cannot_fit(self._job, nodes)
        refuse_what_cannot_fit_together(self._job, nodes)
        with contextlib.closing(self._supervisor):
            try:
                self._supervisor.reconcile()
                while True:
                    self._train()
                    if ending := self._finish():
                        return ending
            except Exception:
                with contextlib.suppress(Exception):  # the first error is the one to tell
                    self._save_after_failure()
                raise

    def _train(self) -> None:
        self._supervisor.roles = {"learner", "evaluator", "inference", "worker"}
        while not (self._target_met() or self._limit_met() or self._told_to_stop()):
            self._save_when_due()
            self._evaluate_when_due(baseline_first=True)
            self._tick()
            self._read_commands()

    def _target_met(self) -> str | None:
        """Not while an evaluation is under way, whose checkpoint would be deleted as a later one."""
        return None if self._index.evaluating else self._job.stop.target_met(self._index.newest_result)

    def _limit_met(self) -> str | None:
        report = self._report
        return self._job.stop.limit_met(report.progress) if report and report.halted else None

    def _told_to_stop(self) -> bool:
        return self._stop_requested or self._interrupted()

    def _finish(self) -> Ending | None:
        """None if the learner dies with its last updates unsaved, so that the limit is no longer met."""
        supervisor, index = self._supervisor, self._index
        target, limit, result = self._target_met(), self._limit_met(), index.newest_result
        supervisor.roles -= {"worker", "inference"}
        self._journal.update(phase="stopping")
        saved: list[Progress] = []
        while not saved and not supervisor.lacks_room_for_learners():
            if limit and not target and not self._limit_met():
                self._journal.update(phase="starting")
                return None
            if supervisor.learners:
                supervisor.learners.call("save", not target, True, True, then=saved.extend)
            self._tick()
        supervisor.roles.discard("learner")
        index.reload()
        if target and result:
            index.make_latest(result["step"])
        elif saved:
            self._checkpointed(saved)
        final = saved[0] if saved and not target else self._latest_checkpoint()
        self._journal.update(step=final.step, games=final.games, seconds=final.seconds)
        self._evaluate_last()
        key = target or limit
        return at_condition(self._job.stop, key, self._journal.status) if key else STOPPED

    def _latest_checkpoint(self) -> Progress:
        return self._run.checkpoints.manifest(self._index.steps[-1]) if self._index.steps else Progress()

    def _evaluate_last(self) -> None:
        """Someone who asks for a stop waits for one evaluator's allowance at most, not for its replacements'."""
        deadline = math.inf
        while not self._index.is_evaluated:
            now = self._runtime.now()
            if self._told_to_stop():
                deadline = min(deadline, now + SLOW_CALL_FACTOR * self._job.recovery.frozen_seconds)
            if now > deadline or self._supervisor.is_waiting(EVALUATOR):
                self._journal.note("The last checkpoint has no result. `selfplay evaluate` adds it.")
                break
            self._evaluation_due = 0.0
            self._evaluate_when_due()
            self._tick()
            self._stop_requested |= stop_requested(self._run, self._lease.attempt)
        self._journal.update(result=self._index.newest_result)

    def _save_after_failure(self) -> None:
        supervisor = self._supervisor
        learners = supervisor.learners
        if learners is None or "learner" not in supervisor.roles:
            return
        supervisor.roles = {"learner"}
        self._journal.update(phase="stopping")
        saved: list[Progress] = []
        while not saved and supervisor.learners is learners:
            learners.call("save", True, True, True, then=saved.extend)
            self._runtime.wait(_TICK_SECONDS)
            supervisor.reconcile()
        if saved:
            self._journal.update(**saved[0].model_dump())

    def _tick(self) -> None:
        supervisor, journal = self._supervisor, self._journal
        self._runtime.wait(_TICK_SECONDS)
        journal.check()
        supervisor.reconcile()
        for note in supervisor.notes:
            journal.note(note)
        if supervisor.learners:
            self._ask_for_report(supervisor.learners)
        else:
            self._report = None
            journal.update(
                games_per_second=0.0, steps_per_second=0.0, moves_per_second=0.0, seconds_left=None
            )
        waiting = supervisor.waiting()
        if waiting and not journal.status.waiting:
            journal.log("waiting", f"For now, {'; '.join(waiting)}.")
        if journal.status.phase == "starting" and not waiting and self._runtime.now() > self._start_overdue:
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
            device, notes = answer
            self._index.reload()
            self._meter = Meter()
            self._journal.update(device=device)
            for note in notes:
                self._journal.note(note)
            actor.call("train")
        elif actor.role == "evaluator":
            self._index.reload()
            self._index.forget_evaluation()
            self._journal.note(f"Evaluator: {answer}")

    def _ask_for_report(self, learners: ActorGroup) -> None:
        now, seconds = self._runtime.now(), self._journal.status.seconds
        if now < self._report_due or learners.busy_with("report"):
            return
        self._report_due = now + _TICK_SECONDS
        with_metrics = seconds - self._measured_at >= record_gap(seconds, _LONGEST_METRICS_GAP)
        workers = {worker.number for worker in self._supervisor.workers() if worker.busy_with("play")}
        learners.call(
            "report", self._job.stop, workers, with_metrics, then=lambda it: self._on_report(it, with_metrics)
        )

    def _on_report(self, reports: list[LearnerReport], with_metrics: bool) -> None:
        """The first learner speaks for all, but each knows its own workers."""
        self._report = report = dataclasses.replace(
            reports[0],
            warm_up=min(each.warm_up for each in reports),
            silences={worker: seconds for each in reports for worker, seconds in each.silences.items()},
        )
        self._supervisor.liveness.on_report(report)
        for note in report.notes:
            self._journal.note(note)
        self._meter.add(report, self._runtime.now())
        self._journal.update(**self._meter.status_fields(self._job.stop))
        if "worker" in self._supervisor.roles and (report.moves or report.progress.step):
            self._journal.update(phase="warming up" if report.warm_up < 1 else "training")
        for saved in report.checkpointed:
            self._checkpointed([saved])
            self._checkpointed_at = saved.seconds
        seconds = report.progress.seconds
        # A learner that came back from a checkpoint has an earlier clock.
        self._checkpointed_at = min(self._checkpointed_at, seconds)
        self._replay_saved_at = min(self._replay_saved_at, seconds)
        self._measured_at = seconds if with_metrics else min(self._measured_at, seconds)
        if with_metrics:
            self._record(report)

    def _record(self, report: LearnerReport) -> None:
        workers = sum(worker.ready for worker in self._supervisor.workers())
        service = self._meter.rates() | {"workers": workers}
        when = report.progress.model_dump()
        values = {name: value for name, value in (report.metrics | service).items() if math.isfinite(value)}
        self._metrics.append(when | {"metric": name, "value": value} for name, value in values.items())
        self._runtime.set_gauges(service | when)
        if "loss" in values:
            self._journal.update(loss=values["loss"])

    def _read_commands(self) -> None:
        if self._runtime.now() < self._commands_due:
            return
        self._commands_due = self._runtime.now() + self._run.folder.polling_seconds
        self._stop_requested = stop_requested(self._run, self._lease.attempt)
        revision = self._run.revision()
        if revision != self._journal.status.revision:
            job = Job.model_validate(self._run.job(revision))
            for change in differences(self._job, job):
                self._journal.log("scale" if change.key.startswith("workers.") else "change", str(change))
            self._supervisor.revise(job)
            self._journal.update(revision=revision)

    def _save_when_due(self) -> None:
        learners, status = self._supervisor.learners, self._journal.status
        if not learners or not self._report or learners.busy_with("save") or status.step in self._index.steps:
            return
        settings = self._job.checkpoints
        gap = settings.gap(record_gap(status.seconds, settings.seconds))
        due = status.seconds - self._checkpointed_at >= gap
        with_replay = status.seconds - self._replay_saved_at >= settings.replay_seconds
        # With no workers, and no records left to learn, the clock stands still, so no save would ever come due.
        records = self._job.records
        is_paused = not (self._job.workers.count or (records and status.step < (records.steps or 0)))
        if due or with_replay or is_paused:
            learners.call("save", True, with_replay, False, then=self._checkpointed)
            self._checkpointed_at = status.seconds
            if with_replay:
                self._replay_saved_at = status.seconds

    def _checkpointed(self, saved: list[Progress]) -> None:
        self._index.add_checkpoint(saved[0].step, self._job.checkpoints.keep)

    def _evaluate_when_due(self, baseline_first: bool = False) -> None:
        evaluator, began = self._supervisor.ready(EVALUATOR), self._runtime.now()
        if not evaluator or evaluator.busy_with("evaluate") or began < self._evaluation_due:
            return
        if self._index.is_evaluated:
            return

        def evaluated(rows: list[Row]) -> None:
            self._index.add_results(rows, self._job.checkpoints.keep)
            for row in self._run.headline_results(rows):
                self._runtime.set_gauges(figures(row))
            if not (self._job.evaluator.cpus or self._job.evaluator.every_checkpoint):
                now = self._runtime.now()
                self._evaluation_due = now + _EVALUATOR_REST * (now - began)

        evaluator.call("evaluate", self._index.begin_evaluation(baseline_first), then=evaluated)
