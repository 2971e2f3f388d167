"""`train --local`: playing, learning and evaluating take turns in one process, with no Ray.

Only counters decide between a play and an update, so one seed gives one run. Clocks decide when to save and to
evaluate, which leaves training as it was.
"""

import bdb
import contextlib
import random
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch

from cluster.jobs.changes import differences
from cluster.jobs.job import Job
from cluster.jobs.stored import new_player, new_trainer
from cluster.runs.control import RunLease, stop_requested
from cluster.runs.reader import Run
from cluster.runs.recovery import restore_latest
from cluster.runs.replay import SavedReplay, write_replay
from cluster.runs.status import Progress, Status
from cluster.runs.tables import TableWriter
from cluster.training.actors.checkpoint_evaluator import CheckpointEvaluator
from cluster.training.actors.league_keeper import LeagueKeeper
from cluster.training.actors.messages import LearnerReport
from cluster.training.checkpoint_index import CheckpointIndex
from cluster.training.coordination.supervisor import actor_seed
from cluster.training.ending import STOPPED, Ending, at_condition, explain
from cluster.training.journal import Journal
from cluster.training.marks import Marks
from cluster.training.meter import Meter, record_gap
from cluster.training.progress import ProgressView
from cluster.training.terminal import StopSignals
from selfplay.acting.experience import Lineup
from selfplay.errors import InputError
from selfplay.networks.definition import Arrays
from selfplay.networks.model import Model
from selfplay.user_code import users_line

_TICK_SECONDS = 0.25
_LONGEST_METRICS_GAP = 10.0
_TRAINING_PER_EVALUATION = 4  # times as long as the last evaluation took


class _Clock:
    """Seconds of training. A stay in a debugger, or a suspension, is not training."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def count(self, work: Callable[[], None]) -> float:
        began, used = time.monotonic(), time.process_time()
        work()
        passed, used = time.monotonic() - began, time.process_time() - used
        # No busy machine slows a process this much.
        spent = used if passed > 1 + 20 * used else passed
        self.seconds += spent
        return spent


class _LocalRun:
    def __init__(self, run: Run, attempt: int, journal: Journal, view: ProgressView) -> None:
        self._run, self._attempt, self._journal, self._view = run, attempt, journal, view
        revision = run.revision()
        self._job = job = Job.model_validate(run.job(revision))
        learner_seed, player_seed = (actor_seed(job.seed, attempt, number) for number in range(2))
        torch.set_num_threads(job.learner.cpus)
        self._evaluator = CheckpointEvaluator(run, job)
        _seed_global_generators(learner_seed)
        self._trainer = new_trainer(run, job, learner_seed)
        restored = restore_latest(run, self._trainer)
        self._player = new_player(run, job, self._trainer.algorithm, player_seed, repeatable=True)
        self._league = job.league and LeagueKeeper(run, job.league, learner_seed)
        self._loaded_step: int | None = None
        self._clock = _Clock(restored.progress.seconds)
        self._trainer.set_limits(job.stop.limits, lambda: self._clock.seconds)
        self._playing_seconds = 0.0
        self._index = CheckpointIndex(run)
        self._meter = Meter()
        self._metrics = TableWriter(run.folder, "metrics")
        self._checkpointed_at = self._replay_saved_at = self._measured_at = self._clock.seconds
        self._evaluation_due = 0.0
        self._marks = Marks(job.checkpoints.every_steps, job.checkpoints.every_games, self._progress())
        journal.update(revision=revision, device=self._trainer.device, all_started=True)
        for note in (*run.record.notes, *restored.notes):
            journal.note(note)
        journal.note(f"Learner: {self._trainer.device_note}.")
        journal.note(f"Evaluator: {self._evaluator.plan.description}")

    def run(self, interrupted: Callable[[], bool]) -> Ending:
        self._save(replay=False)
        if self._league:
            self._set_lineup(self._league.start)
        self._evaluate()
        self._report()
        while not (self._target_met() or self._limit_met() or interrupted() or self._read_commands()):
            tick = time.monotonic() + _TICK_SECONDS
            while time.monotonic() < tick and not (self._limit_met() or self._target_met()):
                self._advance()
            self._report()
            self._save_and_evaluate_when_due()
        return self._finish()

    def _advance(self) -> None:
        if self._trainer.can_update:
            self._clock.count(self._trainer.update)
            if self._league and self._league.is_due(self._trainer.step):
                self._clock.count(partial(self._set_lineup, self._league.advance))
            if self._marks.are_passed(self._progress()):
                since = self._clock.seconds - self._replay_saved_at
                self._save(replay=since >= self._job.checkpoints.replay_seconds)
                if self._job.evaluator.every_checkpoint:
                    self._evaluate()
            return
        try:
            self._playing_seconds += self._clock.count(self._play)
        except (Exception, SystemExit):
            # A game's error leaves the learner sound. One in saving must not hide it.
            with contextlib.suppress(Exception):
                self._save(replay=bool(self._trainer.moves))
            raise

    def _set_lineup(self, choose: Callable[[Progress, Model, Arrays], Lineup]) -> None:
        self._trainer.lineup = choose(self._progress(), self._trainer.model(), self._trainer.state())

    def _play(self) -> None:
        if self._loaded_step != self._trainer.step:
            self._player.load(self._trainer.weights())
            self._loaded_step = self._trainer.step
        self._trainer.add(self._player.play())

    def _progress(self) -> Progress:
        return Progress(step=self._trainer.step, games=self._trainer.games, seconds=self._clock.seconds)

    def _limit_met(self) -> str | None:
        """The last games still get the updates that they paid for."""
        stop = self._job.stop
        if stop.games and self._trainer.can_update:
            stop = stop.model_copy(update={"games": None})
        return stop.limit_met(self._progress())

    def _target_met(self) -> str | None:
        return self._job.stop.target_met(self._index.newest_result)

    def _read_commands(self) -> bool:
        """Whether to stop."""
        self._journal.check()
        if (revision := self._run.revision()) != self._journal.status.revision:
            job = Job.model_validate(self._run.job(revision))
            for change in differences(self._job, job):
                self._journal.log("change", str(change))
            self._job = job
            self._trainer.set_limits(job.stop.limits, lambda: self._clock.seconds)
            self._journal.update(revision=revision)
        return stop_requested(self._run, self._attempt)

    def _report(self, last: bool = False) -> None:
        trainer, journal, progress = self._trainer, self._journal, self._progress()
        since = progress.seconds - self._measured_at
        measuring = since > 0 if last else since >= record_gap(progress.seconds, _LONGEST_METRICS_GAP)
        report = LearnerReport(progress, trainer.moves, trainer.warm_up, self._playing_seconds, {}, {})
        self._meter.add(report, now=progress.seconds)
        journal.update(**self._meter.status_fields(self._job.stop))
        journal.update(phase="warming up" if trainer.warm_up < 1 else "training")
        for note in trainer.notes:
            journal.note(note)
        if measuring:
            self._measured_at = progress.seconds
            values = trainer.take_metrics() | self._meter.rates() | {"workers": 1}
            self._metrics.append(
                progress.model_dump() | {"metric": name, "value": value}
                for name, value in values.items()
                if np.isfinite(value)
            )
            journal.update(loss=values.get("loss", journal.status.loss))
        self._view.show(journal.status)

    def _save_and_evaluate_when_due(self) -> None:
        seconds, settings = self._clock.seconds, self._job.checkpoints
        if seconds - self._checkpointed_at >= settings.gap(record_gap(seconds, settings.seconds)):
            self._save(replay=seconds - self._replay_saved_at >= settings.replay_seconds)
        if seconds >= self._evaluation_due or self._job.evaluator.every_checkpoint:
            self._evaluate()

    def _save(self, replay: bool, checkpoint: bool = True) -> None:
        progress, state = self._progress(), self._trainer.state()
        if checkpoint:
            self._run.checkpoints.publish(progress, self._trainer.model(), state)
            self._index.add_checkpoint(progress.step, self._job.checkpoints.keep)
            self._checkpointed_at = progress.seconds
        if replay:
            write_replay(self._run.folder, SavedReplay(progress, state, self._trainer.replay_state()))
            self._replay_saved_at = progress.seconds
        self._journal.update(**progress.model_dump())

    def _evaluate(self) -> None:
        while not self._index.is_evaluated:
            began = time.process_time()
            with _global_generators_kept():
                rows = self._evaluator.evaluate(self._index.begin_evaluation())
            self._index.add_results(rows, self._job.checkpoints.keep)
            self._evaluation_due = self._clock.seconds + _TRAINING_PER_EVALUATION * (
                time.process_time() - began
            )
        self._journal.update(result=self._index.newest_result)

    def _finish(self) -> Ending:
        self._report(last=True)
        self._journal.update(phase="stopping")
        key = self._target_met()
        self._save(replay=True, checkpoint=not key)
        if key and (result := self._index.newest_result):
            self._index.make_latest(result["step"])
            self._journal.update(**{name: result[name] for name in Progress.model_fields})
        self._evaluate()
        key = key or self._limit_met()
        return at_condition(self._job.stop, key, self._journal.status) if key else STOPPED


def _seed_global_generators(seed: int) -> None:
    """Dropout draws from PyTorch's, and a user's code may draw from any."""
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


@contextlib.contextmanager
def _global_generators_kept() -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[0] if torch.cuda.is_initialized() else []):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def train_locally(lease: RunLease, signals: StopSignals) -> Status:
    """Train in this process until the run ends. An error is recorded and then raised, for a debugger."""
    run, view, threads = lease.open(), ProgressView(redraw=False), torch.get_num_threads()
    # The loop shows progress itself, so that nothing is printed over a debugger's prompt.
    journal = Journal(run, lease.attempt, lambda _: None, view.say)
    try:
        with _global_generators_kept():
            journal.open()
            journal.log(
                "start", f"{'Starting' if lease.attempt == 1 else 'Resuming'} {run.name} in one process."
            )
            ending = _LocalRun(run, lease.attempt, journal, view).run(signals.received)
    except KeyboardInterrupt:
        return journal.close("stopped", "Stopped without waiting for a last checkpoint.")
    except (Exception, SystemExit) as error:
        if isinstance(error.__cause__ or error, bdb.BdbQuit):
            return journal.close("stopped", "Stopped from the debugger.")
        reason = explain(error)
        status = journal.close("failed", reason, bad_input=isinstance(error, InputError))
        foreseen = reason == str(error) and not _users_own(error)
        if foreseen or isinstance(error, SystemExit):  # which would end the process as a success
            return status
        raise
    finally:
        torch.set_num_threads(threads)
    return journal.close(*ending)


def _users_own(error: BaseException) -> BaseException | None:
    """The error in a user's file that an `InputError` reports."""
    cause = error.__cause__
    return (
        cause
        if isinstance(error, InputError) and isinstance(cause, Exception) and users_line(cause)
        else None
    )


@contextlib.contextmanager
def users_own_errors() -> Iterator[None]:
    """Raises such an error itself, so that a post-mortem starts on the user's line."""
    try:
        yield
    except InputError as error:
        if (own := _users_own(error)) is None:
            raise
        own.add_note(str(error))
        raise own from None
