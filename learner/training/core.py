"""A learner's decisions: when it takes experience, when it updates, and when it halts. Ray, `--local` and the tests all
drive this one object, from one thread.

Of several learners, the first leads. It alone meets limits, and at each `advance` it tells the others whether to step.
"""

import json
import time
from concurrent.futures import Future

import numpy as np

from learner.training.schedule import Limits
from learner.training.trainer import Trainer
from selfplay.acting.experience import Experience, Lineup


class Stopwatch:
    """Leaves out a suspension or a stay in a debugger: over `longest_wait` between readings, with hardly any work."""

    def __init__(self, seconds: float = 0.0, longest_wait: float = 10.0) -> None:
        self._seconds, self._longest_wait = seconds, longest_wait
        self._read_at: tuple[float, float] | None = None

    def seconds(self) -> float:
        if before := self._read_at:
            self._read_at = now = time.monotonic(), time.process_time()
            passed, used = now[0] - before[0], now[1] - before[1]
            # No busy machine slows a process this much.
            self._seconds += used if passed > self._longest_wait + 20 * used else passed
        return self._seconds

    def start(self) -> None:
        self._read_at = self._read_at or (time.monotonic(), time.process_time())

    def stop(self) -> None:
        self.seconds()
        self._read_at = None


class LearnerCore:
    def __init__(self, trainer: Trainer, clock: Stopwatch | None = None, rank: int = 0) -> None:
        self.trainer, self.clock, self.rank = trainer, clock or Stopwatch(), rank
        self.limits = Limits()
        self.halted = self._takes_no_more = False
        self.idle_seconds = 0.0
        self.measuring: Future[Lineup] | None = None
        """A league's next lineup. Training waits for it, so that each stretch of training has one lineup."""

    def set_limits(self, limits: Limits) -> None:
        """The learner halts at the first that it meets, and its schedules span them."""
        self.limits, self.halted = limits, False
        self.trainer.set_limits(limits, self.clock.seconds)

    def may_add(self) -> bool:
        self._check_limits()
        return not (self.halted or self._takes_no_more) and self.trainer.has_room

    def add(self, experience: Experience) -> None:
        self.clock.start()
        self.trainer.add(experience)

    def advance(self) -> bool:
        """Makes an update if one is due, and says whether it did."""
        self._check_limits()
        trainer, measuring = self.trainer, self.measuring
        signals = [self.halted, self._takes_no_more, bool(measuring), bool(measuring and measuring.done())]
        self.halted, self._takes_no_more, waits, has_measured = trainer.synchronize(signals)
        if has_measured:
            trainer.lineup, self.measuring = measuring.result() if measuring else None, None
            self._share_lineup()
        elif waits:
            return False
        if self.halted or not trainer.can_update:
            return False
        self.clock.start()  # updates on records come before any game
        trainer.update()
        return True

    def halt(self) -> None:
        self.halted = True
        self.clock.stop()

    def _check_limits(self) -> None:
        if self.rank:
            return
        counters = self.trainer.step, self.trainer.games, self.clock.seconds()
        steps, games, seconds = (
            limit is not None and done >= limit for limit, done in zip(self.limits, counters, strict=True)
        )
        self._takes_no_more = games
        # The last games still get the updates that they have earned.
        if steps or seconds or (games and not self.trainer.can_update):
            self.halt()

    def _share_lineup(self) -> None:
        if peers := self.trainer.train_state.peers:
            lineup = self.trainer.lineup
            shared = json.loads(peers.broadcast(json.dumps(lineup, default=np.ndarray.tolist).encode()))
            self.trainer.lineup = shared and Lineup(tuple(shared[0]), np.array(shared[1]))
