"""A submitted job on separate hosts, through network faults. Storage is SeaweedFS's S3 server, on a host of its own.

    python -m benchmarks.hosts [--weed PATH] [--set KEY=VALUE ...]

It needs root, and `weed`, from conda-forge's seaweedfs. The hosts have no default route, so nothing leaves them.
"""

import argparse
import contextlib
import hashlib
import json
import os
import secrets
import socket
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import boto3

import cluster
from benchmarks.namespaces import Network
from cluster.ray.settings import BOOTSTRAP_FILE, LEAN_PROCESSES, LOOPBACK_ONLY
from selfplay.cache import cache_folder
from tests.cluster.helpers import selfplay, sets, wait_until
from tests.cluster.local_cluster import BIN, wait_for

HOSTS = ("head", "first", "second", "storage")
JOB = [
    "name=hosts",
    "workers={count: 2, cpus: 0.5}",
    "stop={seconds: 3600}",
    "checkpoints={seconds: 10, keep: 1000, replay_seconds: 30}",
    "recovery.frozen_seconds=30",
]


class Hosts:
    def __init__(self, network, folder, weed):
        self.network, self.folder, self.weed, self.nodes = network, folder, weed, {}
        self.head, s3 = network.addresses["head"], network.addresses["storage"]
        self.storage = f"s3://runs/runs?endpoint_override={s3}:8333&scheme=http&region=us-east-1"

    def start(self):
        address, keys = self.network.addresses["storage"], self.folder / "keys.json"
        credentials = {"accessKey": "key", "secretKey": os.environ["AWS_SECRET_ACCESS_KEY"]}
        keys.write_text(
            json.dumps({"identities": [{"name": "runs", "credentials": [credentials], "actions": ["Admin"]}]})
        )
        options = (
            f"-ip={address} -dir={self.folder / 'private'} -s3 -s3.config={keys} -master.telemetry=false"
        )
        self._start("storage", [self.weed, "server", *options.split(), "-master.volumeSizeLimitMB=256"])
        config = f"--system-config={json.dumps(LEAN_PROCESSES)}"
        self._start_ray("head", "--head", "--num-cpus=0", f"--temp-dir={self.folder / 'private'}", config)
        wait_for(lambda: listens(address, 8333) and listens("127.0.0.1", 8265), "storage and the head")
        boto3.client("s3", endpoint_url=f"http://{address}:8333").create_bucket(Bucket="runs")
        for host in ("first", "second"):
            self.start_node(host)
        wait_for(
            lambda: all(listens(self.network.addresses[host], 52365) for host in self.nodes), "the nodes"
        )

    def start_node(self, host):
        self.nodes[host] = self._start_ray(host, f"--address={self.head}:6379", "--num-cpus=2")

    def rejoin(self, host):
        """Ray never takes back a node that it has given up on. First its old actors get time to do harm."""
        time.sleep(15)
        self.network.kill_all(host)
        self.start_node(host)
        wait_for(lambda: listens(self.network.addresses[host], 52365), "the node")

    def _start_ray(self, host, *options):
        own = f"--node-ip-address={self.network.addresses[host]}", "--object-store-memory=200000000"
        return self._start(host, [BIN / "ray", "start", "--block", *own, *options])

    def _start(self, host, command):
        with (self.folder / f"{host}.log").open("a") as log:
            return self.network.start(
                host, command, self.folder / "private", stdout=log, stderr=log, cwd=self.folder
            )


def listens(address, port):
    with contextlib.suppress(OSError), socket.create_connection((address, port), 1):
        return True
    return False


class Witness:
    """What the run has published must stay as it was."""

    def __init__(self, run):
        self.run, self.policies, self.results = run, {}, set()

    def look(self):
        checkpoints, rows = self.run.checkpoints, self.run.results().to_pylist()
        policies = {
            step: hashlib.sha256(checkpoints.policy_file(step)).digest() for step in checkpoints.steps()
        }
        results = {tuple(row.items()) for row in rows}
        assert self.policies.items() <= policies.items(), "A checkpoint was lost or changed."
        assert self.results <= results, "A result was lost or changed."
        assert max(Counter((row["step"], row["metric"], row["policy"]) for row in rows).values()) == 1
        self.policies, self.results = policies, results

    def see_progress(self, after):
        began, step = time.monotonic(), max(self.policies, default=0)
        step = max(step, self.run.status().step)
        status = wait_until(self.run, lambda now: now.result and now.result["step"] > step, "a newer result")
        self.look()
        counts = f"{len(self.policies)} | {len(self.results)}"
        figure = f"{status.result['step']:,} | {status.result['value']:.3f}"
        print(f"| {after} | {time.monotonic() - began:.0f} | {figure} | {counts} |", flush=True)
        return status


def survive_faults(hosts, settings):
    network = hosts.network
    hosts.start()
    job = sets(*JOB, f"storage={hosts.storage}", *settings)
    outcome = selfplay(
        "submit", "leduc_poker-policy_gradient", "--address", "http://127.0.0.1:8265", *job, "--json"
    )
    run = cluster.open_run(outcome.json["run"])
    witness = Witness(run)
    print(
        "| after | seconds to a new result | step | NashConv | checkpoints | results |\n" + "| --- " * 6 + "|"
    )
    first = witness.see_progress("the start")

    def learners_host():
        status = wait_until(run, lambda now: now.all_started and not now.waiting, "all actors")
        return next(actor.host for actor in status.actors if actor.role == "learner")

    (workers_host,) = set(hosts.nodes) - {learners_host()}
    assert any((actor.role, actor.host) == ("worker", workers_host) for actor in run.status().actors)
    with network.cut_off(workers_host):
        time.sleep(90)
    hosts.rejoin(workers_host)
    witness.see_progress("a worker's host cut off for 90 s")

    with network.cut_off(host := learners_host()):
        time.sleep(5)
        witness.see_progress("the learner's host cut off")
    hosts.rejoin(host)

    with network.cut_off("storage"):
        time.sleep(20)
    time.sleep(10)  # until the next heartbeat, a reader takes the run for lost
    witness.see_progress("storage cut off for 20 s")

    with network.delayed(host := learners_host(), 0.05):
        began = time.monotonic()
        assert listens(network.addresses[host], 52365) and time.monotonic() - began > 0.1
        time.sleep(15)
        last = witness.see_progress("50 ms of delay each way at the learner's host")

    assert selfplay("stop", run.location).code == 0
    witness.look()
    for event in run.events().to_pylist():
        print(f"{event['kind']}: {event['message']}")
    assert run.status().state == "stopped" and last.result["value"] < first.result["value"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--weed", default="weed")
    parser.add_argument("--set", action="append", default=[], help="Change a setting of the job.")
    parser.add_argument("--inside", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:  # on the head, from where the storage can be reached
        prefix, folder = options.inside
        return survive_faults(Hosts(Network(prefix, HOSTS), Path(folder), options.weed), options.set)
    with tempfile.TemporaryDirectory() as folder, Network(f"selfplay{os.getpid()}", HOSTS).built() as network:
        Path(folder, BOOTSTRAP_FILE).write_text("{}")
        Path(folder, "private").mkdir()
        silent = {name: value for name, value in LOOPBACK_ONLY.items() if "USAGE" in name}
        environment = silent | {
            "HOME": folder,
            "ORT_DISABLE_TELEMETRY": "1",
            "SELFPLAY_CACHE": str(cache_folder()),
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "key",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
        }
        inherited = {name: os.environ[name] for name in ("PATH", "LANG") if name in os.environ}
        command = [
            sys.executable,
            "-m",
            "benchmarks.hosts",
            *sys.argv[1:],
            "--inside",
            network.prefix,
            folder,
        ]
        if code := network.start("head", command, env=inherited | environment).wait():
            for log in Path(folder).glob("*.log"):
                print(log.name, *log.read_text().splitlines()[-8:], sep="\n", file=sys.stderr)
        return code


if __name__ == "__main__":
    sys.exit(main())
