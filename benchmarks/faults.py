"""Harms a run at seeded random moments, and checks that nothing published is lost and nothing is left behind.

    python -m benchmarks.faults [--seed 0] [--faults 100]
    python -m benchmarks.faults --full-disk FOLDER

One run goes through all the faults: first on an embedded Ray, then on a cluster of three nodes. Every kind comes
up once before any comes up again. The cache that is damaged is the script's own.
FOLDER is on a small file system that may be filled, such as a tmpfs of 100 MB.
"""

import argparse
import contextlib
import hashlib
import itertools
import math
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import cache, partial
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
learner: {count: LEARNERS}
checkpoints: {seconds: 0.5, keep: 100000, replay_seconds: 3}
recovery: {deaths: 100, frozen_seconds: FROZEN}
stop: {seconds: 3600}
"""
ROLES = ["worker", "learner", "evaluator"]
KINDS = [
    *(f"{how} {role}" for how in ("kill", "raise", "freeze") for role in ROLES),
    *("exit worker", "hang learner", "hang evaluator"),
    *("flip files", "zero files", "truncate files"),
    *("kill coordinator", "close terminal", "kill raylet", "kill node", "pause gcs", "freeze gcs"),
]
EMBEDDED_ONLY, CLUSTER_ONLY = ["close terminal", "kill raylet"], ["kill node"]
NODES = {"first": {"cpus": 2}, "second": {"cpus": 2}}
RECORDS = ["run.json", "run.spare.json"]
RUN_FILES = [
    *RECORDS,
    *("networks.json", "jobs/*.json", "status/*.json"),
    *(f"checkpoints/*.{kind}" for kind in ("json", "policy.safetensors", "state.safetensors")),
    *("replay/*.safetensors", "replay/shard-*/*.safetensors"),
    *(f"{table}/*.parquet" for table in ("results", "metrics", "events")),
]
CACHE_FILES = ["*/*.npy", "*/checksum", "kernels/**/*.nbc"]
RUN_FILES_AT_ONCE = 4  # so that 100 faults damage each kind of file in each way
LARGEST_DISK_TO_FILL = 2**30


def command(*arguments):
    outcome = selfplay(*arguments)
    assert outcome.code == 0, outcome.err


def spoil(how, rng, content):
    """Never the same bytes."""
    start = rng.choice([at for at, byte in enumerate(content) if byte])
    if how == "truncate":
        return content[: rng.choice([0, start])]
    end = start + 1 if how == "flip" else rng.choice([len(content), rng.randint(start + 1, len(content))])
    stretch = bytes([content[start] ^ rng.randint(1, 255)]) if how == "flip" else bytes(end - start)
    return content[:start] + stretch + content[end:]


def rewrite(path, change):
    """As a new file, because this process may have the old one mapped."""
    content = change(path.read_bytes())
    path.unlink()
    path.write_bytes(content)
    return content


class Witness:
    """Remembers everything that the run has published."""

    def __init__(self, run):
        self.run, self.folder = run, Path(run.location)
        self.files, self.results, self.damaged = {}, set(), {}
        self._decoded = {}
        self._digest_of_abandoned = cache(lambda path: hashlib.sha256(path.read_bytes()).hexdigest())

    def look(self, up_to=float("inf")):
        """Reaching a target sets aside the checkpoints after the one that met it, hence `up_to`."""
        steps = self.run.checkpoints.steps()
        now = {
            (step, path.name): digest
            for step in steps
            for kind in ("json", "policy.safetensors", "state.safetensors")
            if (digest := self._digest(step, path := self.folder / f"checkpoints/{step:010d}.{kind}"))
        }
        aside = list(self.folder.glob("abandoned/*"))
        moved = set(map(self._digest_of_abandoned, aside))
        for (step, name), digest in self.files.items():
            kept = now.get((step, name)) == digest or (
                (self._damaged_at(step) or step > up_to) and digest in moved
            )
            assert kept or self._may_lose(step), f"{name} was harmed."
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

    def damage(self, pattern, change):
        """Changes the newest such file, if it is intact. Only what that file held may then be missing."""
        path = max(self.folder.glob(pattern), default=None)
        if path is None or path.read_bytes() == self.damaged.get(path):
            return False
        if path.parent.name == "results":
            rows = self.run.table("results").read_segment(path.name).to_pylist()
            lost = {(row["step"], row["metric"]) for row in rows}
            self.results = {
                row for row in self.results if (dict(row)["step"], dict(row)["metric"]) not in lost
            }
        self.damaged[path] = rewrite(path, change)
        if path.parent.name == "checkpoints":
            self.files = {key: digest for key, digest in self.files.items() if key[1] != path.name}
            noticed = cluster.open_run(self.folder).checkpoints.damaged_files(
                int(path.name.partition(".")[0])
            )
            assert path.name in noticed, f"The damage to {path.name} went unnoticed."
        return True

    def _damaged_at(self, step):
        return {path.name for path in self.damaged if path.name.startswith(f"{step:010d}.")}

    def _may_lose(self, step):
        """A checkpoint can be neither played nor rebuilt once its state and another of its files are damaged."""
        return len(self._damaged_at(step)) > 1 and any(".state." in name for name in self._damaged_at(step))

    def _digest(self, step, path):
        """None for a state that was damaged. Decoding fails on any other file that is not intact."""
        is_state = ".state." in path.name
        if is_state and path.name in self._damaged_at(step):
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

    def resume(self, run, *options):
        attempt = run.attempt()
        self.command = InTerminal(self.sandbox, "resume", run.location, *options)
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

    def resume(self, run, *options):
        self.ray_cluster.wait_for_nodes()
        command("resume", run.location, "--address", self.ray_cluster.url, *options)


class Trial:
    def __init__(self, run, rng):
        self.run, self.rng, self.witness = run, rng, Witness(run)
        self.harmed, self.thrown, self.gave_up = [], Counter(), 0
        self.spoiled, self.to_audit = Counter(), set()
        self._patterns = {how: shuffled_rounds(RUN_FILES, rng) for how in ("flip", "zero", "truncate")}
        self._deaths = itertools.count(101)

    def throw_all(self, place, kinds):
        for kind in kinds:
            after_recovery, pause = self.rng.random() < 0.5, self.rng.uniform(0, 2)
            began = time.monotonic()
            if after_recovery or kind.endswith("files"):
                self.wait_for_recovery(place)
            time.sleep(pause)
            self.witness.look()
            self.throw(place, kind)
            self.thrown[kind] += 1
            step, seconds = self.run.status().step, time.monotonic() - began
            print(f"{self.thrown.total():3d}. {kind:<17} at step {step:,}, after {seconds:.0f} s", flush=True)
        self.wait_for_recovery(place)
        self.witness.look()

    def wait(self, place, condition, what):
        """An actor that keeps failing rightly fails the run, which is then resumed. No other end is right."""

        def met():
            status = self.run.status()
            if status.state == "running":
                return condition(status)
            assert gave_up_on_an_actor(status), status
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
        self.to_audit |= {row["step"] for row in self.run.headline_results()[-1:]}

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
        elif kind == "pause gcs":
            self.wait(place, lambda now: now.actors, "the coordinator")
            with frozen(place.sandbox.find("gcs_server")):
                wait_for(self.has_noticed_silence, "the status to show that Ray is silent")
        else:
            self.end_run(place, victim)
            self.resume(place, how if victim == "files" else None)

    def has_noticed_silence(self):
        status = self.run.status()
        return status.state != "running" or "Ray has not answered" in str(status.waiting)

    def choose(self, candidates):
        with contextlib.suppress(psutil.NoSuchProcess, IndexError):
            return self.rng.choice([it for it in map(psutil.Process, candidates) if it not in self.harmed])

    def end_run(self, place, victim):
        coordinator = psutil.Process(
            self.wait(place, lambda now: now.actors and now.coordinator, "the coordinator").pid
        )
        with contextlib.suppress(psutil.NoSuchProcess):
            if victim == "terminal":
                place.command.hang_up()
            elif victim == "raylet":
                place.sandbox.find("raylet").kill()
            elif victim == "gcs":
                with frozen(place.sandbox.find("gcs_server")):
                    wait_for(lambda: not is_alive(coordinator), "the coordinator to give up")
            else:
                coordinator.kill()
        wait_for(lambda: self.run.status().state != "running", "the run to end", seconds=2 * PATIENCE)
        status = self.run.status()
        expected = {"terminal": "stopped", "raylet": "failed", "gcs": "failed"}.get(victim, "lost")
        cause = {"raylet": "Ray", "gcs": "Ray did not answer"}.get(victim, "")
        assert (status.state == expected and cause in status.reason) or gave_up_on_an_actor(status), status
        if status.state == "stopped":
            assert status.step == self.run.checkpoint().step, "There is no last checkpoint."

    def resume(self, place, damage=None):
        place.check_ended()
        if damage:
            self.witness.look()
            self.damage_files(damage, place.sandbox.folder / "cache")
        place.resume(self.run, *sets(f"recovery.deaths={next(self._deaths)}"))  # a new job file to damage
        if damage:  # a checkpoint is intact again once the learner has started
            self.wait(place, lambda now: now.device, "the learner")

    def damage_files(self, how, cache_folder):
        change = partial(spoil, how, self.rng)
        patterns = list(itertools.islice(self._patterns[how], RUN_FILES_AT_ONCE))
        if set(RECORDS) <= set(patterns):  # a run without either copy is rightly refused
            patterns = [pattern for pattern in patterns if pattern != RECORDS[1]]
            self._patterns[how] = itertools.chain(RECORDS[1:], self._patterns[how])
        self.spoiled.update((how, pattern) for pattern in patterns if self.witness.damage(pattern, change))
        for pattern in CACHE_FILES:
            paths = [path for path in sorted(cache_folder.glob(pattern)) if any(path.read_bytes())]
            assert paths, f"The cache has no {pattern}."
            rewrite(self.rng.choice(paths), change)
            self.spoiled[how, pattern] += 1

    def audit(self):
        """Works out again, from an empty cache, the newest NashConv after each recovery. Returns how many."""
        os.environ["SELFPLAY_CACHE"] = os.path.abspath("empty-cache")
        steps = self.to_audit & set(self.run.checkpoints.steps())
        rows = [row for row in self.run.headline_results() if row["step"] in steps]
        for row in rows:
            exact = selfplay("nashconv", f"{self.run.location}@{row['step']}", "--json").json["nash_conv"]
            assert math.isclose(row["value"], exact, abs_tol=1e-6), f"{row} should be {exact}."
        return len(rows)


def gave_up_on_an_actor(status):
    causes = "injected", "SystemExit", "frozen_seconds"
    return " died " in status.reason and any(cause in status.reason for cause in causes)


@contextlib.contextmanager
def frozen(process):
    process.suspend()
    try:
        yield
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.resume()


def shuffled_rounds(items, rng):
    while True:
        yield from rng.sample(items, len(items))


def final_status(run):
    status = run.status()
    return None if status.state == "running" else status


def fitting_frozen_seconds():
    """An actor may take five times this to start, and most of a start is importing PyTorch."""
    began = time.monotonic()
    subprocess.run([sys.executable, "-c", "import torch"], check=True)
    return max(3, math.ceil(1.5 * (time.monotonic() - began)))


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
        as_it_is = f"storage={storage}", f"recovery.deaths={run.job()['recovery']['deaths']}"
        command("apply", "job.yaml", *sets(*as_it_is, f"stop.nash_conv={target}"))
        while (
            status := wait_for(partial(final_status, run), "the target", seconds=3600)
        ).state != "finished":
            assert gave_up_on_an_actor(status), status
            trial.resume(place)
        place.check_ended()
    witness = trial.witness
    assert status.result["value"] <= target, status.reason
    witness.look(up_to=status.step)
    assert all(read_replay(run.folder, rank) for rank in range(options.learners))
    audited = trial.audit()
    sandbox.assert_nothing_is_left()
    print(
        f"{count} faults of {len(trial.thrown)} kinds in {(time.monotonic() - began) / 60:.0f} minutes, with "
        f"{trial.spoiled.total()} files damaged: {len(trial.spoiled)} of the "
        f"{3 * len(RUN_FILES + CACHE_FILES)} pairs of a kind of file and a way. "
        f"Repeated errors failed the run {trial.gave_up} times. {audited} results were worked out again.\n"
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
    parser.add_argument(
        "--frozen-seconds", type=float, help="By default, it fits the machine's speed and load."
    )
    parser.add_argument("--learners", type=int, choices=[1, 2], default=2)
    parser.add_argument("--full-disk", type=lambda text: Path(text).resolve(), metavar="FOLDER")
    options = parser.parse_args()
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # under nohup, the run would outlive its terminal
        signal.signal(signal.SIGHUP, lambda *_: None)
    if options.full_disk and shutil.disk_usage(options.full_disk).total > LARGEST_DISK_TO_FILL:
        parser.error(f"{options.full_disk} is on a file system of over 1 GiB, which this will not fill.")
    with (
        tempfile.TemporaryDirectory() as home,
        contextlib.chdir(home),
        contextlib.closing(Sandbox(Path(home))) as sandbox,
    ):
        seconds = options.frozen_seconds or fitting_frozen_seconds()
        print(f"recovery.frozen_seconds is {seconds}.", flush=True)
        Path("job.yaml").write_text(
            JOB.replace("FROZEN", str(seconds)).replace("LEARNERS", str(options.learners))
        )
        sandbox.environment |= {"SELFPLAY_CACHE": f"{home}/cache", "NUMBA_CACHE_DIR": f"{home}/cache/kernels"}
        if options.full_disk:
            with started_cluster(sandbox) as ray_cluster:
                survive_a_full_disk(ray_cluster, options.full_disk)
        else:
            survive_faults(sandbox, Path(home, "runs"), options)


if __name__ == "__main__":
    main()
