"""What can be checked by reading, with no server."""

import shlex
import tomllib
from pathlib import Path

import yaml
from ray._private.ray_constants import RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S

K8S = Path(__file__).parents[1]


def test_the_image_gets_what_the_install_needs_and_nothing_else():
    lines = [
        line for line in (K8S / "Dockerfile").read_text().splitlines() if line.startswith(("COPY", "ADD"))
    ]
    copied = {source for line in lines for source in shlex.split(line)[1:-1]}
    project = tomllib.loads((K8S.parent / "pyproject.toml").read_text())
    packages = {name.rstrip("*") for name in project["tool"]["setuptools"]["packages"]["find"]["include"]}
    assert copied == packages | {"pyproject.toml", "constraints.txt", project["project"]["readme"]}


def test_every_pod_has_time_to_shut_down_after_ray_has_drained_it():
    cluster = yaml.safe_load((K8S / "base/raycluster.yaml").read_text())["spec"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        grace = group["template"]["spec"].get("terminationGracePeriodSeconds", 30)
        assert grace >= RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S + 30
