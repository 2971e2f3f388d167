"""A user's file with the name of one of the four packages is named as the cause."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster.helpers import assert_refused, selfplay

pytestmark = pytest.mark.usefixtures("workspace")


def run_script(text):
    Path("script.py").write_text(text)
    return subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)


@pytest.mark.parametrize("file", ["evaluation.py", "learner.py", "selfplay.py", "learner/__init__.py"])
def test_a_scripts_neighbour_is_named(file):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text("print('mine ran')")
    done = run_script("import cluster\ncluster.train")
    assert f"{Path(file).absolute()} hides" in done.stderr and "Rename" in done.stderr
    assert not done.stdout


def test_a_folder_with_no_package_in_it_hides_nothing():
    for name in ("selfplay", "evaluation"):
        Path(name).mkdir()
    done = run_script(
        "import cluster, selfplay, importlib.util as u\nprint(selfplay.os, u.find_spec('evaluation').origin)"
    )
    assert "evaluation/__init__.py" in done.stdout, done.stderr


@pytest.mark.parametrize("file", ["evaluation.py", "learner.py", "cluster/__init__.py"])
@pytest.mark.parametrize("game", ["./clashing.py:Game", "gym:clashing:Game-v0"])
def test_a_games_neighbour_is_named(file, game):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text("score = 1")
    name = Path(file).parts[0].removesuffix(".py")
    Path("clashing.py").write_text(f"from {name} import score")
    assert_refused(
        selfplay("check", "job.yaml", "--set", f"game={game}"), "one of selfplay's packages", "Rename"
    )
