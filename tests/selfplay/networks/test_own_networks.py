"""A user's module: what is refused, and where the rest runs."""

from pathlib import Path

import numpy as np
import pytest
import torch

from selfplay.acting.openings import sample_features
from selfplay.errors import InputError
from selfplay.games import load_game
from selfplay.networks.export import tracing
from selfplay.networks.model import Architecture, Model
from selfplay.networks.modules.network import Network
from selfplay.networks.runtimes.inference import Inference
from selfplay.networks.runtimes.worker_network import WorkerNetwork
from selfplay.networks.settings import NetworkSettings
from selfplay.policies.export import to_onnx
from selfplay.policies.policy import NetworkPolicy

TEMPLATE = """\
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, spec, heads):
        super().__init__()
        self.first = nn.Linear(spec.features, 16)
        self.heads = nn.ModuleDict({{name: nn.Linear(16, size) for name, size in heads.items()}})
        {build}

    def forward(self, observation, player):
        x = self.first(torch.cat([observation.flatten(1), player], 1)).relu()
        {forward}
        return {{name: head(x) for name, head in self.heads.items()}}
"""
TRANSFORMER = (Path(__file__).parents[3] / "examples/transformer.py").read_text()
GAME = load_game("tic_tac_toe")


def source_with(build="", forward=""):
    return TEMPLATE.format(build=build, forward=forward)


def exported(source, name="Net", **args):
    settings = NetworkSettings(kind=f"./net.py:{name}", args=args)
    definition = settings.definition(GAME.spec, {"policy": 9, "value": 2}, source=source)
    return Architecture(
        definition, tracing.export(definition, sample_features(GAME, 16)), ("greedy", "search")
    )


def trained_a_little(architecture):
    """Other weights and other running statistics than the export saw."""
    torch.manual_seed(5)
    network = Network(architecture.definition)
    optimizer = torch.optim.SGD(network.parameters(), 0.01)
    for _ in range(3):
        network(torch.rand(8, 20))["policy"].square().mean().backward()
        optimizer.step()
    return network, Model(architecture, network.arrays())


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (TRANSFORMER, "Transformer"),
        (
            source_with(
                "self.norm, self.drop = nn.BatchNorm1d(16), nn.Dropout(0.5)", "x = self.drop(self.norm(x))"
            ),
            "Net",
        ),
        (source_with("self.register_buffer('mask', torch.rand(16))", "x = x * self.mask"), "Net"),
        (
            source_with(
                "self.a, self.b = nn.Linear(16, 16), nn.Linear(16, 16); self.b.weight = self.a.weight",
                "x = self.b(self.a(x))",
            ),
            "Net",
        ),
        (
            source_with("self.lazy, self.unused = nn.LazyLinear(16), nn.Linear(2, 2)", "x = self.lazy(x)"),
            "Net",
        ),
        # Tracing would fix the batch's size here, so the slower exporter is asked.
        (
            source_with("self.norm = nn.RMSNorm(16)", "x = self.norm(x.view(x.shape[0], 4, 4).flatten(1))"),
            "Net",
        ),
    ],
    ids=["attention", "batch norm and dropout", "buffer", "tied", "lazy and unused", "newer operator"],
)
def test_the_export_follows_new_weights_at_any_batch_size(source, name, capfd):
    architecture = exported(source, name)
    assert capfd.readouterr() == ("", "")
    assert architecture.export.graph, architecture.export.note
    network, model = trained_a_little(architecture)
    for rows in (1, 5, 40):
        features = sample_features(GAME, rows)
        found = Inference(model).outputs(features)
        for head, expected in network.predict(features).items():
            np.testing.assert_allclose(found[head], expected, atol=1e-4)
    worker = WorkerNetwork(architecture, "int8")
    worker.load(model.weights)
    np.testing.assert_allclose(worker(features).scores, found["policy"], atol=0.1 * np.ptp(found["policy"]))


def test_a_module_that_branches_on_its_input_runs_in_pytorch_with_a_note():
    architecture = exported(
        source_with(forward="x = torch.stack([a if b.sum() else -a for a, b in zip(x, observation)])")
    )
    assert architecture.export.graph is None
    assert "in PyTorch, because it cannot be exported" in architecture.export.note
    network, model = trained_a_little(architecture)
    worker = WorkerNetwork(architecture)
    worker.load(model.weights)
    for features in (sample_features(GAME, 5), np.float32([[0] * 18 + [1, 0]])):
        expected = network.predict(features)["policy"]
        np.testing.assert_allclose(worker(features).scores, expected, atol=1e-5)
        np.testing.assert_allclose(Inference(model)(features).scores, expected, atol=1e-5)
    with pytest.raises(InputError, match="safetensors"):
        to_onnx(NetworkPolicy(GAME, model, greedy=True), {})


@pytest.mark.parametrize(
    ("torch_seconds", "repeatable", "in_torch"), [(1, False, True), (1, True, False), (1.9, False, False)]
)
def test_a_module_that_is_faster_in_pytorch_runs_there(monkeypatch, torch_seconds, repeatable, in_torch):
    monkeypatch.setattr(tracing, "shortest_times", lambda _: ({"onnx": 2, "torch": torch_seconds}, {}))
    architecture = exported(source_with())
    assert ("2.0 times as fast" in architecture.export.note) == (torch_seconds == 1)
    worker, calls = WorkerNetwork(architecture, repeatable=repeatable), []
    worker.load(trained_a_little(architecture)[1].weights)
    with torch.nn.modules.module.register_module_forward_hook(lambda *_: calls.append(1)):
        worker(sample_features(GAME, 2))
    assert bool(calls) == in_torch


@pytest.mark.parametrize(
    ("source", "args", "message"),
    [
        (source_with(build="1 / 0"), {}, r"net\.py, line 9: ZeroDivisionError"),
        (source_with(forward="x = x[:, :3] @ x"), {}, r"net\.py, line 13: RuntimeError"),
        (source_with(forward="raise SystemExit"), {}, r"net\.py, line 13: SystemExit"),
        (source_with(forward="x = x.squeeze()"), {}, r"'policy' must have shape \[1, 9\] here, not \[9\]"),
        (source_with(forward="return x, x"), {}, r"dictionary of \['policy', 'value'\], not a tuple"),
        (source_with(forward="x = x - x.mean(dim=0)"), {}, "depend on the others in its batch"),
        (source_with(forward="x = x / 0"), {}, "not finite"),
        (source_with(forward="x = x.sigmoid().mul_(2)"), {}, "backward pass fails"),
        (source_with("self.more = [nn.Linear(16, 16)]", "x = self.more[0](x)"), {}, "ModuleList"),
        (source_with("self.huge = nn.Linear(10**6, 10**6)"), {}, "limit is 500,000,000"),
        (source_with(), {"Layers": 2}, "unexpected keyword argument 'Layers'"),
        (
            source_with().replace("observation, player)", "observation)", 1),
            {},
            r"must take \(self, observation, player\)",
        ),
        ("class Net: pass", {}, r"subclass of torch\.nn\.Module"),
        ("class net: pass", {}, "no class 'Net'. Did you mean 'net'"),
    ],
    ids=lambda value: value if isinstance(value, str) and "class Net" not in value else "",
)
def test_a_faulty_module_is_refused_with_the_cause(source, args, message):
    with pytest.raises(InputError, match=message):
        exported(source, **args)
