"""The learner: trains, serves the workers and saves, all on one event loop, so the trainer needs no lock."""

import asyncio
import time
from collections.abc import Callable, Collection
from typing import Any, NoReturn

from cluster.actors.league_keeper import LeagueKeeper
from cluster.actors.messages import LearnerReport, Reply
from cluster.jobs.job import Stop
from cluster.runs.reader import Run
from cluster.runs.recovery import restore_latest
from cluster.runs.replay import SavedReplay, write_replay
from cluster.runs.status import Progress
from learner.trainer import Trainer
from selfplay.acting.experience import Experience, Lineup, Weights
from selfplay.networks.definition import Arrays
from selfplay.networks.model import Model

# A call takes several turns of the event loop, and with one turn per update each would wait for an update.
_LOOP_TURNS = 8
# A call costs the learner up to a millisecond however little it carries, so many workers each call less often.
MOST_EXCHANGES_PER_SECOND = 200
# Copying weights to the host waits for the GPU, so there each version serves for a while.
GPU_PUBLISHING_SECONDS = 0.05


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


class LearnerLoop:
    """Goes on from the run's latest checkpoint. `publish` turns weights into a handle for the workers."""

    def __init__(
        self,
        run: Run,
        trainer: Trainer,
        stop: Stop,
        publish: Callable[[Weights], Any],
        league: LeagueKeeper | None = None,
    ) -> None:
        self._run = run
        self._league = league
        self._trainer = trainer
        self._stop = stop
        self._publish = publish
        self._published: tuple[int, Any] | None = None
        self._publishing_due = 0.0
        restored = restore_latest(run, trainer)
        self.notes = [*run.record.notes, *restored.notes]
        self._clock = _Stopwatch(restored.progress.seconds)
        trainer.set_limits(stop.limits, self._clock.seconds)
        self._halted = False
        self._idle_seconds = 0.0
        self._idle_since: float | None = None
        self._answered: dict[int, float | None] = {}
        self._fed = asyncio.Event()
        self._room = asyncio.Event()
        self._measuring = asyncio.Lock()
        self._turn = asyncio.Lock()  # first come, first served

    def progress(self) -> Progress:
        return Progress(step=self._trainer.step, games=self._trainer.games, seconds=self._clock.seconds())

    def _limit(self) -> str | None:
        """Halts at a limit, without waiting for the coordinator to hear of it."""
        key = self._stop.limit_met(self.progress())
        # The last games have paid for updates, which are still to be made.
        if key and not (key == "games" and self._trainer.can_update):
            self.halt()
        return key

    def _may_update(self) -> bool:
        self._limit()
        return not self._halted and self._trainer.can_update

    def _may_add(self) -> bool:
        return not self._limit() and not self._halted and self._trainer.has_room

    async def train(self) -> NoReturn:
        while True:
            while not self._may_update():
                await self._wait_for_experience()
            self._clock.start()  # updates on records come before any game
            self._trainer.update()
            if self._league and self._league.is_due(self._trainer.step):
                await self._set_lineup(self._league.advance)
            if self._trainer.has_room:
                self._room.set()
            for _ in range(_LOOP_TURNS):
                await asyncio.sleep(0)

    async def start_league(self) -> None:
        if self._league:
            await self._set_lineup(self._league.start)

    async def _set_lineup(self, choose: Callable[[Progress, Model, Arrays], Lineup]) -> None:
        """Training waits meanwhile, so that each stretch of it has one lineup."""
        async with self._measuring:
            now = self.progress(), self._trainer.model(), self._trainer.state()
            self._trainer.lineup = await asyncio.to_thread(choose, *now)

    async def _wait_for_experience(self) -> None:
        self._fed.clear()
        self._idle_since = time.monotonic()
        await self._fed.wait()
        self._idle_seconds += time.monotonic() - self._idle_since
        self._idle_since = None

    async def exchange(self, worker: int, batch: list[Experience], version: int | None) -> Reply:
        """Answers once the trainer has taken the batch, which is what holds a fast worker back."""
        held = self._turn.locked() or self._trainer.can_update
        if batch:
            self._answered[worker] = None
            async with self._turn:
                for experience in batch:
                    while not self._may_add():
                        held = True
                        self._room.clear()
                        await self._room.wait()
                    self._add(experience)
            self._answered[worker] = time.monotonic()
        newest, weights = self._weights()
        return Reply(
            None if version == newest else weights,
            held,
            (len(self._answered) - 1) / MOST_EXCHANGES_PER_SECOND,
        )

    def _add(self, experience: Experience) -> None:
        self._clock.start()
        self._trainer.add(experience)
        self._fed.set()

    def _weights(self) -> tuple[int, Any]:
        step, now = self._trainer.step, time.monotonic()
        if self._published is None or (self._published[0] != step and now >= self._publishing_due):
            self._published = step, self._publish(self._trainer.weights())
            self._publishing_due = now + GPU_PUBLISHING_SECONDS * (self._trainer.device == "cuda")
        return self._published

    def report(self, stop: Stop, workers: Collection[int], with_metrics: bool) -> LearnerReport:
        """Also takes the stop conditions now in force, and the workers that play. With none, time stops."""
        if stop != self._stop:
            self._stop, self._halted = stop, False
            self._trainer.set_limits(stop.limits, self._clock.seconds)
            self._fed.set()
            self._room.set()
        self._limit()
        if not workers and not self._trainer.can_update:
            self._clock.stop()
        now = time.monotonic()
        self._answered = {worker: at for worker, at in self._answered.items() if worker in workers}
        return LearnerReport(
            progress=self.progress(),
            moves=self._trainer.moves,
            warm_up=self._trainer.warm_up,
            idle_seconds=self._idle_seconds + now - (self._idle_since or now),
            silences={worker: now - (at or now) for worker, at in self._answered.items()},
            metrics=self._trainer.take_metrics() if with_metrics else {},
            halted=self._halted,
        )

    def halt(self) -> None:
        self._halted = True
        self._clock.stop()

    async def save(self, checkpoint: bool, replay: bool) -> Progress:
        """Takes copies at once, and writes them while training goes on."""
        if self._halted:  # the last save, after which this process is ended
            async with self._measuring:
                pass
        progress, model, state = self.progress(), self._trainer.model(), self._trainer.state()
        encoded = SavedReplay(progress, state, self._trainer.replay_state()).encode() if replay else None
        if checkpoint:
            await asyncio.to_thread(self._run.checkpoints.publish, progress, model, state)
        if encoded is not None:
            await asyncio.to_thread(write_replay, self._run.folder, encoded)
        return progress
