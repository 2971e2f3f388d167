"""The time that `selfplay train` spends outside training, beside what no run can do without.

    python benchmarks/startup.py [--rounds 5] [PRESET]

That is a Ray's start and end with nothing on it, and one import of PyTorch. Each is a process of its own, timed by the
clock, and they take turns. A first round warms the caches, and is not counted.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import machine, spread

import cluster

BARE_RAY = "from cluster.ray.connection import ray_session\nwith ray_session(None): pass"


def seconds_of(*command):
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def outside_training(preset):
    with tempfile.TemporaryDirectory() as storage:
        settings = ["name=timed", f"storage={storage}", "stop={seconds: 3}"]
        options = [word for setting in settings for word in ("--set", setting)]
        whole = seconds_of(Path(sys.executable).with_name("selfplay"), "train", preset, *options)
        return whole - cluster.open_run(f"{storage}/timed").status().seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", nargs="?", default="tic_tac_toe-alphazero")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    _, *rounds = (
        (
            outside_training(options.preset),
            seconds_of(sys.executable, "-c", BARE_RAY),
            seconds_of(sys.executable, "-c", "import torch"),
        )
        for _ in range(1 + options.rounds)
    )
    cells = [spread(list(seconds), 1) for seconds in zip(*rounds, strict=True)]
    ratio = spread([ours / (ray + torch) for ours, ray, torch in rounds], 2)
    print(machine("ray", "torch"))
    print("| preset | outside training | bare Ray | import torch | ratio |\n" + "| --- " * 5 + "|")
    print("|", " | ".join([options.preset, *cells, ratio]), "|")


if __name__ == "__main__":
    main()
