"""Self-play in games that run through pyspiel, beside an earlier version of the project, on one core.

    mkdir /tmp/release && git archive 1142c45 | tar -x -C /tmp/release
    python benchmarks/python_games.py /tmp/release

Each version plays in a process of its own, with an untrained 2 × 128 MLP in fp32, and their rounds alternate.
AlphaZero runs 32 simulations a move. The policy gradient counts moves.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import machine, spread, use_one_core

ROOT = Path(__file__).resolve().parents[1]
ROUNDS, SECONDS = 5, 0.4
FIVE = "five_in_a_row.py:FiveInARow"
CASES = [
    *((game, "search") for game in ("checkers", "ultimate_tic_tac_toe", "mancala", "havannah", "pig")),
    *((game, "search") for game in ("lines_of_action", "chess", FIVE)),
    *((game, "look_ahead") for game in ("checkers", "ultimate_tic_tac_toe")),
    *((game, "policy gradient") for game in ("gin_rummy", "hearts", "pig", FIVE)),
]


def serve():
    """Reads a case's number, and answers with one round's rate."""
    from learner import AlphaZeroSettings, PolicyGradientSettings
    from learner.algorithms import build_algorithm
    from learner.bench import WarmPlayer
    from selfplay.acting.experience import PlayerSettings
    from selfplay.games import load_game
    from selfplay.networks.settings import NetworkSettings

    playing, player = None, None
    for line in sys.stdin:
        name, way = CASES[int(line)]
        searches = way != "policy gradient"
        if line != playing:
            game = load_game(f"{ROOT}/examples/{name}" if name == FIVE else name, "openspiel")
            search = {"simulations": 32, "look_ahead": way == "look_ahead"}
            settings = AlphaZeroSettings(search=search) if searches else PolicyGradientSettings()
            algorithm = build_algorithm(settings, NetworkSettings(kind="mlp", width=128, depth=2), game)
            playing, player = line, WarmPlayer(algorithm, PlayerSettings(precision="fp32", batch=32))
        print(player.rates(SECONDS)[f"{'simulations' if searches else 'moves'}_per_cpu_second"], flush=True)


def start(tree, cache):
    environment = os.environ | {"SELFPLAY_CACHE": cache, "PYTHONPATH": str(tree)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, __file__, "--serve"], env=environment, **pipes)


def ask(process, case):
    print(case, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def main(earlier):
    use_one_core()
    print(machine("numba", "onnxruntime", "open-spiel"))
    print("| game | playing by | a CPU second, earlier | now | ratio |\n" + "| --- " * 5 + "|")
    with (
        tempfile.TemporaryDirectory() as cache,
        start(earlier, f"{cache}/0") as old,
        start(ROOT, f"{cache}/1") as new,
    ):
        for case, (name, way) in enumerate(CASES):
            rounds = [(ask(old, case), ask(new, case)) for _ in range(ROUNDS)]
            rates = [f"{sorted(side)[ROUNDS // 2]:,.0f}" for side in zip(*rounds, strict=True)]
            ratio = spread([now / before for before, now in rounds], 2)
            print("|", " | ".join([name, way, *rates, ratio]), "|", flush=True)


if __name__ == "__main__":
    serve() if sys.argv[1] == "--serve" else main(Path(sys.argv[1]).resolve())
