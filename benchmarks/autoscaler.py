"""A run under Ray's own autoscaler, on its provider for tests, whose nodes are processes on loopback.

    python -m benchmarks.autoscaler

It starts with no node, scales up and down, and then has each node drained in turn.
"""

import json
import os
import tempfile
import time
from pathlib import Path

import cluster
from tests.cluster.helpers import pids, selfplay, sets, wait_until
from tests.cluster.local_cluster import LocalCluster, wait_for

HEAD_ID = "f" * 51 + "00000"
GROUP = "ray.io/node-group"
JOB = ["name=scaled", "stop={seconds: 3600}", "recovery.deaths=1", "algorithm.moves_per_batch=1024"]

# Ray's wheel lacks the file of this provider's defaults, so the autoscaler's process is shown our whole config.
DEFAULTS_HOOK = """\
import os, sys
if any(word.endswith("v2/monitor.py") for word in sys.orig_argv):
    from ray.autoscaler._private.providers import _DEFAULT_CONFIGS
    _DEFAULT_CONFIGS["fake_multinode"] = lambda: os.path.join(os.path.dirname(__file__), "config.yaml")
"""
NO_COMMANDS = {
    f"{when}_commands": []
    for when in (
        "initialization",
        "setup",
        "head_setup",
        "worker_setup",
        "head_start_ray",
        "worker_start_ray",
    )
}


def autoscaled_cluster(folder):
    """Ray's own AutoscalingCluster would end every Ray on the machine."""
    head = LocalCluster()
    resources = {"CPU": 2, "object_store_memory": 200_000_000}
    config = NO_COMMANDS | {
        "auth": {},
        "docker": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        "upscaling_speed": 1.0,
        "cluster_name": "test",
        "max_workers": 4,
        "idle_timeout_minutes": 0.2,
        "provider": {
            "type": "fake_multinode",
            "gcs_address": head.address,
            "head_node_id": HEAD_ID,
            "launch_multiple": True,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "cpu": {"resources": resources, "labels": {GROUP: "cpu"}, "node_config": {}, "max_workers": 4},
        },
    }
    Path(folder, "config.yaml").write_text(json.dumps(config))
    Path(folder, "sitecustomize.py").write_text(DEFAULTS_HOOK)
    head.head_command += [f"--autoscaling-config={folder}/config.yaml", f"--labels={GROUP}=head"]
    head.environment |= {
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    }
    head.head_environment = {"RAY_CLOUD_INSTANCE_ID": HEAD_ID, "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID}
    head.head_environment["PYTHONPATH"] = folder
    return head


def nodes_of(head):
    nodes = json.loads(head.get(f"{head.url}/api/v0/nodes"))["data"]["result"]["result"]
    return {node["node_id"] for node in nodes if node["state"] == "ALIVE"} - {HEAD_ID}


def drain(head, node):
    from ray._raylet import GcsClient
    from ray.core.generated.autoscaler_pb2 import DRAIN_NODE_REASON_PREEMPTION

    accepted, why = GcsClient(address=head.address).drain_node(
        node, DRAIN_NODE_REASON_PREEMPTION, "Evicted.", 0
    )
    assert accepted, why


def main():
    with tempfile.TemporaryDirectory() as folder, autoscaled_cluster(folder) as head:
        os.environ.update(head.environment)
        job, began = sets(*JOB, f"storage={folder}/runs"), time.monotonic()
        outcome = selfplay("submit", "kuhn_poker-policy_gradient", "--address", head.url, *job, "--json")
        run = cluster.open_run(outcome.json["run"])

        def settle(what, workers):
            wait_until(run, lambda now: now.all_started and len(pids(now, "worker")) == workers, what)
            step = run.status().step
            status = wait_until(run, lambda now: now.step > step and not now.waiting, "updates")
            print(
                f"| {what} | {time.monotonic() - began:.0f} | {len(nodes_of(head))} | {status.step:,} |",
                flush=True,
            )

        print("| after | seconds | nodes | step |\n" + "| --- " * 4 + "|")
        settle("the start", 1)
        few = len(nodes_of(head))
        assert selfplay("scale", run.location, "--workers", 3).code == 0
        settle("scaling to 3 workers", 3)
        assert len(nodes_of(head)) > few
        for node in sorted({actor.node for actor in run.status().actors}):
            drain(head, node)
            wait_for(lambda node=node: node not in nodes_of(head), "the drained node to go")
            settle("draining a node", 3)
        many = len(nodes_of(head))
        assert selfplay("scale", run.location, "--workers", 1).code == 0
        wait_until(run, lambda now: len(pids(now, "worker")) == 1, "one worker")
        if len({actor.node for actor in run.status().actors}) < many:
            wait_for(lambda: len(nodes_of(head)) < many, "an idle node to go")
        settle("scaling to 1 worker", 1)
        assert selfplay("stop", run.location).code == 0
        wait_for(lambda: not nodes_of(head), "the last node to go")
        print(f"| the end | {time.monotonic() - began:.0f} | 0 | {run.status().step:,} |")
        assert run.status().state == "stopped"
        assert "restart" not in run.events()["kind"].to_pylist()


if __name__ == "__main__":
    main()
