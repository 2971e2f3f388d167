"""Train AlphaZero through Ray on games of every shape, with nothing but the game and the algorithm given.

    python benchmarks/any_game.py [GAME ...]

Each run makes a few updates. Its policy then finishes games, which OpenSpiel's own rules referee.
"""

import contextlib
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

import cluster

EXAMPLE = f"{Path(__file__).resolve().parents[1]}/examples/high_roll.py:HighRoll"
GAMES = [
    "backgammon",
    "backgammon network.kind=resnet",
    "pig",
    "gin_rummy",
    "leduc_poker",
    "kuhn_poker",
    "chess",
    "go(board_size=9)",
    "checkers",
    "2048",
    "chinese_checkers(players=3)",
    "goofspiel(num_cards=4,imp_info=True)",
    EXAMPLE,
]
STEPS, GAMES_PLAYED = 3, 2


def largest_worker(location, training):
    peak = 0
    while not training.done():
        time.sleep(1)
        if Path(location, "status").exists():
            for actor in cluster.open_run(location).status().actors:
                with contextlib.suppress(psutil.Error):
                    peak = max(peak, (actor.role == "worker") * psutil.Process(actor.pid).memory_info().rss)
    return peak / 2**30


def moves_to_finish(run):
    policy = run.policy().to_openspiel()
    state = policy.game.new_initial_state()
    while not state.is_terminal():
        choices = (
            dict(state.chance_outcomes()) if state.is_chance_node() else policy.action_probabilities(state)
        )
        state.apply_action(random.choices(list(choices), list(choices.values()))[0])
    return len(state.history())


def main():
    random.seed(0)
    print("| game | seconds | worker GiB | moves in its games |\n| --- | --- | --- | --- |")
    for case in sys.argv[1:] or GAMES:
        game, *settings = case.split()
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
            job = Path(folder, "job.yaml")
            job.write_text(f"game: {game}\nalgorithm: {{kind: alphazero}}\n")
            training = pool.submit(
                cluster.train, job, [*settings, "name=run", f"storage={folder}", f"stop.steps={STEPS}"]
            )
            memory, run = largest_worker(f"{folder}/run", training), training.result()
            assert run.status().step >= STEPS
            lengths = ", ".join(str(moves_to_finish(run)) for _ in range(GAMES_PLAYED))
            print(
                f"| {Path(case).name} | {run.status().seconds:.0f} | {memory:.2f} | {lengths} |", flush=True
            )


if __name__ == "__main__":
    main()
