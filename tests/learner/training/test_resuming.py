"""Saved state is in logical order, whatever the layout of the weights in memory."""

import numpy as np
import pytest
import torch
from safetensors.numpy import load, save

from learner import DQNSettings
from learner.algorithms import build_algorithm
from learner.players import WorkerPlayer
from learner.settings import LearnerSettings
from learner.training.optimizers import AdamW, Muon, MuonAndAdam, Soap, load_moments, moments_of
from learner.training.trainer import Trainer
from selfplay.acting.experience import PlayerSettings
from selfplay.games import load_game
from selfplay.networks.settings import NetworkSettings

OPTIMIZERS = {
    "adam": lambda weights: AdamW(weights, 0.1),
    "muon": lambda weights: Muon(weights, 0.1, 0.01),
    "muon_adam": lambda weights: MuonAndAdam(weights, 0.1, 0.01, None, {4}),
    "soap": lambda weights: Soap(weights, 0.1, (0.9, 0.99)),
    "torch's fused": lambda weights: torch.optim.Adam(weights, 0.1, fused=True),
    "torch's plain": lambda weights: torch.optim.Adam(weights, 0.1),
}
every_optimizer = pytest.mark.parametrize("kind", OPTIMIZERS)


def odd_weights(device="cpu"):
    """One in channels_last, one transposed, and a plain one."""
    planes = torch.ones(4, 3, 2, 2, device=device).contiguous(memory_format=torch.channels_last)
    weights = planes, torch.ones(5, 3, device=device).T, torch.ones(4, device=device)
    return [weight.requires_grad_() for weight in weights]


def step(optimizer, weights, seed):
    torch.manual_seed(seed)
    optimizer.zero_grad()
    sum((weight * torch.randn(weight.shape)).square().sum() for weight in weights).backward()
    optimizer.step()


def stepped(kind):
    optimizer = OPTIMIZERS[kind](weights := odd_weights())
    for seed in range(3):
        step(optimizer, weights, seed)
    return optimizer, weights


@every_optimizer
def test_each_moment_comes_back_to_its_own_weight(kind):
    original, weights = stepped(kind)
    twins = [weight.detach().clone().requires_grad_() for weight in weights]
    load_moments(restored := OPTIMIZERS[kind](twins), load(save(moments_of(original))))
    step(original, weights, 3)
    step(restored, twins, 3)
    torch.testing.assert_close(twins, weights)


@pytest.mark.parametrize(
    ("kind", "counts_on"),
    [("adam", "meta"), ("muon_adam", "meta"), ("soap", "cpu"), ("torch's plain", "cpu")],
)
def test_on_another_device_moments_lie_as_fused_kernels_require(kind, counts_on):
    """CUDA's kernels refuse a moment whose strides are not its weight's, and a count that is on the host."""
    load_moments(restored := OPTIMIZERS[kind](odd_weights("meta")), moments_of(stepped(kind)[0]))
    counts = set()
    for weight, moments in restored.state.items():
        for name, moment in moments.items():
            if name == "step":
                counts.add(moment.device.type)
            else:
                assert moment.is_meta
                assert moment.shape != weight.shape or moment.stride() == weight.stride()
    assert counts == {counts_on}


CHANNELS_LAST = """
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self, spec, heads):
        super().__init__()
        self.planes = nn.Conv2d(spec.tensor_shape[0], 4, 3).to(memory_format=torch.channels_last)
        self.heads = nn.ModuleDict({name: nn.Linear(4, size) for name, size in heads.items()})

    def forward(self, observation, player):
        hidden = self.planes(observation).flatten(1).tanh()
        return {name: head(hidden) for name, head in self.heads.items()}
"""


def test_a_channels_last_network_resumes_with_its_target_network_and_its_average():
    settings = DQNSettings(moves_per_batch=256, batch_size=64, warm_up=64, target_period=3)
    network = NetworkSettings(kind="./net.py:Net")
    algorithm = build_algorithm(settings, network, load_game("tic_tac_toe"), network_source=CHANNELS_LAST)
    original, restored = (Trainer(algorithm, LearnerSettings(device="cpu"), seed) for seed in range(2))
    player = WorkerPlayer(algorithm, PlayerSettings(batch=16, precision="fp32"), 0)
    player.load(original.weights())
    original.add(player.play())
    for _ in range(4):
        original.update()
    restored.restore(load(save({key: array.copy() for key, array in original.state().items()})))
    restored.restore_buffers(restored.train_state.buffers, original.replay_state())
    for _ in range(4):
        original.update()
        restored.update()
    found, expected = restored.state(), original.state()
    assert {"network/target/planes.weight", "network/exported/planes.weight"} < expected.keys()
    np.testing.assert_equal(found, expected)
