"""Harms a run at seeded random moments, and checks that nothing published is lost and nothing is left behind.

    python -m benchmarks.faults [--seed 0] [--faults 100]
    python -m benchmarks.faults --full-disk FOLDER

One run goes through all the faults: first on an embedded Ray, then on a cluster of three nodes. Every kind comes
up once before any comes up again. FOLDER is on a small file system that may be filled, such as a tmpfs of 100 MB.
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

import psutil

import cluster
from cluster.runs.replay import read_replay
from tests.cluster.faults import InTerminal, Sandbox
from tests.cluster.helpers import pids, selfplay, sets, wait_until
from tests.cluster.local_cluster import PATIENCE, cluster_of, is_alive, wait_for

JOB = """\
name: faults
game: leduc_poker
algorithm: {kind: policy_gradient}
workers: {count: 2}
checkpoints: {seconds: 0.5, keep: 100000, replay_seconds: 3}
recovery: {deaths: 100, frozen_seconds: FROZEN}
stop: {seconds: 3600}
"""
ROLES = ["worker", "learner", "evaluator"]
KINDS = [
    *(f"{how} {role}" for how in ("kill", "raise", "freeze") for role in ROLES),
    *("exit worker", "hang learner", "hang evaluator"),
    *("kill coordinator", "truncate files", "close terminal", "kill raylet", "kill node"),
]
EMBEDDED_ONLY, CLUSTER_ONLY = ["close terminal", "kill raylet"], ["kill node"]
NODES = {"first": {"cpus": 2}, "second": {"cpus": 2}}
TRUNCATED = [
    "checkpoints/*.json",
    "checkpoints/*.policy.safetensors",
    "checkpoints/*.state.safetensors",
    "replay/*.safetensors",
    "results/*.parquet",
    "status/*.json",
]
LARGEST_DISK_TO_FILL = 2**30


def command(*arguments):
    outcome = selfplay(*arguments)
    assert outcome.code == 0, outcome.err


class Witness:
    """Remembers everything that the run has published."""

    def __init__(self, run):
        self.run, self.folder = run, Path(run.location)
        self.files, self.results, self.truncated = {}, set(), []
        self._decoded = {}

    def look(self, up_to=float("inf")):
        """Reaching a target drops the checkpoints after the one that met it, hence `up_to`."""
        steps = self.run.checkpoints.steps()
        now = {
            (step, path.name): digest
            for step in steps
            for kind in ("json", "policy.safetensors", "state.safetensors")
            if (digest := self._digest(step, path := self.folder / f"checkpoints/{step:010d}.{kind}"))
        }
        aside = list(self.folder.glob("abandoned/*"))
        moved = {hashlib.sha256(path.read_bytes()).hexdigest() for path in aside}
        for (step, name), digest in self.files.items():
            kept = now.get((step, name)) == digest or (self._cut(step) and digest in moved)
            assert step > up_to or kept or self._may_lose(step), f"{name} was harmed."
        rows = self.run.results().to_pylist()
        keys = Counter((row["step"], row["metric"], row["policy"]) for row in rows)
        assert max(keys.values(), default=1) == 1, "A result was doubled."
        results = {tuple(row.items()) for row in rows}
        lost = [row for row in map(dict, self.results - results) if not self._may_lose(row["step"])]
        # Other weights at the step of an abandoned checkpoint withdraw its results.
        taken_over = {int(path.name.partition("-")[0]) for path in aside} & set(steps)
        lost = [row for row in lost if row["step"] not in taken_over]
        assert not lost, f"Results were lost or changed: {lost}"
        self.files, self.results = now, results

    def truncate(self, pattern, share):
        """Cuts the newest such file short. Only what that file held may then be missing."""
        paths = sorted(self.folder.glob(pattern))
        if not paths:
            return
        path, table = paths[-1], self.run.table("results")
        if path.parent.name == "results":
            self.results -= {tuple(row.items()) for row in table.read_segment(path.name).to_pylist()}
        self.files = {key: digest for key, digest in self.files.items() if key[1] != path.name}
        self.truncated.append(path)
        os.truncate(path, int(share * path.stat().st_size))

    def _cut(self, step):
        return {path.name for path in self.truncated if path.name.startswith(f"{step:010d}.")}

    def _may_lose(self, step):
        """A checkpoint can be neither played nor rebuilt once its state and another of its files are cut."""
        return len(self._cut(step)) > 1 and any(".state." in name for name in self._cut(step))

    def _digest(self, step, path):
        """None for a state that was truncated. Decoding fails on any other file that is not whole."""
        is_state = ".state." in path.name
        if is_state and path.name in self._cut(step):
            return None
        version = path, path.stat().st_mtime_ns, path.stat().st_size
        if version not in self._decoded:
            (self.run.checkpoints.state if is_state else self.run.checkpoints.model)(step)
            self._decoded[version] = hashlib.sha256(path.read_bytes()).hexdigest()
        return self._decoded[version]


class Embedded:
    """Where the run trains. `Cluster` has the same methods."""

    def __init__(self, sandbox, *arguments):
        self.sandbox, self.command = sandbox, InTerminal(sandbox, *arguments)

    def check_ended(self):
        self.command.process.wait(PATIENCE)
        self.sandbox.assert_nothing_is_left()

    def resume(self, run):
        attempt = run.attempt()
        self.command = InTerminal(self.sandbox, "resume", run.location)
        wait_for(lambda: run.attempt() > attempt or self.command.process.poll() is not None, "the resume")
        assert run.attempt() > attempt, self.command.printed.decode()


class Cluster:
    def __init__(self, sandbox, ray_cluster):
        self.sandbox, self.ray_cluster = sandbox, ray_cluster

    def check_ended(self):
        def actors():
            return [each for each in self.sandbox.processes() if "Actor" in "".join(each.cmdline()[:1])]

        def none_left():
            with contextlib.suppress(psutil.Error):
                return not actors()

        wait_for(none_left, "the actors to end")

    def resume(self, run):
        self.ray_cluster.wait_for_nodes()
        command("resume", run.location, "--address", self.ray_cluster.url)


class Trial:
    def __init__(self, run, rng):
        self.run, self.rng, self.witness = run, rng, Witness(run)
        self.harmed, self.thrown, self.gave_up = [], Counter(), 0
        self._patterns = shuffled_rounds(TRUNCATED, rng)

    def throw_all(self, place, kinds):
        for kind in kinds:
            after_recovery, pause = self.rng.random() < 0.5, self.rng.uniform(0, 2)
            if after_recovery or kind == "truncate files":
                self.wait_for_recovery(place)
            time.sleep(pause)
            self.witness.look()
            self.throw(place, kind)
            self.thrown[kind] += 1
            print(f"{self.thrown.total():3d}. {kind:<17} at step {self.run.status().step:,}", flush=True)
        self.wait_for_recovery(place)
        self.witness.look()

    def wait(self, place, condition, what):
        """An actor that keeps failing rightly fails the run, which is then resumed. No other end is right."""

        def met():
            status = self.run.status()
            if status.state == "running":
                return condition(status)
            assert any(cause in status.reason for cause in ("injected", "SystemExit", "frozen_seconds")), (
                status
            )
            self.gave_up += 1
            self.resume(place)
            return None

        return wait_for(met, what, seconds=2 * PATIENCE)

    def wait_for_recovery(self, place):
        self.wait(place, lambda _: not any(map(is_alive, self.harmed)), "the harmed actors to be ended")
        gone, self.harmed = {process.pid for process in self.harmed}, []

        def at_work(now):
            return (
                now.all_started and now.phase == "training" and gone.isdisjoint(it.pid for it in now.actors)
            )

        self.wait(place, at_work, "new actors")
        step = self.run.status().step
        self.wait(place, lambda now: at_work(now) and now.step > step, "training")

    def throw(self, place, kind):
        how, victim = kind.split()
        if victim in ROLES:
            process = self.wait(place, lambda now: self.choose(pids(now, victim)), f"a {victim}")
            self.harmed.append(process)
            with contextlib.suppress(psutil.NoSuchProcess):
                if how in ("kill", "freeze"):
                    process.send_signal(signal.SIGKILL if how == "kill" else signal.SIGSTOP)
                else:
                    place.sandbox.inject(process.pid, victim, how)
        elif victim == "node":
            node = self.rng.choice(list(NODES))
            place.ray_cluster.remove_node(node)
            place.ray_cluster.add_node(node, **NODES[node])
        else:
            self.end_run(place, victim)
            self.resume(place, truncating=victim == "files")

    def choose(self, candidates):
        with contextlib.suppress(psutil.NoSuchProcess, IndexError):
            return self.rng.choice([it for it in map(psutil.Process, candidates) if it not in self.harmed])

    def end_run(self, place, victim):
        coordinator = self.wait(place, lambda now: now.actors and now.coordinator, "the coordinator")
        if victim == "terminal":
            place.command.hang_up()
        elif victim == "raylet":
            place.sandbox.kill_raylet()
        else:
            psutil.Process(coordinator.pid).kill()
        wait_for(lambda: self.run.status().state != "running", "the run to end")
        status = self.run.status()
        expected = {"terminal": "stopped", "raylet": "failed"}.get(victim, "lost")
        assert status.state == expected or (self.harmed and " died " in status.reason), status
        if status.state == "stopped":
            assert status.step == self.run.checkpoint().step, "There is no last checkpoint."

    def resume(self, place, truncating=False):
        place.check_ended()
        if truncating:
            self.witness.look()
            for _ in range(2):
                self.witness.truncate(next(self._patterns), share=self.rng.choice([0, self.rng.random()]))
        place.resume(self.run)
        if truncating:  # a checkpoint is whole again once the learner has started
            self.wait(place, lambda now: now.device, "the learner")


def shuffled_rounds(items, rng):
    while True:
        yield from rng.sample(items, len(items))


def survive_faults(sandbox, storage, options):
    count, target, rng = options.faults, options.target, random.Random(options.seed)
    kinds = shuffled_rounds(options.only or KINDS, rng)
    plan = [next(kinds) for _ in range(count)]
    on_cluster = [kind in CLUSTER_ONLY or (kind not in EMBEDDED_ONLY and rng.random() < 0.5) for kind in plan]
    began = time.monotonic()

    embedded = Embedded(sandbox, "train", "job.yaml", *sets(f"storage={storage}"))
    wait_for((storage / "faults/run.json").exists, "the run")
    run = cluster.open_run(storage / "faults")
    trial = Trial(run, rng)
    trial.throw_all(embedded, [kind for kind, there in zip(plan, on_cluster, strict=True) if not there])
    command("stop", run.location)
    embedded.check_ended()

    with started_cluster(sandbox) as ray_cluster:
        place = Cluster(sandbox, ray_cluster)
        place.resume(run)
        trial.throw_all(place, [kind for kind, there in zip(plan, on_cluster, strict=True) if there])
        command("apply", "job.yaml", *sets(f"storage={storage}", f"stop.nash_conv={target}"))
        wait_for(lambda: run.status().state != "running", "the target", seconds=3600)
        place.check_ended()
    status, witness = run.status(), trial.witness
    assert status.state == "finished" and status.result["value"] <= target, status.reason
    witness.look(up_to=status.step)
    assert read_replay(run.folder) is not None
    sandbox.assert_nothing_is_left()
    print(
        f"{count} faults of {len(trial.thrown)} kinds in {(time.monotonic() - began) / 60:.0f} minutes, with "
        f"{len(witness.truncated)} files truncated. Repeated errors failed the run {trial.gave_up} times.\n"
        f"{len(run.checkpoints.steps())} checkpoints and {len(witness.results)} results are intact, and no process "
        f"or temporary file is left. NashConv {status.result['value']:.3f} after {status.seconds:.0f} s of training."
    )


@contextlib.contextmanager
def started_cluster(sandbox):
    os.environ.update(sandbox.environment)
    with cluster_of(NODES) as ray_cluster:
        os.environ.update(ray_cluster.environment)
        yield ray_cluster


def survive_a_full_disk(ray_cluster, folder):
    command("submit", "job.yaml", "--address", ray_cluster.url, *sets(f"storage={folder / 'runs'}"))
    run = cluster.open_run(folder / "runs/faults")
    witness, ballast = Witness(run), folder / "ballast"
    wait_until(run, lambda now: now.result and now.result["step"], "training")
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
    parser.add_argument("--faults", "--kills", type=int, default=100)
    parser.add_argument("--only", nargs="+", choices=KINDS, metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--target", type=float, default=0.25, help="The NashConv to reach in the end.")
    parser.add_argument("--frozen-seconds", type=float, default=4, help="Raise it on a busy machine.")
    parser.add_argument("--full-disk", type=lambda text: Path(text).resolve(), metavar="FOLDER")
    options = parser.parse_args()
    if options.full_disk and shutil.disk_usage(options.full_disk).total > LARGEST_DISK_TO_FILL:
        parser.error(f"{options.full_disk} is on a file system of over 1 GiB, which this will not fill.")
    with (
        tempfile.TemporaryDirectory() as home,
        contextlib.chdir(home),
        contextlib.closing(Sandbox(Path(home))) as sandbox,
    ):
        Path("job.yaml").write_text(JOB.replace("FROZEN", str(options.frozen_seconds)))
        if options.full_disk:
            with started_cluster(sandbox) as ray_cluster:
                survive_a_full_disk(ray_cluster, options.full_disk)
        else:
            survive_faults(sandbox, Path(home, "runs"), options)


if __name__ == "__main__":
    main()
