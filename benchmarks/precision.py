"""Does the arithmetic that `auto` picks play as well as fp32? A match of one AlphaZero checkpoint against itself.

python benchmarks/precision.py CHECKPOINT
"""

import sys

import cluster
from evaluation.matches import play_match
from learner.algorithms.alphazero import AlphaZero, AlphaZeroSettings
from selfplay.experience import PlayerSettings, Weights
from selfplay.network_settings import NetworkSettings
from selfplay.search import SearchPolicy

GAMES = 2000


def main():
    checkpoint = cluster.open_checkpoint(sys.argv[1])
    job, game, model = checkpoint.run.job(), checkpoint.run.game, checkpoint.model()
    settings = AlphaZeroSettings(**job["algorithm"])
    player = AlphaZero(settings, NetworkSettings(**job["network"]), game).player(PlayerSettings(), 0)
    for _ in range(3 * player.plays_per_load):
        player.load(Weights(0, {"exported": model.weights}))
        player.play()
    auto = SearchPolicy(game, model, settings.search, evaluate=player.network)
    match = play_match(auto, SearchPolicy(game, model, settings.search), GAMES)
    low, high = match.interval
    print(
        f"auto ({player.network.precision}) scores {match.score.value:.3f} ({low:.3f} to {high:.3f}) against fp32 "
        f"in {match.games:,} games, {match.distinct_games:,} of them distinct."
    )


if __name__ == "__main__":
    main()
