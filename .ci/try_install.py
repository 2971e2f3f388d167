"""Run by `.ci/installs` with the new environment's Python, in an empty folder."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
import urllib.request
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

SOURCE = Path(__file__).parents[1]
INSTALL = Path(sysconfig.get_path("purelib"))
COMMAND = Path(sys.executable).with_name("selfplay")
PACKAGES = ("cluster", "evaluation", "learner", "selfplay")
ALSO_NEEDED_BY_RAY = {"jsonschema"}


def selfplay_json(*arguments):
    return json.loads(subprocess.check_output([COMMAND, *arguments, "--json"]))


def check_files():
    tracked = subprocess.check_output(["git", "ls-files", *PACKAGES], cwd=SOURCE, text=True).splitlines()
    installed = {str(file) for file in metadata.files("selfplay") if file.suffix != ".pyc"}
    ours = {file for file in installed if not file.startswith(("..", "selfplay-"))}
    assert ours == set(tracked), f"Missing or extra files: {ours ^ set(tracked)}"


def check_test_packages_are_absent():
    project = tomllib.loads((SOURCE / "pyproject.toml").read_text())["project"]
    for_tests = {
        canonicalize_name(Requirement(line).name) for line in project["optional-dependencies"]["dev"]
    }
    installed = {canonicalize_name(package.name) for package in metadata.distributions()}
    assert for_tests & installed == ALSO_NEEDED_BY_RAY, for_tests & installed


def check_read_only():
    try:
        tempfile.TemporaryFile(dir=INSTALL / "selfplay").close()
    except PermissionError:
        return
    raise AssertionError("The install can be written to.")


def check_demo():
    subprocess.run([COMMAND, "train", "tic_tac_toe-alphazero"], check=True)
    (run,) = selfplay_json("runs")
    assert run["state"] == "finished" and run["step"] > 0, run
    uniform = selfplay_json("nashconv", "tic_tac_toe")["nash_conv"]
    assert selfplay_json("nashconv", f"runs/{run['name']}")["nash_conv"] < uniform / 2, run
    assert selfplay_json("query", "SELECT name FROM runs") == [{"name": run["name"]}]
    assert selfplay_json("export", f"runs/{run['name']}")["step"] == run["step"]
    return run["name"]


def check_dashboard(run):
    with subprocess.Popen([COMMAND, "dashboard", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://[\d.:]+", server.stdout.readline())[0]
            page = urllib.request.urlopen(f"{address}/runs/{run}", timeout=120).read().decode()
            files = re.findall(r'"(/[^"]+\.(?:js|css|svg))"', page)
            assert run in page and files, page
            for file in files:
                assert urllib.request.urlopen(address + file, timeout=120).read(), file
        finally:
            server.terminate()


def check_own_work():
    """A user's game, network and algorithm in one job. The run then needs none of their files."""
    shutil.copytree(SOURCE / "examples", "own work")
    job = {
        "name": "own",
        "game": "./five_in_a_row.py:FiveInARow",
        "network": {"kind": "./transformer.py:Transformer", "args": {"width": 8, "layers": 1}},
        "algorithm": {"kind": "./ppo.py:PPO"},
        "stop": {"steps": 3},
    }
    Path("own work/job.yaml").write_text(json.dumps(job))
    subprocess.run([COMMAND, "train", "own work/job.yaml"], check=True)
    shutil.rmtree("own work")
    assert selfplay_json("match", "runs/own", "random", "--games", "4")["games"] == 4


if __name__ == "__main__":
    check_files()
    check_test_packages_are_absent()
    check_read_only()
    check_dashboard(check_demo())
    check_own_work()
