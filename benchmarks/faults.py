"""Kills parts of a run at seeded random moments, and checks that nothing published is harmed.

    python -m benchmarks.faults [--seed 0] [--kills 30]
    python -m benchmarks.faults --full-disk FOLDER

FOLDER is on a small file system that may be filled, such as a tmpfs of 100 MB.
"""

import argparse
import contextlib
import hashlib
import os
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

import cluster
from cluster.runs.replay import read_replay
from tests.cluster.helpers import pids, selfplay, sets, wait_until
from tests.cluster.local_cluster import LocalCluster, wait_for

JOB = """\
name: faults
game: leduc_poker
algorithm: {kind: policy_gradient}
workers: {count: 2}
checkpoints: {seconds: 0.5, keep: 100000, replay_seconds: 3}
recovery: {deaths: 100}
stop: {seconds: 3600}
"""
TARGET = 0.25
VICTIMS = ["worker", "learner", "evaluator", "coordinator", "node"]
NODES = ["first", "second"]
LARGEST_DISK_TO_FILL = 2**30


def command(*arguments):
    outcome = selfplay(*arguments)
    assert outcome.code == 0, outcome.err


class Witness:
    """Remembers everything that the run has published."""

    def __init__(self, run):
        self.run, self.checkpoints, self.results = run, {}, []

    def look(self, up_to=float("inf")):
        """Reaching a target drops the checkpoints after the one that met it, hence `up_to`."""
        stored = self.run.checkpoints
        now = {step: self._digest(step) for step in stored.steps()}
        for step, digest in self.checkpoints.items():
            assert step > up_to or now.get(step) == digest, f"Checkpoint {step} was lost or changed."
        results = self.run.results().to_pylist()
        assert all(row in results for row in self.results), "A result was lost or changed."
        keys = Counter((row["step"], row["metric"], row["policy"]) for row in results)
        assert max(keys.values(), default=1) == 1, "A result was doubled."
        self.checkpoints, self.results = now, results

    def _digest(self, step):
        """Decoding fails on a file that is half written."""
        stored = self.run.checkpoints
        arrays = [*sorted(stored.model(step).weights.items()), *sorted(stored.state(step).items())]
        return hashlib.sha256(b"".join(array.tobytes() for _, array in arrays)).hexdigest()


def wait_for_training(run):
    time.sleep(2)  # for the status to show the last kill
    step = run.status().step
    wait_until(run, lambda now: now.all_started and now.phase == "training" and now.step != step, "training")


def kill_process(run, role, rng):
    def attempt():
        status = run.status()
        assert status.state == "running", status.reason
        candidates = (
            [status.coordinator.pid] if role == "coordinator" and status.coordinator else pids(status, role)
        )
        with contextlib.suppress(ProcessLookupError, IndexError):
            os.kill(rng.choice(candidates), signal.SIGKILL)
            return True
        return False

    wait_for(attempt, f"a {role} to kill")


def kill(victim, run, ray_cluster, rng):
    if victim == "node":
        node = rng.choice(NODES)
        ray_cluster.remove_node(node)
        ray_cluster.add_node(node, cpus=2)
        return
    kill_process(run, victim, rng)
    if victim == "coordinator":
        wait_for(lambda: run.status().state == "lost", "the run to show as lost")
        ray_cluster.wait_for_nodes()
        command("resume", run.location, "--address", ray_cluster.url)


def survive_kills(run, ray_cluster, kills, rng):
    witness = Witness(run)
    victims = [VICTIMS[index % len(VICTIMS)] for index in range(kills)]
    rng.shuffle(victims)
    plan = [(victim, rng.random() < 0.5, rng.uniform(0, 4)) for victim in victims]
    for number, (victim, after_recovery, pause) in enumerate(plan, start=1):
        if after_recovery:
            wait_for_training(run)
        time.sleep(pause)
        witness.look()
        kill(victim, run, ray_cluster, rng)
        print(f"{number:2d}. {victim:<11} at step {run.status().step:,}", flush=True)
    wait_for_training(run)
    witness.look()
    command("apply", "job.yaml", *sets(f"storage={run.folder.parent.location}", f"stop.nash_conv={TARGET}"))
    wait_for(lambda: run.status().state != "running", "the target", seconds=3600)
    status = run.status()
    assert status.state == "finished" and status.result["value"] <= TARGET, status.reason
    witness.look(up_to=status.step)
    assert read_replay(run.folder) is not None
    print(
        f"{kills} kills. {len(witness.checkpoints)} checkpoints and {len(witness.results)} results are intact. "
        f"NashConv {status.result['value']:.3f} after {status.seconds:.0f} s of training."
    )


def survive_a_full_disk(run, ray_cluster, folder):
    witness, ballast = Witness(run), folder / "ballast"
    wait_for_training(run)
    witness.look()
    while run.status().state == "running":
        with contextlib.suppress(OSError), ballast.open("ab") as file:
            file.write(bytes(max(0, shutil.disk_usage(folder).free - 2**18)))
        time.sleep(0.5)
    failed = run.status()
    print(f"On a full disk the run is {failed.state}: {failed.reason}")
    assert failed.state == "failed" and "No space left" in failed.reason
    witness.look()
    ballast.unlink()
    command("resume", run.location, "--address", ray_cluster.url, *sets(f"stop.steps={failed.step + 100}"))
    finished = wait_until(run, lambda now: now.state == "finished", "the resumed run")
    witness.look()
    print(f"With room again, it went on from step {failed.step} to {finished.step}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--full-disk", type=lambda text: Path(text).resolve(), metavar="FOLDER")
    options = parser.parse_args()
    if options.full_disk and shutil.disk_usage(options.full_disk).total > LARGEST_DISK_TO_FILL:
        parser.error(f"{options.full_disk} is on a file system of over 1 GiB, which this will not fill.")
    with tempfile.TemporaryDirectory() as home, contextlib.chdir(home), LocalCluster() as ray_cluster:
        for node in NODES:
            ray_cluster.add_node(node, cpus=2)
        ray_cluster.wait_for_nodes()
        os.environ.update(ray_cluster.environment)
        Path("job.yaml").write_text(JOB)
        storage = (options.full_disk or Path(home)) / "runs"
        command("submit", "job.yaml", "--address", ray_cluster.url, *sets(f"storage={storage}"))
        run = cluster.open_run(storage / "faults")
        if options.full_disk:
            survive_a_full_disk(run, ray_cluster, options.full_disk)
        else:
            survive_kills(run, ray_cluster, options.kills, random.Random(options.seed))


if __name__ == "__main__":
    main()
