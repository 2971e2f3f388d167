"""An environment's neighbours and data are found where it is written, and travel with its run."""

import importlib
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import tests.environments  # noqa: F401 (registers them)
from cluster import operations
from cluster.jobs.loading import load_job
from cluster.runs.code import environment_trial
from cluster.runs.code.user_code import UserCode
from selfplay.errors import InputError
from selfplay.games.environments.settings import EnvironmentSettings
from tests.cluster.helpers import assert_refused, selfplay

pytestmark = pytest.mark.usefixtures("workspace")

SHOP = """\
import json
from pathlib import Path

import gymnasium
from {name}_tax import TAX

class Shop(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(1)

    def __init__(self):
        self.prices = json.loads((Path(__file__).parent / "data/prices.json").read_text())
        self.action_space = gymnasium.spaces.Discrete(len(self.prices))

    def reset(self, seed=None, options=None):
        return 0, {{}}

    def step(self, action):
        return 0, self.prices[action] - TAX - int(open("Rent 2024.txt").read()), True, False, {{}}

gymnasium.register("{name}-v0", Shop)
"""
REWARDS = """
import sys, numpy, cluster
for location in sys.argv[1:]:
    states, slots = cluster.open_run(location).game.states(3), numpy.arange(3)
    states.reset(slots)
    print(*states.step(slots, slots).rewards[:, 0])
"""


def write_shop(folder, files=None):
    """Each has a module name of its own, since a process imports a name once. By default its folder has it too."""
    name = f"shop_{uuid.uuid4().hex[:8]}"
    folder = folder or name
    texts = {
        f"{name}.py": SHOP.format(name=name),
        f"{name}_tax.py": "TAX = 1",
        "data/prices.json": "[10, 20, 30]",
        "Rent 2024.txt": "2",
        "job.yaml": f"name: {name}\ngame: gym:{name}:{name}-v0\n"
        + (f"environment:\n  files: {files}\n" if files else ""),
    }
    Path(folder, "data").mkdir(parents=True)
    for file, text in texts.items():
        Path(folder, file).write_text(text)
    return f"{folder}/job.yaml"


def test_data_travels_whether_it_is_listed_or_not(workspace):
    jobs = (
        write_shop("listed", "[data, Rent *.txt]"),
        write_shop("gone"),
        write_shop("edited"),
        write_shop(None),
    )
    locations = [operations.create(load_job(job)).location for job in jobs]
    shutil.rmtree("listed")
    shutil.rmtree("gone")
    Path("edited/data/prices.json").write_text("[0, 0, 0]")
    done = subprocess.run(
        [sys.executable, "-c", REWARDS, *locations],
        cwd="runs",
        env=os.environ | {"SELFPLAY_CACHE": str(workspace / "another node's cache")},
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines() == ["7.0 17.0 27.0"] * 4, done.stderr


def test_only_what_the_environment_reads_is_kept(monkeypatch):
    job = write_shop("shop")
    (module,) = Path("shop").glob("shop_????????.py")
    reads = """
import os
HERE = Path(__file__).parent
GREETING = (HERE / "greeting.bin").read_bytes()
(HERE / "levels" / min(os.listdir(HERE / "levels"))).read_text()
(HERE / "log.txt").write_text("started")
(HERE / "log.txt").read_text()
os.listdir(HERE / "data")
for name in ("map1.txt", "map2.txt", ".env", "api_key.txt", "secrets/db.json"):
    (HERE / name).read_text()
"""
    module.write_text(module.read_text() + reads)
    Path("shop/levels").mkdir()
    Path("shop/secrets").mkdir()
    wanted = ["greeting.bin", "levels/1.map", "levels/2.map", "map1.txt", "map2.txt", "map3.txt"]
    secret = [".env", "api_key.txt", "secrets/db.json"]
    for name in (*wanted, *secret, "levels/notes.md", "data/diary.json", "diary.txt"):
        Path("shop", name).write_text("0")
    monkeypatch.syspath_prepend("shop")
    importlib.import_module(module.stem)  # so its reads on import do not happen again in this process
    monkeypatch.chdir("shop")
    loaded = load_job(Path(job).name)
    assert list(loaded.code.data) == ["Rent 2024.txt", "data/prices.json", *wanted]
    assert any("greeting.bin" in note and ", ".join(secret) in note for note in loaded.notes)

    run = operations.create(loaded).open()
    Path("data/prices.json").write_text("[0, 0, 0]")
    with pytest.raises(InputError, match=r"prices\.json has changed"):
        _ = run.game


def test_a_listed_folder_keeps_only_the_hidden_files_that_are_named():
    job = write_shop("shop", "[data, Rent *.txt, data/.named]")
    for name in (".named", ".env"):
        Path("shop/data", name).write_text("0")
    assert list(load_job(job).code.data) == ["Rent 2024.txt", "data/.named", "data/prices.json"]


def test_the_system_s_files_are_no_data_of_an_environment_that_runs_in_the_root(monkeypatch):
    read = [Path("/etc/hosts"), Path("/run/mounted/key"), Path(sys.prefix, "pyvenv.cfg"), Path("/maps/1.txt")]
    monkeypatch.setattr(environment_trial, "_watch", lambda *_: dict.fromkeys(read))
    monkeypatch.setattr(environment_trial, "_stamp", lambda _: None)
    assert list(environment_trial.files_read(UserCode(folder="/"), "gym:Any-v0", EnvironmentSettings())) == [
        "maps/1.txt"
    ]


def test_too_much_unlisted_data_is_read_in_place_and_named(monkeypatch):
    monkeypatch.setattr("cluster.runs.code.environment_files.MOST_DATA_BYTES", 5)
    loaded = load_job(write_shop("shop"))
    assert not loaded.code.data
    assert any("not kept" in note and "data/prices.json" in note for note in loaded.notes)


def test_a_match_finds_an_environment_in_the_current_folder():
    shutil.copy(Path(__file__).parents[2] / "inputs/doors.py", ".")
    played = selfplay(
        "match", "random", "random", "--game", "pettingzoo:doors", "--games", 400, "--json"
    ).json
    assert played["mean_return"] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("files", "phrases"),
    [
        ("data", [".py, line 18: FileNotFoundError", "environment.files lists them"]),
        ("[data, rent.csv]", ["there is no file rent.csv"]),
        ("../job.yaml", ["is outside"]),
        ("{data: 1}", ["line 4", "environment.files"]),
    ],
)
def test_check_refuses_a_list_that_would_fail_on_another_node(files, phrases):
    assert_refused(selfplay("check", write_shop("shop", files)), *phrases)


def test_too_much_data_is_refused_unread():
    job = write_shop("shop", "data")
    os.truncate("shop/data/prices.json", 2**40)
    assert_refused(selfplay("check", job), "over 64 MiB")


def test_other_games_have_no_environment_section():
    assert_refused(selfplay("check", "job.yaml", "--set", "environment.frames=2"), "gym: and pettingzoo:")


def test_a_run_keeps_the_scales_that_it_started_with(monkeypatch):
    loaded = load_job(write_shop("shop"))
    run = operations.create(loaded).open()
    monkeypatch.setattr("selfplay.games.environments.calibration.calibrate", None)
    assert run.game.spec == loaded.game.spec
    assert run.game.spec.reward_scale == 16


def test_scaled_inputs_reach_checkpoints_and_exports():
    Path("job.yaml").write_text("name: bids\ngame: gym:Auction-v0(low=1000,high=1010)\nstop: {steps: 200}\n")
    assert selfplay("train", "job.yaml", "--local").code == 0
    assert selfplay("export", "runs/bids").code == 0
    features = np.float32([[1009, 1001, 1004, 1], [1002, 1008, 1005, 1], [1003, 1001, 1007, 1]])
    inputs = {"features": features, "mask": np.ones((3, 3), bool)}
    assert (onnxruntime.InferenceSession("policy.onnx").run(["probabilities"], inputs)[0] == np.eye(3)).all()
