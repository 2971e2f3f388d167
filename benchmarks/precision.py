"""Does a worker's arithmetic play as well as fp32? A match of one AlphaZero checkpoint against itself.

python benchmarks/precision.py CHECKPOINT [--precision auto] [--games 2000]
"""

import argparse

import cluster
from cluster.jobs.job import Job
from cluster.jobs.stored import algorithm_of
from evaluation.sampled.matches import play_match
from learner.players import WorkerPlayer
from selfplay.acting.experience import PlayerSettings, Weights
from selfplay.search import SearchPolicy


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--games", type=int, default=2000)
    options = parser.parse_args()
    checkpoint = cluster.open_checkpoint(options.checkpoint)
    job, game, model = checkpoint.run.job(), checkpoint.run.game, checkpoint.model()
    job = Job.model_validate(job)
    settings = job.algorithm
    player = WorkerPlayer(algorithm_of(checkpoint.run, job), PlayerSettings(precision=options.precision), 0)
    for _ in range(3 * player.plays_per_load):
        player.load(Weights(0, {"exported": model.weights}))
        player.play()
    worker = SearchPolicy(game, model, settings.search, evaluate=player.inner.network)
    match = play_match(worker, SearchPolicy(game, model, settings.search), options.games)
    low, high = match.interval
    print(
        f"{player.inner.network.precision} scores {match.score.value:.3f} ({low:.3f} to {high:.3f}) against fp32 "
        f"in {match.games:,} games, {match.distinct_games:,} of them distinct."
    )


if __name__ == "__main__":
    main()
