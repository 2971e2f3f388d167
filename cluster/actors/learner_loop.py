"""The learner: trains, serves the workers and saves, all on one event loop, so the trainer needs no lock."""

import asyncio
import time
from collections.abc import Callable, Collection
from typing import Any, NoReturn

from cluster.actors.messages import LearnerReport, Reply
from cluster.jobs.job import Stop
from cluster.runs.reader import Run
from cluster.runs.replay import SavedReplay, read_replay, write_replay
from cluster.runs.status import Progress
from learner.trainer import Trainer
from selfplay.acting.experience import Experience, Weights

# A call takes several turns of the event loop, and with one turn per update each would wait for an update.
_LOOP_TURNS = 8
# A call costs the learner up to a millisecond however little it carries, so many workers each call less often.
MOST_EXCHANGES_PER_SECOND = 200
# Copying weights to the host waits for the GPU, so there each version serves for a while.
GPU_PUBLISHING_SECONDS = 0.05


class LearnerLoop:
    """Goes on from the run's latest checkpoint. `publish` turns weights into a handle for the workers."""

    def __init__(self, run: Run, trainer: Trainer, stop: Stop, publish: Callable[[Weights], Any]) -> None:
        self._run = run
        self._trainer = trainer
        self._stop = stop
        self._publish = publish
        self._published: tuple[int, Any] | None = None
        self._publishing_due = 0.0
        self._earlier_seconds = self._restore()
        self._first_game: float | None = None
        self._halted_at: float | None = None
        self._idle_seconds = 0.0
        self._idle_since: float | None = None
        self._answered: dict[int, float | None] = {}
        self._fed = asyncio.Event()
        self._room = asyncio.Event()
        self._turn = asyncio.Lock()  # first come, first served

    def _restore(self) -> float:
        self._run.folder.delete_unfinished()
        self._run.checkpoints.delete_unpublished()
        steps = self._run.checkpoints.steps()
        if not steps:
            return 0.0
        saved = read_replay(self._run.folder)
        progress: Progress = self._run.checkpoints.manifest(steps[-1])
        state = self._run.checkpoints.state(progress.step)
        if saved and saved.progress.step == progress.step and saved.progress.seconds >= progress.seconds:
            progress, state = saved.progress, saved.state
        self._trainer.restore(state, saved.buffers if saved else None)
        return progress.seconds

    def progress(self) -> Progress:
        now = self._halted_at or time.monotonic()
        seconds = self._earlier_seconds + now - (self._first_game or now)
        return Progress(step=self._trainer.step, games=self._trainer.games, seconds=seconds)

    def _paused(self) -> bool:
        """Stops the clock at a limit, without waiting for the coordinator to hear of it."""
        if self._stop.limit_met(self.progress()):
            self.halt()
        return self._halted_at is not None

    async def train(self) -> NoReturn:
        while True:
            while self._paused() or not self._trainer.can_update:
                await self._wait_for_experience()
            self._trainer.update()
            if self._trainer.has_room:
                self._room.set()
            for _ in range(_LOOP_TURNS):
                await asyncio.sleep(0)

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
                    while self._paused() or not self._trainer.has_room:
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
        self._first_game = self._first_game or time.monotonic()
        self._trainer.add(experience)
        self._fed.set()

    def _weights(self) -> tuple[int, Any]:
        step, now = self._trainer.step, time.monotonic()
        if self._published is None or (self._published[0] != step and now >= self._publishing_due):
            self._published = step, self._publish(self._trainer.weights())
            self._publishing_due = now + GPU_PUBLISHING_SECONDS * (self._trainer.device == "cuda")
        return self._published

    def report(self, stop: Stop, workers: Collection[int], with_metrics: bool) -> LearnerReport:
        """Also takes the stop conditions now in force, and forgets workers that are gone."""
        if stop != self._stop:
            self._stop, self._halted_at = stop, None
            self._fed.set()
            self._room.set()
        now = time.monotonic()
        self._answered = {worker: at for worker, at in self._answered.items() if worker in workers}
        return LearnerReport(
            progress=self.progress(),
            moves=self._trainer.moves,
            warm_up=self._trainer.warm_up,
            idle_seconds=self._idle_seconds + now - (self._idle_since or now),
            silences={worker: now - (at or now) for worker, at in self._answered.items()},
            metrics=self._trainer.take_metrics() if with_metrics else {},
        )

    def halt(self) -> None:
        self._halted_at = self._halted_at or time.monotonic()

    async def save(self, checkpoint: bool, replay: bool) -> Progress:
        """Takes copies at once, and writes them while training goes on."""
        progress, model, state = self.progress(), self._trainer.model(), self._trainer.state()
        encoded = SavedReplay(progress, state, self._trainer.replay_state()).encode() if replay else None
        if checkpoint:
            await asyncio.to_thread(self._run.checkpoints.publish, progress, model, state)
        if encoded is not None:
            await asyncio.to_thread(write_replay, self._run.folder, encoded)
        return progress
