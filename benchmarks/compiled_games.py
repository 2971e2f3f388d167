"""Users' compiled 8 by 8 stone games beside native 8 by 8 Hex, in simulations per CPU second on one core.

    python benchmarks/compiled_games.py [./file.py:Class ...]

Each plays whole games with an untrained 2 x 128 MLP and 64 simulations a move. The last column is the same class
without `compiled = True`.
"""

import sys
from pathlib import Path

from timing import machine, spread, use_one_core

use_one_core()

import numpy as np

from learner import AlphaZeroSettings
from learner.algorithms import build_algorithm
from learner.bench import WarmPlayer
from selfplay.acting.experience import PlayerSettings
from selfplay.games import load_game
from selfplay.networks.settings import NetworkSettings

ROUNDS, SECONDS = 5, 1.0
HERE = Path(__file__).parent
GAMES = [
    f"{HERE.parent}/examples/five_in_a_row.py:FiveInARow",
    *(f"{HERE}/stone_games.py:{name}" for name in ("Hex", "Gomoku", "Reversi", "ReversiWithLists")),
]


def player(game, backend, batch=None):
    settings = AlphaZeroSettings(search={"kind": "gumbel", "simulations": 64})
    network = NetworkSettings(kind="mlp", width=128, depth=2)
    return WarmPlayer(
        build_algorithm(settings, network, load_game(game, backend)),
        PlayerSettings(precision="fp32", batch=batch),
    )


def simulations(player):
    return player.rates(SECONDS)["simulations_per_cpu_second"]


def main():
    print(machine("numba", "onnxruntime"))
    print("| game | compiled | native Hex | ratio | in Python |")
    print("| --- " * 5 + "|")
    native = player("hex(board_size=8)", "native")
    for game in sys.argv[1:] or GAMES:
        compiled = player(game, "native")
        ours, theirs = np.array([(simulations(compiled), simulations(native)) for _ in range(ROUNDS)]).T
        rates = [f"{np.median(rate):,.0f}" for rate in (ours, theirs)]
        in_python = f"{simulations(player(game, 'openspiel', batch=16)):,.0f}"
        cells = [game.rpartition(":")[2], *rates, spread(list(ours / theirs), 2), in_python]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
