"""Does a run end up stronger with `workers.precision: auto`? Runs of equal CPU time in one process, then matches.

python benchmarks/equal_time.py JOB [--precision auto] [--seconds 40] [--seeds 3] [--set KEY=VALUE]

The networks play without search, and draw their moves from their policies.
"""

import argparse
import time
from collections import Counter

from timing import machine, use_one_core

use_one_core()

from cluster.jobs.loading import load_job
from evaluation.sampled.matches import play_match
from learner.players import WorkerPlayer
from learner.settings import LearnerSettings
from learner.training.trainer import Trainer
from selfplay.policies.policy import NetworkPolicy


def train(algorithm, workers, seed, seconds):
    trainer, player = (
        Trainer(algorithm, LearnerSettings(device="cpu"), seed),
        WorkerPlayer(algorithm, workers, seed),
    )
    moves, deadline = Counter(), time.process_time() + seconds
    while time.process_time() < deadline:
        player.load(trainer.weights())
        trainer.add(experience := player.play())
        moves[player.inner.network.precision] += experience.moves
        while trainer.can_update:
            trainer.update()
    print(f"Seed {seed}, {workers.precision}: {trainer.step:,} updates, moves {dict(moves)}", flush=True)
    return NetworkPolicy(algorithm.game, trainer.model(), greedy=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job")
    parser.add_argument("--set", action="append")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--seconds", type=float, default=40)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--games", type=int, default=2000)
    options = parser.parse_args()
    loaded = load_job(options.job, options.set)
    arms = [loaded.job.workers.model_copy(update={"precision": name}) for name in (options.precision, "fp32")]
    print(machine("onnxruntime", "torch"))
    for _ in range(2):
        train(loaded.algorithm, arms[0], 0, seconds=2)  # compiles the kernels
    for seed in range(options.seeds):
        match = play_match(
            *(train(loaded.algorithm, arm, seed, options.seconds) for arm in arms), options.games
        )
        low, high = match.interval
        print(
            f"Seed {seed}: {options.precision} scores {match.score.value:.3f} ({low:.3f} to {high:.3f}) against fp32."
        )


if __name__ == "__main__":
    main()
