"""Training in one process, with one player and no Ray. The same seed gives the same run."""

import copy
import time
from collections import deque

from learner.algorithm import Algorithm
from learner.settings import LearnerSettings
from learner.training.trainer import Trainer
from selfplay.acting.experience import PlayerSettings

_TRIAL_SAMPLES = 4096
_TRIAL_SECONDS = 20.0


class LocalTraining:
    """With `lag`, the player's weights are that many rounds old, as they are on a cluster."""

    def __init__(
        self,
        algorithm: Algorithm,
        seed: int = 0,
        workers: PlayerSettings | None = None,
        lag: int = 0,
        repeatable: bool = True,
    ) -> None:
        self.trainer = Trainer(algorithm, LearnerSettings(device="cpu"), seed)
        self.player = algorithm.player(workers or PlayerSettings(), seed, repeatable)
        self._published = deque([self.trainer.weights()], maxlen=lag + 1)
        self._loaded: int | None = None

    def advance(self) -> None:
        """One round: some self-play, then the updates that it pays for."""
        weights = self._published[0]
        if weights.version != self._loaded:
            self.player.load(weights)
            self._loaded = weights.version
        self.trainer.add(self.player.play())
        while self.trainer.can_update:
            self.trainer.update()
        self._published.append(self.trainer.weights())

    def train(self, steps: int) -> Trainer:
        """Go on until the trainer has made at least this many updates in all."""
        while self.trainer.step < steps:
            self.advance()
        return self.trainer


def try_an_update(algorithm: Algorithm, workers: PlayerSettings) -> None:
    """Play until there is a sample, and train on it, so that errors show at once. A slow game may get no update."""
    trial = copy.copy(algorithm)
    size = min(algorithm.settings.replay_size, _TRIAL_SAMPLES)
    trial.settings = algorithm.settings.model_copy(update={"warm_up": 1, "replay_size": size})
    training = LocalTraining(trial, workers=workers.model_copy(update={"device": "cpu"}))
    trainer, deadline = training.trainer, time.process_time() + _TRIAL_SECONDS
    training.player.load(trainer.weights())
    while not trainer.can_update and time.process_time() < deadline:
        trainer.add(training.player.play())
    if trainer.can_update:
        trainer.update()
