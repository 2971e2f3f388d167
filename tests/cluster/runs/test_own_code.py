"""A user's network and algorithm, from the job file to the stored run."""

import ast
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import cluster
import evaluation
import learner
from cluster import operations
from cluster.jobs.loading import load_job
from evaluation.sampled.matches import mean_return
from learner.training.local import LocalTraining
from selfplay.errors import InputError
from tests.cluster.dashboard.stored import client
from tests.cluster.helpers import assert_refused, selfplay, sets, wait_until
from tests.cluster.local_cluster import BIN, PATIENCE, kill_tree, wait_for
from tests.learner.helpers import policy_of

pytestmark = pytest.mark.usefixtures("workspace")

ROOT = Path(__file__).parents[3]


def from_the_manual(page, name):
    """Saves the file that the page shows."""
    text = (ROOT / "docs" / page).read_text()
    Path(name).write_text(re.search(rf"`{name}`:\s*```\w+\n(.*?)```", text, re.DOTALL)[1])


@pytest.fixture(autouse=True)
def files(workspace):
    for name in ("net.py", "net.yaml"):
        from_the_manual("own-network.md", name)
    for name in ("algo.py", "algo.yaml", "played.py"):
        from_the_manual("own-algorithm.md", name)


def trained(job, *settings):
    return cluster.train(
        job, ["stop.steps=3", "algorithm.warm_up=1", "workers.batch=16", *settings], local=True
    )


def nash_conv(policy):
    tree = evaluation.GameTree.from_game(policy.game)
    return evaluation.nash_conv(tree, tree.tabulate(policy))


@pytest.mark.parametrize(
    ("kind", "game", "settings", "steps", "target"),
    [
        ("alphazero", "tic_tac_toe", "search: {simulations: 16}, batch_size: 256", 1500, 0.3),
        ("dqn", "tic_tac_toe", "batch_size: 256", 2500, 0.6),
        (
            "nfsp",
            "kuhn_poker",
            "batch_size: 512, moves_per_batch: 1024, replay_size: 4096, average_batch_size: 256",
            1000,
            0.3,
        ),
        (
            "policy_gradient",
            "kuhn_poker",
            "moves_per_batch: 2048, batch_size: 256, phase_steps: 8",
            1000,
            0.3,
        ),
    ],
)
def test_a_network_with_batch_norm_and_dropout_learns_with_every_algorithm(
    kind, game, settings, steps, target
):
    local = LocalTraining(
        load_job("net.yaml", [f"game={game}", f"algorithm={{kind: {kind}, {settings}}}"]).algorithm
    )
    assert nash_conv(policy_of(local.trainer)) > 0.8
    assert any(nash_conv(policy_of(local.train(step))) <= target for step in range(100, steps + 1, 100))
    assert local.trainer.model().weights["body.1.running_mean"].any()


def test_a_run_opens_exports_and_resumes_once_the_files_are_gone():
    run = trained("net.yaml", "algorithm.kind=./played.py:PredictsItsMove")
    for name in ("net.py", "played.py"):
        Path(name).unlink()
    assert selfplay("export", run.location).code == 0
    features, mask = np.float32([[0] * 18 + [1, 0]]), np.ones((1, 9), bool)
    session = onnxruntime.InferenceSession("policy.onnx")
    found, played = session.run(["probabilities", "head.played"], {"features": features, "mask": mask})
    assert (found == run.policy()(features, mask)).all() and played.shape == (1, 9)
    assert selfplay("analyze", run.location, "--simulations", 4, "--json").json["value"]

    resume = ("resume", run.location, "--local", *sets("stop.steps=6"))
    assert_refused(selfplay(*resume, *sets("algorithm.average_learning_rate=1")), "average_learning_rate")
    assert selfplay(*resume, *sets("algorithm.learning_rate=1e-4")).code == 0
    assert run.checkpoint().step == 6
    assert "played_loss" in run.metrics()["metric"].to_pylist()
    assert client("runs").post("/api/games", json={"run": run.name}).status_code == 200


def test_one_seed_gives_the_same_weights_twice_with_dropout():
    first, again, other = (
        trained("net.yaml", f"name={name}", f"seed={seed}").checkpoint().model().weights
        for name, seed in (("first", 1), ("again", 1), ("other", 2))
    )
    np.testing.assert_equal(first, again)
    assert (first["body.0.weight"] != other["body.0.weight"]).any()


def test_a_subclass_s_loss_is_the_one_that_trains():
    Path("algo.py").write_text(Path("algo.py").read_text().replace(".mean()", ".mean() * 0 + 7"))
    trainer = LocalTraining(load_job("algo.yaml").algorithm).train(1)
    assert trainer.take_metrics()["value_loss"] == 7


PREDICTS_REWARDS = """
from learner import DQN, DQNSettings

class Settings(DQNSettings):
    cap: float = float("inf")
    floor: float = None

class Algo(DQN):
    settings_type = Settings

    def heads(self):
        return super().heads() | {"reward": 1}

    def losses(self, outputs, batch, state):
        metrics = super().losses(outputs, batch, state)
        error = (outputs["reward"][:, 0] - batch["reward"]).square().mean().clamp(max=self.settings.cap)
        return metrics | {"loss": metrics["loss"] + error, "reward_loss": error}
"""
AWKWARD_WEIGHTS = """
        self.heads["reward"] = nn.utils.weight_norm(self.heads["reward"])
        self.order = nn.Parameter(torch.arange(3), requires_grad=False)

    def forward("""


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("game", ["tic_tac_toe", "kuhn_poker"])
def test_dqn_s_losses_get_a_row_for_each_sample_whatever_the_settings_and_weights(game):
    Path("rewards.py").write_text(PREDICTS_REWARDS)
    Path("net.py").write_text(Path("net.py").read_text().replace("\n    def forward(", AWKWARD_WEIGHTS))
    run = trained("net.yaml", f"game={game}", "algorithm.kind=./rewards.py:Algo")
    assert "reward_loss" in run.metrics()["metric"].to_pylist()


def test_a_loss_that_would_never_be_called_is_refused():
    with pytest.raises(TypeError, match="never calls losses"):
        type("Mine", (learner.PolicyGradient,), {"losses": None})


def test_a_further_head_learns_its_column_through_the_symmetries():
    local = LocalTraining(load_job("algo.yaml", ["algorithm={kind: ./played.py:PredictsItsMove}"]).algorithm)
    local.train(300).take_metrics()
    # Guessing among the legal moves, as a column that is not turned with the board would force, costs over 1.5.
    assert local.train(local.trainer.step + 1).take_metrics()["played_loss"] < 1.4


def test_ppo_learns_to_balance_a_pole_with_public_names_only():
    source = (ROOT / "examples/ppo.py").read_text()
    imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)]
    assert {node.module for node in imports} == {"pydantic", "learner"}
    assert {alias.name for node in imports if node.module == "learner" for alias in node.names} <= set(
        learner.__all__
    )
    assert len(source.splitlines()) <= 200
    local = LocalTraining(load_job(ROOT / "examples/ppo.yaml").algorithm)
    assert mean_return(policy_of(local.trainer), 10, 0).value < 100
    assert any(mean_return(policy_of(local.train(step)), 10, 0).value > 200 for step in range(200, 2001, 200))


def test_paths_names_and_text_keep_their_letter_case():
    Path("Models").mkdir()
    Path("Models/MyNet.py").write_text(
        Path("net.py").read_text().replace("dropout=0.0", "dropout=0.0, **Others")
        + "\nfrom learner import DQN, DQNSettings\n"
        + "class Settings(DQNSettings):\n    Tau: str = ''\n    tau: bool = False\n"
        + "class MyDQN(DQN):\n    settings_type = Settings\n"
    )
    Path("Models/job.yaml").write_text(
        "Game: tic_tac_toe\nNetwork:\n  Kind: ./MyNet.py:Net\n"
        "  Args: {Act: ReLU, bias: False, norm: no, word: 'no', seed: None, sizes: [1, 2e-1]}\n"
        "Algorithm: {Tau: Soft, tau: True, Kind: ./MyNet.py:MyDQN}\n"
    )
    job = load_job("Models/job.yaml", ["network.args.Mode=Fast", "algorithm.Tau=Hard"]).job
    args = {
        "Act": "ReLU",
        "bias": False,
        "norm": False,
        "word": "no",
        "seed": None,
        "sizes": [1, 0.2],
        "Mode": "Fast",
    }
    assert (job.network.kind, job.network.args) == ("./MyNet.py:Net", args)
    assert (job.algorithm.kind, job.algorithm.Tau, job.algorithm.tau) == ("./MyNet.py:MyDQN", "Hard", True)
    assert job.name.startswith("tic_tac_toe-MyDQN-")


@pytest.mark.parametrize(
    ("job", "old", "new", "phrases"),
    [
        ("algo.yaml", "power: 2", "powr: 2", ["algo.yaml, line 5", "Did you mean 'power'"]),
        ("algo.yaml", "power: 2", "power: two", ["algo.yaml, line 5", "valid number"]),
        ("algo.yaml", "simulations", "simulatons", ["algo.yaml, line 6", "Did you mean 'simulations'"]),
        ("algo.yaml", "./algo.py:SquaredValue", "./algo.py:Settings", ["subclass of learner.Algorithm"]),
        ("algo.yaml", "./algo.py", "./missing.py", ["Cannot read the algorithm file"]),
        ("algo.py", "logits.tanh()", "logits.tan_h()", ["algo.py, line 12: AttributeError"]),
        ("algo.py", ".mean()", "", ["tensors that hold one number"]),
        ("net.yaml", "  args:", "  width: 3\n  args:", ["width is for the built-in networks"]),
        ("net.yaml", "./net.py:Net", "mlp", ["args is for your own module"]),
        ("net.py", "observation.flatten(1)", "observation", ["net.py, line 19: RuntimeError"]),
    ],
)
def test_check_names_the_line_at_fault(job, old, new, phrases):
    Path(job).write_text(Path(job).read_text().replace(old, new))
    assert_refused(selfplay("check", Path(job).with_suffix(".yaml")), *phrases)


def test_samples_that_differ_from_the_declared_columns_are_refused():
    Path("played.py").write_text(
        Path("played.py").read_text().replace('{"played": played}', '{"played": played[1:]}')
    )
    outcome = selfplay("check", "algo.yaml", *sets("algorithm={kind: ./played.py:PredictsItsMove}"))
    assert_refused(outcome, "column 'played' has shape")


def test_apply_refuses_an_edited_network():
    operations.create(load_job("net.yaml"))
    assert selfplay("apply", "net.yaml", *sets("workers.count=2")).code == 0
    Path("net.py").write_text(Path("net.py").read_text().replace("GELU", "ReLU"))
    assert_refused(selfplay("apply", "net.yaml"), "network cannot change")


def test_a_network_whose_import_has_changed_is_not_played_by_its_old_export(monkeypatch):
    monkeypatch.setattr(json, "FACTOR", 1, raising=False)
    Path("net.py").write_text(
        "import json\n" + Path("net.py").read_text().replace("head(hidden)", "json.FACTOR * head(hidden)")
    )
    run = trained("net.yaml")
    json.FACTOR = 2
    assert_refused(selfplay("resume", run.location, "--local", *sets("stop.steps=6")), "no longer computes")


def first_weights(run):
    return run.checkpoint(0).model().weights


def test_start_from_takes_the_weights_that_fit_and_names_the_rest():
    earlier = trained("algo.yaml", "name=Earlier", "network={width: 8, depth: 2}").checkpoint("best")
    settings = ["start_from=runs/Earlier@best", "network={width: 8, depth: 3}"]
    run = trained("algo.yaml", "algorithm={kind: ./played.py:PredictsItsMove, warm_up: 1}", *settings)
    before, after = earlier.model().weights, first_weights(run)
    for name, array in before.items():
        np.testing.assert_array_equal(after[name][: len(array)], array)
    (note,) = (note for note in run.status().notes if note.startswith(f"Started from Earlier@{earlier.step}"))
    assert "8 of the 12 tensors" in note
    assert "trunk.layers.2.weight (new)" in note and "head.weight[played] (new)" in note
    shutil.rmtree("runs/Earlier")
    assert selfplay("resume", run.location, "--local", *sets("stop.steps=5")).code == 0


def test_start_from_gives_every_network_of_an_algorithm_its_own():
    earlier = trained("job.yaml", "algorithm.moves_per_batch=64")
    run = trained("job.yaml", "name=later", "start_from=runs/small", "stop.steps=1", "seed=1")
    before, after = earlier.checkpoints.state(3), run.checkpoints.state(0)
    for name, source in {"policy": "policy", "frozen_critic": "critic", "average": "exported"}.items():
        np.testing.assert_array_equal(
            after[f"network/{name}/head.weight"], before[f"network/{source}/head.weight"]
        )


@pytest.mark.parametrize(
    ("reference", "message"),
    [("runs/small", "no weight of runs/small fits"), ("runs/smal", "start_from: There is no run")],
)
def test_a_start_that_gives_nothing_is_refused(reference, message):
    trained("job.yaml", "algorithm.moves_per_batch=64")
    with pytest.raises(InputError, match=message):
        trained("net.yaml", f"start_from={reference}")
    assert not Path("runs/my-net").exists()


WATCHES_ITS_PROCESS = """
import os, pathlib, sys, threading, time

def watch(folder=pathlib.Path({folder!r})):
    while True:
        (folder / f"{{os.getpid()}} {{'torch' in sys.modules}}").touch()
        time.sleep(0.1)

threading.Thread(target=watch, daemon=True).start()
"""


def test_on_ray_only_the_learner_imports_torch(workspace):
    """Every process runs the game's file, which then reports on its `sys.modules`."""
    Path("seen").mkdir()
    game = (ROOT / "examples/high_roll.py").read_text() + WATCHES_ITS_PROCESS.format(
        folder=str(workspace / "seen")
    )
    Path("game.py").write_text(game)
    settings = sets(
        *("game=./game.py:HighRoll", "algorithm.kind=./played.py:PredictsItsMove", "stop.seconds=3600"),
        *("algorithm.warm_up=1", "workers.batch=16", "checkpoints.games=0"),
    )
    training = subprocess.Popen([BIN / "selfplay", "train", "net.yaml", *settings], stdout=subprocess.DEVNULL)
    try:
        wait_for(lambda: Path("runs/my-net/run.json").exists() or training.poll() is not None, "the run")
        run = cluster.open_run("runs/my-net")
        status = wait_until(
            run, lambda now: now.result and now.result["step"], "a trained checkpoint's result"
        )
        training.terminate()
        assert training.wait(PATIENCE) == 0
    finally:
        if training.poll() is None:
            kill_tree(training.pid)
    roles = {actor.role: actor.pid for actor in status.actors} | {"coordinator": training.pid}
    assert all(any(Path("seen").glob(f"{pid} *")) for pid in roles.values()) and len(roles) == 4
    with_torch = {role for role, pid in roles.items() if Path(f"seen/{pid} True").exists()}
    assert with_torch == {"learner"}, status.notes
