"""Finding a GPU, and recording on it, against stand-ins for what PyTorch says of CUDA."""

import contextlib
import gc
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from selfplay.acting.openings import sample_features
from selfplay.games import load_game
from selfplay.gpu import devices, graphs
from selfplay.gpu.recorded_network import RecordedNetwork
from tests.gpu_stand_ins import needs_cuda, record
from tests.selfplay.networks.random_weights import untrained


def fails(*_, **__):
    raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nSome advice.")


@pytest.mark.parametrize(
    ("has_driver", "is_built", "starts", "ending"),
    [
        (False, False, False, "found no CUDA device"),
        (True, False, False, "built for CPUs only. Install a CUDA build of it"),
        (True, True, False, "needs a newer driver"),
        (
            True,
            True,
            True,
            "sm_80, sm_90, fails on this GPU (CUDA error: no kernel image is available for execution on the device)",
        ),
    ],
)
def test_the_cause_is_named(monkeypatch, has_driver, is_built, starts, ending):
    monkeypatch.setattr(devices, "has_nvidia_driver", lambda: has_driver)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: is_built)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: starts)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: int(is_built))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_80", "sm_90"])
    monkeypatch.setattr(torch, "ones", fails)
    assert devices.cuda_obstacle().endswith(ending)


def test_a_failed_recording_raises_its_own_cause_and_leaves_its_stream(monkeypatch):
    streams = contextlib.ExitStack()
    streams.callback((left := []).append, True)
    stand_ins = {
        "CUDAGraph": lambda: SimpleNamespace(capture_begin=lambda **_: None, capture_end=fails),
        "stream": lambda _: streams,
        **dict.fromkeys(
            ["Stream", "synchronize", "get_sync_debug_mode", "set_sync_debug_mode"], lambda *_: None
        ),
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(torch._C, "_cuda_clearCublasWorkspaces", int, raising=False)
    with pytest.raises(ZeroDivisionError):
        graphs.record_graph(lambda: 1 / 0)
    assert left and gc.isenabled()


@pytest.mark.parametrize("recorder", [record, fails])
def test_a_recorded_network_follows_new_weights_and_any_number_of_rows(recorder):
    game, precisions = load_game("connect_four"), set()
    network, features = untrained(game.spec, kind="resnet", width=8).freeze(), sample_features(game, 32)
    hook = network.register_forward_hook(lambda *_: precisions.add(torch.backends.cudnn.conv.fp32_precision))
    recorded = RecordedNetwork(network, 32, recorder)
    hook.remove()
    network.load({name: array + 0.01 for name, array in network.arrays().items()})
    found = [recorded(features), recorded(features[5:8])]
    for name, expected in network.predict(features).items():
        np.testing.assert_allclose(found[0][name], expected, atol=1e-5)
        np.testing.assert_allclose(found[1][name], expected[5:8], atol=1e-5)
    assert precisions == {"ieee"}


@needs_cuda
def test_a_graph_outlives_one_that_was_recorded_before_it():
    rows, product = torch.rand(16, 65_536, device="cuda"), torch.zeros(16, 16, device="cuda")
    expected = rows @ rows.T
    recorded = [graphs.record_graph(lambda: torch.mm(rows, rows.T, out=product)) for _ in range(33)]
    del recorded[:-1]
    torch.cuda.empty_cache()
    recorded[0]()
    torch.testing.assert_close(product, expected)


@needs_cuda
def test_fp32_convolutions_keep_all_their_bits():
    planes, kernels = torch.randn(64, 64, 9, 9), torch.randn(64, 64, 3, 3)
    with devices.exact_fp32():
        found = torch.conv2d(planes.cuda(), kernels.cuda()).cpu()
    expected = torch.conv2d(planes.double(), kernels.double())
    assert (found - expected).norm() < 1e-5 * expected.norm()
