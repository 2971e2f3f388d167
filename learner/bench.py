"""How fast one worker plays, with an untrained network and no learner."""

import time
from collections import Counter

from learner.algorithm import Algorithm
from learner.trainer import LearnerSettings, Trainer
from selfplay.experience import PlayerSettings


def bench_player(
    algorithm: Algorithm, workers: PlayerSettings, seconds: float, seed: int = 0
) -> dict[str, float]:
    """Simulations, evaluations, moves and games per CPU second of the whole self-play loop, once it is compiled.

    New weights are loaded before every batch, as they are in a run.
    """
    weights = Trainer(algorithm, LearnerSettings(device="cpu"), seed).weights()
    player = algorithm.player(workers, seed)
    player.load(weights)
    player.play()
    done = Counter(simulations=0, evaluations=0)
    started = time.process_time()
    while (spent := time.process_time() - started) < seconds or not done["moves"]:
        player.load(weights)
        experience = player.play()
        done.update(experience.work, moves=experience.moves, games=experience.games)
    return {f"{name}_per_cpu_second": count / spent for name, count in done.items()}
