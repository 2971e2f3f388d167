"""What each option is worth in Go: `go7-alphazero` with one change, against the preset, after the same time.

    python benchmarks/go_options.py [--seconds 150] [--storage FOLDER] [VARIANT ...]

A variant is one of the names below, or settings with spaces between them. Each trains in one process, without Ray.
"""

import argparse
import contextlib
import hashlib
import sys
import tempfile
from pathlib import Path

import cluster
from evaluation.sampled.matches import play_match
from selfplay.search import SearchPolicy, SearchSettings

GAMES, SIMULATIONS = 400, 8
VARIANTS = {
    "another seed": "",
    "a dense head": "network.kind=resnet network.global_pooling=false",
    "no global pooling": "network.global_pooling=false",
    "no final targets": "algorithm.final_targets={}",
    "no resignation": "algorithm.resign_at=null",
    "playout caps": "algorithm.full_search_share=0.5 algorithm.search.simulations=32",
}


def trained(settings, seconds, storage):
    """A run that the storage holds already is not trained again."""
    settings = [f"stop.seconds={seconds}", "evaluator.games=2", "evaluator.opponents=0", *settings]
    name = hashlib.sha256(" ".join(settings).encode()).hexdigest()[:8]
    if not Path(storage, name).exists():
        with contextlib.redirect_stdout(sys.stderr):
            cluster.train("go7-alphazero", [*settings, f"name={name}", f"storage={storage}"], local=True)
    return cluster.open_run(Path(storage, name))


def searching(run):
    settings = SearchSettings(simulations=SIMULATIONS, considered_actions=4, c_scale=1)
    return SearchPolicy(run.game, run.checkpoint().model(), settings)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("variants", nargs="*", default=VARIANTS)
    parser.add_argument("--seconds", type=float, default=150)
    parser.add_argument("--storage", help="Keep the runs here.")
    options = parser.parse_intermixed_args()
    print("| variant | games played | score against the preset |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        storage = options.storage or scratch
        for variant in options.variants:
            run = trained(["seed=1", *VARIANTS.get(variant, variant).split()], options.seconds, storage)
            match = play_match(searching(run), searching(trained([], options.seconds, storage)), GAMES)
            score = "{:.2f} ({:.2f} to {:.2f})".format(match.score.value, *match.interval)
            print(f"| {variant} | {run.status().games:,} | {score} |", flush=True)


if __name__ == "__main__":
    main()
