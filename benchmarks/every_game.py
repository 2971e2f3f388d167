"""Train each OpenSpiel game that loads without parameters, with only `game` set and without Ray.

    python benchmarks/every_game.py [GAME ...]

A game passes with some self-play, an update, and a stored checkpoint that loads back and gives the same
probabilities. The update must come within 30 s of the first move. Each runs in a process of its own, so
that a crash or a hang is reported as one.
"""

import multiprocessing
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pyspiel
import torch

from cluster import operations
from cluster.jobs.loading import load_job
from cluster.runs.reader import open_run
from cluster.runs.status import Progress
from learner.algorithms import build_algorithm
from learner.training.local import LocalTraining
from selfplay.errors import InputError
from selfplay.policies.policy import NetworkPolicy

PATIENCE = 180
FIRST_UPDATE_SECONDS = 30
REFUSED, LATE = 2, 3


def train(game):
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job.yaml")
        job.write_text(f"game: {game}\n")
        try:
            loaded = load_job(job, ["name=run", f"storage={folder}"])
        except InputError as error:
            print(f"{game}: refused. {error}", flush=True)
            sys.exit(REFUSED)
        algorithm = build_algorithm(loaded.job.algorithm, loaded.job.network, loaded.game)
        training = LocalTraining(algorithm, repeatable=False)
        trainer, started = training.trainer, time.monotonic()
        trainer.set_limits(loaded.job.stop.limits, lambda: time.monotonic() - started)
        while not trainer.step:
            training.take_turn()
        seconds = time.monotonic() - started
        operations.create(loaded)
        run = open_run(f"{folder}/run")
        run.checkpoints.publish(Progress(step=trainer.step), trainer.model(), trainer.state())

        states, slots = loaded.game.states(4), np.arange(4)
        states.reset(slots)
        trained = NetworkPolicy(loaded.game, trainer.model(), greedy=False).probabilities(states, slots)
        np.testing.assert_array_equal(
            run.checkpoint().policy("network").probabilities(states, slots), trained
        )
        np.testing.assert_allclose(trained.sum(axis=1), 1)
        how = f"{loaded.job.algorithm.kind}, {loaded.game.backend} back end"
        print(f"{game}: {how}, first update after {trainer.moves:,} moves and {seconds:.1f} s", flush=True)
        sys.exit(LATE if seconds > FIRST_UPDATE_SECONDS else 0)


def main():
    games = sys.argv[1:] or sorted(
        kind.short_name for kind in pyspiel.registered_games() if kind.default_loadable
    )
    torch.set_num_threads(1)
    torch.optim.AdamW([torch.zeros(1)])  # its slow imports happen once, before the forks
    outcomes = Counter()
    for game in games:
        process = multiprocessing.get_context("fork").Process(target=train, args=(game,))
        process.start()
        process.join(PATIENCE)
        outcome = {0: "passed", REFUSED: "refused", LATE: "late", None: "hung"}.get(
            process.exitcode, "crashed"
        )
        process.kill()
        outcomes[outcome] += 1
        if outcome in ("late", "hung", "crashed"):
            print(f"{game}: {outcome.upper()}", flush=True)
    print(f"{len(games)} games:", ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))
    sys.exit(bool(outcomes["late"] or outcomes["hung"] or outcomes["crashed"]))


if __name__ == "__main__":
    main()
