"""One learner of a run: its trainer, its clock and its limits. All of it belongs to one thread.

Of several, the first leads. It alone restores and writes checkpoints, meets limits and measures a league, and at each
`advance` it tells the others whether to step.
"""

import json
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np
import safetensors.numpy

from cluster.jobs.job import Checkpointing, Stop
from cluster.runs.checkpoints import encode
from cluster.runs.reader import Run
from cluster.runs.recovery import Restored, restore_latest, restore_shard
from cluster.runs.replay import SavedReplay, write_replay
from cluster.runs.status import Progress
from cluster.training.actors.league_keeper import LeagueKeeper
from cluster.training.actors.messages import LearnerReport
from cluster.training.marks import Marks
from learner.training.peers import Peers
from learner.training.trainer import Trainer
from selfplay.acting.experience import Experience, Lineup


class _Stopwatch:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._started: float | None = None

    def seconds(self) -> float:
        return self._seconds + (0.0 if self._started is None else time.monotonic() - self._started)

    def start(self) -> None:
        if self._started is None:
            self._started = time.monotonic()

    def stop(self) -> None:
        self._seconds, self._started = self.seconds(), None


class LearnerCore:
    """Goes on from the run's latest checkpoint."""

    def __init__(
        self, run: Run, trainer: Trainer, stop: Stop, league: LeagueKeeper | None = None, rank: int = 0
    ) -> None:
        self.trainer = trainer
        self._run, self._stop, self._league, self._rank = run, stop, league, rank
        restored = Restored(Progress(), []) if rank else restore_latest(run, trainer)
        self.notes = [*run.record.notes, *restored.notes]
        self._clock = _Stopwatch(restored.progress.seconds)
        trainer.set_limits(stop.limits, self._clock.seconds)
        self._halted = self._takes_no_more = False
        self.idle_seconds = 0.0
        self.measuring: Future[Lineup] | None = None
        """Training waits meanwhile, so that each stretch of it has one lineup."""
        self._marks: Marks | None = None
        self._writer = ThreadPoolExecutor(1)  # one, so that two saves of one step never meet
        self._counted: deque[Future[Progress]] = deque()

    def checkpoint_at(self, settings: Checkpointing) -> None:
        """The coordinator asks for checkpoints by the clock, but only a learner can stop at an exact count."""
        if not self._rank:
            self._marks = Marks(settings.every_steps, settings.every_games, self.progress())

    def start_league(self) -> None:
        if self._league:
            self.trainer.lineup = self._league.start(
                self.progress(), self.trainer.model(), self.trainer.state()
            )

    def join(self, peers: Peers) -> None:
        state = peers.broadcast(b"" if self._rank else encode(self.trainer.state()))
        self.trainer.join(peers, safetensors.numpy.load(state))
        self._share_lineup()
        if self._rank:
            restore_shard(self._run, self.trainer, self._rank)

    def progress(self) -> Progress:
        return Progress(step=self.trainer.step, games=self.trainer.games, seconds=self._clock.seconds())

    def may_add(self) -> bool:
        self._check_limits()
        return not (self._halted or self._takes_no_more) and self.trainer.has_room

    def add(self, experience: Experience) -> None:
        self._clock.start()
        self.trainer.add(experience)

    def advance(self) -> bool:
        """Makes an update if one is due, and says whether it did."""
        self._check_limits()
        trainer, measuring = self.trainer, self.measuring
        signals = [self._halted, self._takes_no_more, bool(measuring), bool(measuring and measuring.done())]
        self._halted, self._takes_no_more, waits, has_measured = trainer.synchronize(signals)
        if has_measured:
            trainer.lineup, self.measuring = measuring.result() if measuring else None, None
            self._share_lineup()
        elif waits:
            return False
        if self._halted or not trainer.can_update:
            return False
        self._clock.start()  # updates on records come before any game
        trainer.update()
        if self._marks and self._marks.are_passed(self.progress()):
            wait(self._counted)  # or slow storage would let copies pile up
            self._counted.append(self.save(checkpoint=True, replay=False))
        if self._league and self._league.is_due(trainer.step):
            now = self.progress(), trainer.model(), trainer.state()
            self.measuring = (thread := ThreadPoolExecutor(1)).submit(self._league.advance, *now)
            thread.shutdown(wait=False)
        return True

    def _check_limits(self) -> None:
        """Halts at a limit, without waiting for the coordinator to hear of it."""
        if not self._rank:
            key = self._stop.limit_met(self.progress())
            self._takes_no_more = key is not None
            # The last games have paid for updates, which are still to be made.
            if key and not (key == "games" and self.trainer.can_update):
                self.halt()

    def _share_lineup(self) -> None:
        if peers := self.trainer.train_state.peers:
            lineup = self.trainer.lineup
            shared = json.loads(peers.broadcast(json.dumps(lineup, default=np.ndarray.tolist).encode()))
            self.trainer.lineup = shared and Lineup(tuple(shared[0]), np.array(shared[1]))

    def report(self, stop: Stop, has_workers: bool, with_metrics: bool) -> LearnerReport:
        """Also takes the stop conditions now in force. With no workers, time stops."""
        trainer = self.trainer
        if stop != self._stop:
            self._stop, self._halted = stop, False
            trainer.set_limits(stop.limits, self._clock.seconds)
        self._check_limits()
        if not has_workers and not trainer.can_update:
            self._clock.stop()
        metrics = trainer.take_metrics() if with_metrics else {}
        written = []
        while self._counted and self._counted[0].done():
            written.append(self._counted.popleft().result())
        return LearnerReport(
            self.progress(),
            trainer.moves,
            trainer.warm_up,
            self.idle_seconds,
            {},
            metrics,
            self._halted,
            trainer.notes,
            written,
        )

    def halt(self) -> None:
        self._halted = True
        self._clock.stop()

    def save(self, checkpoint: bool, replay: bool) -> Future[Progress]:
        """Takes copies at once, and writes them while training goes on."""
        trainer, progress = self.trainer, self.progress()
        model, state = (None, {}) if self._rank else (trainer.model(), trainer.state())
        saved = SavedReplay(progress, state, trainer.replay_state(), trainer.learners) if replay else None

        def write() -> Progress:
            if checkpoint and model:
                self._run.checkpoints.publish(progress, model, state)
            if saved:
                write_replay(self._run.folder, saved, self._rank)
            return progress

        return self._writer.submit(write)
