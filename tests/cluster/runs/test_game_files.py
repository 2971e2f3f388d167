"""The files and modules of a game are stored with its run."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyspiel
import pytest

import evaluation
from cluster import operations
from cluster.jobs.loading import load_job
from cluster.runs.code.user_code import UserCode
from cluster.runs.reader import open_run
from cluster.storage import Folder
from selfplay.errors import InputError

INPUTS = Path(__file__).parents[2] / "inputs"


def create(job_file, game):
    job_file.write_text(f"name: one\ngame: {game}\n")
    return operations.create(load_job(job_file)).location


def uniform_nash_conv(game):
    tree = evaluation.GameTree.from_game(game)
    return evaluation.nash_conv(tree, tree.uniform_policy())


@pytest.mark.parametrize(
    ("game", "nash_conv"),
    [
        ("efg_game(filename=sides.efg)", 0.5),
        ("misere(game=efg_game(filename=blank_labels.efg))", 0.5),
        ("nfg_game(filename=outcomes.nfg)", 0.25),
    ],
)
def test_a_file_beside_the_job_is_stored_with_the_run(workspace, game, nash_conv):
    shutil.copytree(INPUTS, "jobs")
    location = create(workspace / "jobs/job.yaml", game)
    shutil.rmtree("jobs")
    run = open_run(location)
    assert uniform_nash_conv(run.game) == nash_conv
    assert not run.record.code  # the dashboard need not ask whether to trust it


def test_the_current_folder_comes_before_the_job_s(workspace):
    shutil.copytree(INPUTS, "jobs")
    Path("sides.efg").write_text((INPUTS / "sides.efg").read_text().replace("2, -2", "5, -5"))
    assert (
        open_run(create(workspace / "jobs/job.yaml", "efg_game(filename=sides.efg)")).game.spec.max_utility
        == 5
    )


def test_other_games_files_are_stored_and_never_confused(workspace):
    figures = []
    for instance in ("1,2,3 8,1,0 4,0,2", "1,1,1 8,2,0 1,8,1"):
        Path("deals.txt").write_text(instance + "\n")
        location = create(workspace / "job.yaml", "bargaining(instances_file=deals.txt,max_turns=3)")
        rules = pyspiel.load_game("bargaining(instances_file=deals.txt,max_turns=3)")
        Path("deals.txt").unlink()
        figures.append(uniform_nash_conv(open_run(location).game))
        assert figures[-1] == pytest.approx(pyspiel.nash_conv(rules, pyspiel.UniformPolicy(), True))
        shutil.rmtree(location)
    assert figures[0] != pytest.approx(figures[1])


@pytest.mark.parametrize(("file", "actions"), [("sides.efg", 2), ("blank_labels.efg", 1)])
def test_a_run_stored_without_its_file_reads_it_as_it_did(workspace, file, actions):
    name = f"efg_game(filename={workspace / file})"
    shutil.copy(INPUTS / file, file)
    record = Path(create(workspace / "job.yaml", name), "run.json")
    fields = json.loads(Folder.open(record.parent).read(record.name))
    del fields["code"]["files"]
    Folder.open(record.parent).write(record.name, json.dumps(fields).encode())

    assert load_job("job.yaml").code.has_same_game(open_run(record.parent).record.code)
    game, slot = open_run(record.parent).game, np.arange(1)
    states = game.states(1)
    states.reset(slot)
    tensor = pyspiel.load_game(name).new_initial_state().information_state_tensor()
    assert (game.spec.actions, states.observe(slot).features.tolist()) == (actions, [[*tensor, 1, 0]])
    if actions == 1:
        with pytest.raises(evaluation.NoExactValue, match="share the action id"):
            uniform_nash_conv(game)
    Path(file).unlink()
    with pytest.raises(InputError, match="No such file"):
        _ = open_run(record.parent).game


def test_a_stored_package_is_imported_with_no_folder(tmp_path):
    code = UserCode(
        modules={
            "lottery/__init__.py": "import gymnasium\ngymnasium.register('Draw-v0', 'lottery.parts.env:Draw')",
            "lottery/sizes.py": "ACTIONS = 7",
            "lottery/parts/env.py": "from gymnasium import Env, spaces\nfrom ..sizes import ACTIONS\n"
            "class Draw(Env):\n  action_space = observation_space = spaces.Discrete(ACTIONS)",
        }
    )
    script = f"""
import os
from cluster.runs.code.user_code import UserCode
for _ in range(2):
    print(UserCode(modules={code.modules!r}).load_game("gym:lottery:Draw-v0").spec.actions, flush=True)
os._exit(0)  # as when killed
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == ["7", "7"], done.stderr
    assert not list(tmp_path.iterdir())
