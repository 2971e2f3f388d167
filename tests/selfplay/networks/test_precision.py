import time
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from selfplay.acting.openings import start_games
from selfplay.games import load_game
from selfplay.networks.runtimes import worker_network
from selfplay.networks.runtimes.inference import Inference
from selfplay.networks.runtimes.int8 import int8_forward
from selfplay.networks.runtimes.timing import shortest_times
from selfplay.networks.runtimes.worker_network import WorkerNetwork
from selfplay.search.tree.prediction_cache import PredictionCache
from tests.selfplay.networks.random_weights import model_of, untrained

NETWORKS = [{"kind": "mlp"}, {"kind": "resnet"}, {"inputs": "lines"}]
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")


def model_and_features(**network):
    game, slots = load_game("connect_four"), np.arange(64)
    module = untrained(game.spec, width=16, **network)
    for weight in module.parameters():
        weight.data.normal_(std=weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.1)
    states = game.states(len(slots))
    start_games(states, slots, 30, np.random.default_rng(0))
    return model_of(module), states.observe(slots).features


def loaded(model, **settings):
    network = WorkerNetwork(model.architecture, **settings)
    network.load(model.weights)
    return network


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(
    ("arithmetic", "device"),
    [
        ("int8", "cpu"),
        ("bf16", "cpu"),
        pytest.param("fp32", "cuda", marks=needs_cuda),
        pytest.param("bf16", "cuda", marks=needs_cuda),
    ],
)
def test_each_arithmetic_stays_close_to_fp32(network, arithmetic, device):
    model, features = model_and_features(**network)
    exact, found = Inference(model)(features), loaded(model, precision=arithmetic, device=device)(features)
    assert np.std(found.scores - exact.scores) < 0.1 * exact.scores.std()
    assert np.std(found.values - exact.values) < 0.1 * exact.values.std()
    # Rounding to eight bits leaves errors a thousand times those of fp32.
    assert arithmetic == "fp32" or np.std(found.scores - exact.scores) > 3e-4 * exact.scores.std()


@pytest.mark.parametrize(
    ("network", "operator", "count"), [({"kind": "mlp"}, "QGemm", 3), ({"kind": "resnet"}, "QLinearConv", 5)]
)
def test_onnx_runtime_computes_int8_layers_in_integers(monkeypatch, tmp_path, network, operator, count):
    def saving_options(usual=onnxruntime.SessionOptions):
        options = usual()
        options.optimized_model_filepath = str(tmp_path / "fused.onnx")
        return options

    model, features = model_and_features(**network)
    monkeypatch.setattr(onnxruntime, "SessionOptions", saving_options)
    int8_forward(model, features)
    assert [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node].count(operator) == count


@pytest.mark.parametrize("network", NETWORKS)
def test_an_int8_row_does_not_depend_on_its_batch(network):
    model, features = model_and_features(**network)
    infer = Inference(model, int8_forward(model, features))
    np.testing.assert_allclose(infer(features[:1]).scores, infer(features).scores[:1], atol=1e-5)


@pytest.mark.parametrize(("has_bf16", "fallback"), [(False, "fp32"), (True, "bf16")])
def test_auto_takes_the_faster_arithmetic_and_leaves_it_while_it_drifts(monkeypatch, has_bf16, fallback):
    model, features = model_and_features()
    exact, error, clock, built = Inference(model).outputs(features), 0.0, [0.0], set()

    def pretend(_, precision, sample):
        clock[0] += 0.01
        built.add(precision)

        def forward(_):
            clock[0] += {"fp32": 3, "bf16": 2, "int8": 1}[precision]
            return exact | {"policy": exact["policy"] + error * (precision == "int8")}

        return Inference(model, forward)

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(worker_network, "cpu_has_bf16", lambda: has_bf16)
    monkeypatch.setattr(worker_network, "CHEAPEST_BF16", 0)
    monkeypatch.setattr(WorkerNetwork, "_build", pretend)
    network, used = loaded(model), []
    for error in (0.0, 0.0, 1.0, 0.01):
        assert error != 1 or "bf16" not in built  # which would load PyTorch
        network.load(model.weights)
        for _ in range(10):
            network(features)
        used.append(network.precision)
    assert used == ["fp32", "int8", fallback, "int8"]


@pytest.mark.parametrize("slots", [3, 100_000])
def test_the_cache_answers_as_the_network_does_and_forgets_old_weights(slots):
    model, features = model_and_features()
    network = loaded(model, precision="fp32")
    cache = PredictionCache(network, load_game("connect_four").spec, slots)
    for batch in (features, features[::-1].copy()):
        for found, exact in zip(cache(batch), Inference(model)(batch), strict=True):
            np.testing.assert_allclose(found, exact, atol=1e-5)
    assert slots == 3 or network.evaluations == len(features)

    network.load({name: 0 * weight for name, weight in model.weights.items()})
    cache.clear()
    assert not cache(features).scores.any()


def test_auto_leaves_int8_when_rows_pass_the_range_that_it_was_fitted_to(monkeypatch):
    model, features = model_and_features(kind="mlp")
    monkeypatch.setattr(WorkerNetwork, "_pays", lambda _, precision, features: precision == "int8")
    network, used = loaded(model), []
    for fitted_to in (features, features, np.zeros_like(features)):
        network.load(model.weights)
        network(fitted_to)
        network(features)
        used.append(network.precision)
    assert used == ["fp32", "int8", "fp32"]


@pytest.mark.parametrize("spell_starts", [0, 0.0005, 0.001, 0.01])
def test_a_slow_spell_of_the_node_does_not_change_the_timings(monkeypatch, spell_starts):
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr("selfplay.networks.runtimes.timing.time", clock)

    def work(seconds):
        clock.now += seconds * (3 if 0 <= clock.now - spell_starts < 0.005 else 1)

    times, _ = shortest_times({"fp32": lambda: work(0.0003), "int8": lambda: work(0.0002)})
    assert times == pytest.approx({"fp32": 0.0003, "int8": 0.0002})
