"""A checkpoint that has values and no policy, in everything that takes a checkpoint."""

import io

import numpy as np
import onnxruntime
import pytest

from cluster import open_run
from selfplay.errors import InputError
from selfplay.opponents import PolicyBot
from tests.cluster.helpers import selfplay, sets


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    storage = tmp_path_factory.mktemp("runs")
    small = "workers.batch=8", "algorithm.batch_size=64", "algorithm.warm_up=64", "evaluator.games=2"
    outcome = selfplay(
        "train", "backgammon-td", "--local", *sets(f"storage={storage}", "name=td", "stop.steps=2", *small)
    )
    assert outcome.code == 0, outcome
    return storage / "td"


@pytest.mark.parametrize("simulations", [0, 2])
def test_it_analyzes_and_plays(run, simulations, monkeypatch):
    option = "--simulations", simulations
    found = selfplay("analyze", run, "--history", "0", *option, "--json").json
    assert found["policy"][str(found["action"])] == 1
    assert len(found["value"]) == 2
    assert "value" in selfplay("analyze", run, "--history", "0", *option).out
    assert selfplay("match", run, "random", "--games", 2, *option, "--json").json["games"] == 2
    monkeypatch.setattr("sys.stdin", io.StringIO("\n\n"))
    assert "Value for you" in selfplay("play", run, *option).out


def test_it_needs_states_and_not_features(run):
    policy = open_run(run).policy()
    state = policy.game.openspiel.rules.new_initial_state().child(0)
    assert (
        PolicyBot(policy).step(state)
        == selfplay("analyze", run, "--history", "0", "--simulations", 0, "--json").json["action"]
    )
    with pytest.raises(InputError, match="needs states"):
        policy(*policy.game.hold([state]).observe(np.arange(1))[:2])


def test_its_export_gives_the_values(run, tmp_path):
    described = selfplay("export", run, "-o", tmp_path / "td.onnx", "--json").json
    assert (list(described["inputs"]), list(described["outputs"])) == (["features"], ["values"])
    policy = open_run(run).policy()
    features = np.random.default_rng(0).integers(2, size=(3, policy.game.spec.features)).astype(np.float32)
    (values,) = onnxruntime.InferenceSession(tmp_path / "td.onnx").run(None, {"features": features})
    np.testing.assert_allclose(values, policy.inference(features).values, atol=1e-6)
