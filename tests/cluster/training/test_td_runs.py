"""A checkpoint that plays by afterstates, in everything that takes a checkpoint."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy

import cluster
from cluster.jobs.loading import load_job
from cluster.operations import create
from cluster.runs.pool import Pool
from selfplay.errors import InputError
from selfplay.opponents import PolicyBot
from tests.cluster.helpers import STORED_RUNS, assert_same, selfplay, sets

GAME, SLOT = "pig(winscore=5,diceoutcomes=3,horizon=6)", np.arange(1)
NET = """
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self, spec, heads):
        super().__init__()
        self.heads = nn.ModuleDict({name: nn.Linear(spec.features, size) for name, size in heads.items()})

    def forward(self, observation, player):
        features = torch.cat([observation.flatten(1), player], dim=1)
        return {name: head(features) for name, head in self.heads.items()}
"""


def trained(folder, *settings):
    (folder / "job.yaml").write_text(f"name: td\ngame: {GAME}\nstop: {{steps: 5}}\n")
    outcome = selfplay("train", folder / "job.yaml", "--local", *sets(f"storage={folder}", *settings))
    assert outcome.code == 0, outcome
    return cluster.open_run(folder / "td")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("runs"))


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def first_decision(run):
    state = run.game.openspiel.rules.new_initial_state()
    return state, *run.game.hold([state]).observe(SLOT)[:2]


def exported(run, **options):
    described = cluster.export(run, "td.onnx", force=True, **options)
    _, features, mask = first_decision(run)
    inputs = {name: {"features": features, "mask": mask}[name] for name in described["inputs"]}
    session = onnxruntime.InferenceSession("td.onnx")
    assert [each.name for each in session.get_inputs()] == list(inputs)
    assert [each.name for each in session.get_outputs()] == list(described["outputs"])
    return dict(zip(described["outputs"], session.run(None, inputs), strict=True))


@pytest.mark.parametrize("simulations", [0, 2])
def test_it_analyzes_and_plays(run, simulations, monkeypatch):
    option, where = ("--simulations", simulations), run.location
    found = selfplay("analyze", where, *option, "--json").json
    assert found["policy"][str(found["action"])] == 1
    assert len(found["value"]) == 2
    assert PolicyBot(run.policy(), simulations=simulations).step(first_decision(run)[0]) == found["action"]
    assert selfplay("match", where, "random", "--games", 2, *option, "--json").json["games"] == 2
    monkeypatch.setattr("sys.stdin", io.StringIO("\n\n"))
    assert "Value for you" in selfplay("play", where, *option).out


def test_each_policy_is_measured(run):
    stored = {row["policy"]: row["value"] for row in run.results().to_pylist() if row["step"] == 5}
    found = {
        kind: selfplay("nashconv", run.location, "--policy", kind, "--json").json["nash_conv"]
        for kind in ("greedy", "network", "search")
    }
    assert stored == pytest.approx({kind: found[kind] for kind in ("greedy", "network")})
    assert found["greedy"] != found["network"]


def test_it_keeps_games_of_self_play(run):
    assert selfplay("records", run.location).code == 0
    assert json.loads(Path("games.jsonl").read_text().splitlines()[0])


@pytest.mark.parametrize("kind", ["greedy", "network"])
def test_its_export_gives_the_imitators_policy_and_the_values_of_afterstates(run, kind):
    outputs, policy, (_, features, mask) = exported(run, policy=kind), run.policy(kind), first_decision(run)
    assert list(outputs) == ["probabilities", "scores", "values", "decision_values"]
    assert (outputs["probabilities"].max() == 1) == (kind == "greedy")
    np.testing.assert_allclose(outputs["probabilities"], policy(features, mask), atol=1e-6)
    np.testing.assert_allclose(outputs["values"], policy.inference(features).values, atol=1e-6)


def test_safetensors_hold_both_networks(run):
    described, weights = cluster.export(run, "td.safetensors"), safetensors.numpy.load_file("td.safetensors")
    assert described["imitator"]["architecture"]["heads"] == {"policy": 2, "value": 2}
    assert (len(weights["head.bias"]), len(weights["imitator/head.bias"])) == (2, 4)


def test_a_league_copies_it_whole(run):
    league = create(load_job({"game": GAME, "league": {"opponents": [run.location]}})).open()
    copy, original = Pool(league).policy(run.location), run.policy()
    assert type(copy) is type(original)
    assert_same(copy.model.all_weights, original.model.all_weights)


def test_both_networks_may_be_a_users_own(tmp_path):
    (tmp_path / "net.py").write_text(NET)
    run = trained(tmp_path, "algorithm={kind: td, imitation: 0.5}", f"network.kind={tmp_path / 'net.py'}:Net")
    expected = run.policy("network")(*first_decision(run)[1:])
    np.testing.assert_allclose(exported(run, policy="network")["probabilities"], expected, atol=1e-6)


@pytest.mark.parametrize("stored_format", [2, 3])
def test_a_stored_run_with_no_imitator_gives_values_alone(stored_format):
    old = cluster.open_run(shutil.copytree(STORED_RUNS / f"format-{stored_format}/td", "runs/td"))
    (_, features, mask), outputs = first_decision(old), exported(old)
    assert list(outputs) == ["values"]
    np.testing.assert_allclose(outputs["values"], old.policy().inference(features).values, atol=1e-6)
    with pytest.raises(InputError, match="needs states"):
        old.policy("network")(features, mask)
