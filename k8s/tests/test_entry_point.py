import os
import subprocess
from pathlib import Path

import yaml

import cluster
from tests.cluster.local_cluster import BIN, cluster_of, wait_for

JOB = yaml.safe_load((Path(__file__).parents[1] / "base/rayjob.yaml").read_text())["spec"]


def submit(ray_cluster, storage):
    """As KubeRay's submitter pod does it: by `ray job submit`, in a shell that has the settings."""
    settings = {"SELFPLAY_STORAGE": str(storage), "SELFPLAY_LEARNER_DEVICE": "cpu"}
    command = (
        f"ray job submit --address {ray_cluster.url} --runtime-env environment.yaml --submission-id same"
    )
    subprocess.run(
        ["bash", "-c", f"{command} --no-wait -- {JOB['entrypoint']}"],
        env=os.environ | ray_cluster.environment | {"RAY_ADDRESS": ray_cluster.url} | settings,
        check=True,
        timeout=500,
    )


def test_the_ray_job_trains_and_when_submitted_again_after_a_lost_head_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)
    Path("environment.yaml").write_text(JOB["runtimeEnvYAML"])
    storage = tmp_path / "runs"

    def runs():
        return [cluster.open_run(file.parent) for file in storage.glob("*/run.json")]

    with cluster_of({"cpu": {"cpus": 2}}) as ray_cluster:
        submit(ray_cluster, storage)
        (run,) = wait_for(runs, "the run")
        wait_for(lambda: any(run.checkpoints.steps()), "a trained checkpoint")
    step = run.checkpoint().step

    with cluster_of({"cpu": {"cpus": 2}}) as ray_cluster:
        submit(ray_cluster, storage)
        wait_for(lambda: run.attempt() > 1 or len(runs()) > 1, "the job to start again")
        assert len(runs()) == 1
        wait_for(lambda: run.checkpoint().step > step, "more training")
    assert step in run.checkpoints.steps()
