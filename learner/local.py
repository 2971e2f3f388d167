"""Training in one process, with one player and no Ray. The same seed gives the same run."""

from collections import deque

from learner.algorithm import Algorithm
from learner.trainer import LearnerSettings, Trainer
from selfplay.acting.experience import PlayerSettings

# `auto` goes by timings, which no seed fixes.
REPEATABLE = PlayerSettings(precision="fp32")


class LocalTraining:
    """With `lag`, the player's weights are that many rounds old, as they are on a cluster."""

    def __init__(
        self, algorithm: Algorithm, seed: int = 0, workers: PlayerSettings = REPEATABLE, lag: int = 0
    ) -> None:
        self.trainer = Trainer(algorithm, LearnerSettings(device="cpu"), seed)
        self.player = algorithm.player(workers, seed)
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
