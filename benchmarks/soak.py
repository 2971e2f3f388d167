"""A long run on an embedded Ray: does memory level off, and do `status` and `results` stay quick?

python benchmarks/soak.py [--minutes 30] [--storage FOLDER] [JOB]
"""

import argparse
import contextlib
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import cluster

SELFPLAY = [sys.executable, "-c", "from cluster.cli import main; main()"]
SAMPLE_SECONDS = 60
SAMPLES_COMPARED = 5


def memory_mib(root: psutil.Process) -> float:
    """Proportional set size of the command and all its children, so that shared pages count once."""
    total = 0
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 2**20


def command_cpu_seconds(*arguments: str) -> float:
    """CPU time, because the run itself keeps the cores busy and so stretches wall time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*SELFPLAY, *arguments], check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def buffer_is_full(run: cluster.Run) -> bool:
    """For AlphaZero without `resign_at`, where each move gives one sample."""
    moves = seconds = 0
    for row in run.metrics().sort_by("seconds").to_pylist():
        if row["metric"] == "moves_per_second":
            moves, seconds = moves + row["value"] * (row["seconds"] - seconds), row["seconds"]
    return moves >= run.job()["algorithm"]["replay_size"]


def soak(job: str, storage: Path, minutes: float) -> list[dict[str, float]]:
    settings = [f"storage={storage}", "name=soak", "stop.nash_conv=null", f"stop.seconds={60 * minutes}"]
    settings.append("algorithm.resign_at=null")
    options = [word for setting in settings for word in ("--set", setting)]
    location, samples = str(storage / "soak"), []
    with subprocess.Popen([*SELFPLAY, "train", job, *options], stdout=subprocess.DEVNULL) as training:
        while training.poll() is None:
            time.sleep(SAMPLE_SECONDS)
            run = cluster.open_run(location)
            status = run.status()
            if status.phase == "training" and buffer_is_full(run):
                sample = {
                    "seconds": status.seconds,
                    "step": status.step,
                    "memory MiB": memory_mib(psutil.Process(training.pid)),
                    "status CPU s": command_cpu_seconds("status", location, "--json"),
                    "results CPU s": command_cpu_seconds("results", location, "--json"),
                    "files": sum(path.is_file() for path in storage.rglob("*")),
                }
                print("  ".join(f"{name} {value:.2f}" for name, value in sample.items()), flush=True)
                samples.append(sample)
    if training.returncode:
        sys.exit("The run failed.")
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--storage", help="Keep the run here.")
    parser.add_argument("job", nargs="?", default="connect_four-alphazero")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        samples = soak(options.job, Path(options.storage or scratch), options.minutes)
    for name in ("memory MiB", "status CPU s", "results CPU s"):
        values = [sample[name] for sample in samples]
        first, last = (
            statistics.median(part) for part in (values[:SAMPLES_COMPARED], values[-SAMPLES_COMPARED:])
        )
        print(
            f"{name}: {first:.2f} at first, {last:.2f} at the end, from {min(values):.2f} to {max(values):.2f}"
        )
    memory = [sample["memory MiB"] for sample in samples]
    if max(memory) > 1.1 * memory[0]:
        sys.exit("Memory grew by more than 10% after the buffer had filled.")


if __name__ == "__main__":
    main()
