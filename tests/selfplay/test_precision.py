import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from selfplay.acting.experience import PlayerSettings
from selfplay.acting.openings import start_games
from selfplay.games import load_game
from selfplay.networks import precision
from selfplay.networks.inference import Inference, Prediction
from selfplay.networks.int8 import int8_inference
from selfplay.networks.modules import Network
from selfplay.networks.precision import WorkerNetwork, shortest_times
from selfplay.networks.settings import NetworkSettings
from selfplay.search.prediction_cache import PredictionCache

NETWORKS = [{"kind": "mlp"}, {"kind": "resnet"}, {"inputs": "lines"}]
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")


def model_and_features(**network):
    game, slots = load_game("connect_four"), np.arange(64)
    torch.manual_seed(0)
    untrained = Network(NetworkSettings(width=16, **network).architecture(game.spec, "policy_value"))
    for weight in untrained.parameters():
        weight.data.normal_(std=weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.1)
    states = game.states(len(slots))
    start_games(states, slots, 30, np.random.default_rng(0))
    return untrained.model(), states.observe(slots).features


def loaded(model, **settings):
    network = WorkerNetwork(model.architecture, PlayerSettings(**settings))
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


@pytest.mark.parametrize("network", NETWORKS)
def test_an_int8_row_does_not_depend_on_its_batch(network):
    model, features = model_and_features(**network)
    infer = int8_inference(model, features)
    np.testing.assert_allclose(infer(features[:1]).scores, infer(features).scores[:1], atol=1e-5)


def test_auto_takes_the_faster_arithmetic_and_leaves_it_while_it_drifts(monkeypatch):
    model, features = model_and_features()
    exact, error, clock = Inference(model)(features), 0.0, [0.0]

    def pretend(seconds, answer):
        clock[0] += 0.01

        def evaluate(_):
            clock[0] += seconds
            return answer

        return evaluate

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(precision, "has_bf16", lambda _: False)
    monkeypatch.setattr(precision, "Inference", lambda _: pretend(2, exact))
    monkeypatch.setattr(
        precision, "int8_inference", lambda *_: pretend(1, Prediction(exact.scores + error, exact.values))
    )
    network, used = loaded(model), []
    for error in (0.0, 0.0, 1.0, 0.01):  # noqa: B007 (the pretended network reads it)
        network.load(model.weights)
        for _ in range(10):
            network(features)
        used.append(network.precision)
    assert used == ["fp32", "int8", "fp32", "int8"]


@pytest.mark.parametrize("slots", [3, 100_000])
def test_the_memo_answers_as_the_network_does_and_forgets_old_weights(slots):
    model, features = model_and_features()
    network = loaded(model, precision="fp32")
    cache = PredictionCache(network, model.architecture, slots)
    for batch in (features, features[::-1].copy()):
        for found, exact in zip(cache(batch), Inference(model)(batch), strict=True):
            np.testing.assert_allclose(found, exact, atol=1e-5)
    assert slots == 3 or network.evaluations == len(features)

    network.load({name: 0 * weight for name, weight in model.weights.items()})
    cache.clear()
    assert not cache(features).scores.any()


def test_auto_leaves_int8_when_rows_pass_the_range_that_it_was_fitted_to(monkeypatch):
    model, features = model_and_features(kind="mlp")
    monkeypatch.setattr(WorkerNetwork, "_rank", lambda *_: ["int8", "fp32"])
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
    monkeypatch.setattr("selfplay.networks.precision.time", clock)

    def work(seconds):
        clock.now += seconds * (3 if 0 <= clock.now - spell_starts < 0.005 else 1)

    times, _ = shortest_times({"fp32": lambda: work(0.0003), "int8": lambda: work(0.0002)})
    assert times == pytest.approx({"fp32": 0.0003, "int8": 0.0002})
