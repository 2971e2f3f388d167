"""A learned model through the commands, with modules of a user's own."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import cluster
from selfplay.search.planners.model import LearnedModel
from tests.cluster.helpers import assert_refused, selfplay, sets

pytestmark = pytest.mark.usefixtures("workspace")

MODULES = """
import torch

class Linear(torch.nn.Module):
    def __init__(self, spec, heads, bias=True):
        super().__init__()
        layers = {name: torch.nn.Linear(spec.features, size, bias) for name, size in heads.items()}
        self.layers = torch.nn.ModuleDict(layers)

    def forward(self, observation, player):
        features = torch.cat([observation.flatten(1), player], dim=1)
        return {name: layer(features) for name, layer in self.layers.items()}

class Forgetful(Linear):
    def forward(self, observation, player):
        return {"latent": super().forward(observation, player)["latent"]}
"""
JOB = """\
name: model
game: tic_tac_toe
algorithm: {kind: muzero, search: {simulations: 4}, latent_size: 8, model_width: 8, unroll_steps: 2}
network: {width: 8}
workers: {batch: 64}
stop: {steps: 3}
"""
OWN = [
    "network={kind: ./modules.py:Linear}",
    "network.dynamics={kind: modules.py:Linear, args: {bias: false}}",
    "network.prediction.kind=./modules.py:Linear",
]


@pytest.fixture(autouse=True)
def files(workspace):
    Path("modules.py").write_text(MODULES)
    Path("job.yaml").write_text(JOB)


@pytest.mark.parametrize("settings", [[], OWN[1:2], OWN], ids=["built in", "own dynamics", "all own"])
def test_it_trains_resumes_searches_and_exports_without_its_file(settings):
    assert selfplay("train", "job.yaml", "--local", *sets(*settings)).code == 0
    Path("modules.py").unlink()
    assert selfplay("resume", "runs/model", "--local", "--set", "stop.steps=6").code == 0
    model = cluster.open_run("runs/model").checkpoint().model()
    assert any(name.startswith("dynamics.module.layers.") for name in model.weights) == bool(settings)
    assert selfplay("nashconv", "runs/model", "--simulations", 4, "--json").json["nash_conv"] > 0
    assert selfplay("export", "runs/model", "-o", "model.onnx").code == 0
    inputs = np.random.default_rng(0).random((3, 8 + 9 + 2), np.float32)
    (reward,) = onnxruntime.InferenceSession("model.step.onnx").run(["head.reward"], {"features": inputs})
    np.testing.assert_allclose(reward, LearnedModel.of(model).step(inputs)["reward"], atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (
            ["network.dynamics.kind=./modules.py:Forgetful"],
            "Forgetful: forward must return tensors of the shapes",
        ),
        ([OWN[0], "network.dynamics.kind=./other.py:Linear"], "in one file"),
        ([OWN[2], "algorithm={kind: dqn}"], "are for muzero"),
        (["league={steps: 5}"], "cannot train in a league"),
    ],
)
def test_what_cannot_work_is_refused(settings, words):
    assert_refused(selfplay("check", "job.yaml", *sets(*settings)), words)


@pytest.mark.parametrize("game", ["gym:CartPole-v1", "pettingzoo:connect_four_v3"])
def test_an_environment_is_searched_though_it_cannot_be_copied(game):
    few = sets(f"game={game}", "workers.batch=4", "evaluator={games: 2, episodes: 2}")
    assert selfplay("train", "job.yaml", "--local", *few).code == 0
    assert "consistency_loss" in cluster.open_run("runs/model").metrics()["metric"].to_pylist()
