"""Training in one thread, with one player and no Ray. The same seed gives the same run."""

import time
from collections import deque

from learner.algorithm import Algorithm
from learner.defaults import with_settings
from learner.players import WorkerPlayer
from learner.settings import LearnerSettings
from learner.training.core import LearnerCore
from learner.training.trainer import Trainer
from selfplay.acting.experience import PlayerSettings, Weights
from selfplay.acting.player import Player

_TRIAL_SAMPLES = 4096
_TRIAL_SECONDS = 20.0


class Turns:
    """The loop of `--local`. With `lag`, the player's weights are that many plays old, as they are on a cluster."""

    def __init__(self, learner: LearnerCore, player: Player, lag: int = 0) -> None:
        self.learner, self.player = learner, player
        self._published: deque[Weights] = deque(maxlen=lag + 1)
        self._loaded: Weights | None = None

    @property
    def trainer(self) -> Trainer:
        return self.learner.trainer

    def take_turn(self) -> None:
        """An update if one is due, and otherwise some self-play."""
        learner, published = self.learner, self._published
        if learner.advance() or not learner.may_add():
            return
        if self._loaded is None:
            learner.clock.stop()  # time counts from the first play's end, as on Ray, since that one compiles code
        began = learner.clock.seconds()
        is_unchanged = published and published[-1].version == self.trainer.step
        published.append(published[-1] if is_unchanged else self.trainer.weights())
        if published[0] is not self._loaded:
            self._loaded = published[0]
            self.player.load(self._loaded)
        learner.add(self.player.play())
        learner.idle_seconds += learner.clock.seconds() - began


class LocalTraining(Turns):
    """That loop with no run: on the CPU, and storing nothing."""

    def __init__(
        self,
        algorithm: Algorithm,
        seed: int = 0,
        workers: PlayerSettings | None = None,
        lag: int = 0,
        repeatable: bool = True,
    ) -> None:
        learner = LearnerCore(Trainer(algorithm, LearnerSettings(device="cpu"), seed))
        super().__init__(learner, WorkerPlayer(algorithm, workers or PlayerSettings(), seed, repeatable), lag)

    def advance(self) -> None:
        """One round: some self-play, then the updates that it earns."""
        self.take_turn()
        while self.trainer.can_update:
            self.take_turn()

    def train(self, steps: int) -> Trainer:
        """Go on until the trainer has made at least this many updates in all."""
        while self.trainer.step < steps:
            self.advance()
        return self.trainer


def try_an_update(algorithm: Algorithm, workers: PlayerSettings) -> None:
    """Play until there is a sample, and train on it, so that errors show at once. A slow game may get no update."""
    trial = with_settings(
        algorithm, warm_up=1, replay_size=min(algorithm.settings.replay_size, _TRIAL_SAMPLES)
    )
    training = LocalTraining(trial, workers=workers.model_copy(update={"device": "cpu"}))
    deadline = time.process_time() + _TRIAL_SECONDS
    while not training.trainer.step and (training.trainer.can_update or time.process_time() < deadline):
        training.take_turn()
