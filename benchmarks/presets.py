"""Train presets through Ray on this machine, and report how long each took to meet its target.

    python benchmarks/presets.py [--seeds 3] [--storage FOLDER] [--set KEY=VALUE ...] [PRESET ...]

Games and moves are medians. The time is the run's own clock, from the first game to the checkpoint that met the target.
Memory is the peak proportional set size of all the run's processes together, where the system reports one.
"""

import argparse
import contextlib
import statistics
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil

import cluster

PRESETS = [
    "tic_tac_toe-alphazero",
    "tic_tac_toe-dqn",
    "tic_tac_toe-muzero",
    "cartpole-dqn",
    "cartpole-muzero",
    "kuhn_poker-policy_gradient",
    "kuhn_poker-nfsp",
    "liars_dice-policy_gradient",
    "leduc_poker-policy_gradient",
    "leduc_poker-nfsp",
    "phantom_ttt-policy_gradient",
    "dark_hex-policy_gradient",
]


def peak_memory(done: threading.Event) -> float:
    peak = 0
    while not done.wait(2):
        total = 0
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                total += getattr(process.memory_full_info(), "pss", 0)
        peak = max(peak, total)
    return peak / 2**30


def train(preset, seed, storage, settings):
    done = threading.Event()
    with ThreadPoolExecutor() as pool:
        memory = pool.submit(peak_memory, done)
        try:
            run = cluster.train(
                preset, [f"seed={seed}", f"name={preset}-{seed}", f"storage={storage}", *settings]
            )
        finally:
            done.set()
    latest = run.checkpoint().step
    result = next(row for row in run.headline_results() if row["step"] == latest)
    _, _, moves = run.checkpoints.state(latest)["counters"]
    return result["metric"], result["value"], result["games"], moves, result["seconds"], memory.result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=PRESETS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--storage", help="Keep the runs here.")
    parser.add_argument("--set", action="append", default=[], help="Change a setting of every run.")
    options = parser.parse_args()
    print("| preset | metric | values | games | moves | seconds | median | GiB |\n" + "| --- " * 8 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for preset in options.presets:
            runs = [
                train(preset, seed, options.storage or scratch, options.set) for seed in range(options.seeds)
            ]
            metrics, values, games, moves, seconds, memory = zip(*runs, strict=True)
            cells = [
                preset,
                metrics[0],
                ", ".join(f"{value:.3g}" for value in values),
                f"{statistics.median(games):,.0f}",
                f"{statistics.median(moves):,.0f}",
                ", ".join(f"{time:.0f}" for time in seconds),
                f"{statistics.median(seconds):.0f} s",
                f"{max(memory):.1f}",
            ]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
