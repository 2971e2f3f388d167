"""How fast one worker plays, with an untrained network and no learner."""

import time
from collections import Counter

from learner.algorithm import Algorithm
from learner.settings import LearnerSettings
from learner.trainer import Trainer
from selfplay.acting.experience import Experience, PlayerSettings


class WarmPlayer:
    """Compiled, and past the choice of its arithmetic, which comes with its second weights."""

    def __init__(self, algorithm: Algorithm, workers: PlayerSettings, seed: int = 0) -> None:
        self._weights = Trainer(algorithm, LearnerSettings(device="cpu"), seed).weights()
        self.player = algorithm.player(workers, seed)
        for _ in range(self.player.plays_per_load + 1):
            self.play()

    def play(self) -> Experience:
        """New weights are offered before every batch, as they are in a run."""
        self.player.load(self._weights)
        return self.player.play()

    def rates(self, seconds: float) -> dict[str, float]:
        """Simulations, evaluations, moves and games per CPU second of the whole self-play loop."""
        done = Counter(simulations=0, evaluations=0)
        started = time.process_time()
        while (spent := time.process_time() - started) < seconds or not done["moves"]:
            for _ in range(self.player.plays_per_load):
                experience = self.play()
                done.update(experience.work, moves=experience.moves, games=experience.games)
        return {f"{name}_per_cpu_second": count / spent for name, count in done.items()}
