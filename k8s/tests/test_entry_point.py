import os
import subprocess
from pathlib import Path

import yaml

import cluster
from tests.cluster.local_cluster import BIN, cluster_of


def test_the_ray_jobs_entry_point_trains_on_a_local_cluster(tmp_path, monkeypatch):
    """Submitted as KubeRay's submitter pod does it: by `ray job submit`, in a shell that has the settings."""
    job = yaml.safe_load((Path(__file__).parents[1] / "base/rayjob.yaml").read_text())["spec"]
    (tmp_path / "environment.yaml").write_text(job["runtimeEnvYAML"])
    settings = {"SELFPLAY_STORAGE": str(tmp_path), "SELFPLAY_LEARNER_DEVICE": "cpu"}
    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)
    with cluster_of({"cpu": {"cpus": 2}}) as ray_cluster:
        submit = f"ray job submit --address {ray_cluster.url} --runtime-env environment.yaml"
        submitted = subprocess.run(
            ["bash", "-c", f"{submit} -- {job['entrypoint']} --set name=example --set stop.steps=1"],
            env=os.environ | ray_cluster.environment | {"RAY_ADDRESS": ray_cluster.url} | settings,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=500,
        )
    assert submitted.returncode == 0, submitted.stdout + submitted.stderr
    run = cluster.open_run(tmp_path / "example")
    assert run.status().state == "finished"
    assert run.checkpoint().step >= 1
