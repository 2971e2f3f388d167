"""What each technique is worth: `connect_four-alphazero` without it, for the same CPU time, on solved positions.

    python benchmarks/techniques.py POSITIONS [--seconds 60] [--seed 0] [VARIANT ...]

A variant is one of the names below, or settings with spaces between them. Each trains in one process, without Ray.
"""

import argparse
import contextlib
import math
import statistics
import time
from unittest.mock import patch

import torch

from cluster.jobs.loading import load_job
from evaluation.sampled.positions import SolvedPositions
from learner.replay.buffers import Buffer
from learner.training.local import LocalTraining
from learner.training.schedule import Limits
from selfplay.policies.policy import NetworkPolicy
from selfplay.search import SearchPolicy

SIMULATIONS = 600
SETTINGS = {
    "everything": "",
    "Muon": "algorithm.optimizer=adam algorithm.muon_block=null algorithm.batch_size=512 algorithm.learning_rate=0.003",
    "line inputs": "network.inputs=plain",
    "random openings": "algorithm.opening_moves=0",
    "blended value target": "algorithm.outcome_weight=1",
    "proofs": "algorithm.search.proofs=false",
    "resignation": "algorithm.resign_at=null",
}
_draw = Buffer.draw
PATCHES = {
    "symmetries": patch("learner.algorithms.alphazero.algorithm.AlphaZero.augment", False),
    "growing window": patch.object(Buffer, "draw", lambda self, count, newest: _draw(self, count)),
    "prediction cache": patch("learner.algorithms.alphazero.player.CHEAPEST_CACHED", math.inf),
}


def train(loaded, seconds):
    training = LocalTraining(loaded.algorithm, loaded.job.seed, loaded.job.workers, repeatable=False)
    while not training.trainer.step:  # compiles
        training.advance()
    started = time.process_time()
    training.trainer.set_limits(Limits(seconds=seconds), lambda: time.process_time() - started)
    while time.process_time() - started < seconds:
        training.advance()
    return training.trainer


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("positions")
    parser.add_argument("variants", nargs="*", default=[*SETTINGS, *PATCHES])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_intermixed_args()
    torch.set_num_threads(1)
    print("| variant | positions played | error, % | worst set | bare network |\n" + "| --- " * 5 + "|")
    for variant in options.variants:
        settings = [] if variant in PATCHES else SETTINGS.get(variant, variant).split()
        loaded = load_job("connect_four-alphazero", [f"seed={options.seed}", *settings])
        with PATCHES.get(variant, contextlib.nullcontext()):
            trainer = train(loaded, options.seconds)
        game, model = loaded.game, trainer.model()
        solved = SolvedPositions.read(game, options.positions)
        search = loaded.algorithm.settings.search.model_copy(update={"simulations": SIMULATIONS})
        searched, bare = (
            solved.error_rates(policy).values()
            for policy in (SearchPolicy(game, model, search), NetworkPolicy(game, model, greedy=True))
        )
        errors = " | ".join(
            f"{100 * rate:.1f}" for rate in (statistics.mean(searched), max(searched), statistics.mean(bare))
        )
        print(f"| {variant} | {trainer.moves:,} | {errors} |", flush=True)


if __name__ == "__main__":
    main()
