"""How fast the learner trains AlphaZero's networks. It needs only PyTorch, NumPy and Numba, and uses a GPU if any.

    python -m benchmarks.learning

Each update draws a batch from the replay buffer, turns it by a symmetry, and takes a step, as in a run.
"""

import time
from types import SimpleNamespace

import numpy as np
import torch

from benchmarks.timing import machine, spread
from learner.inputs import Inputs
from learner.policy_value import PolicyValueLearning
from selfplay.networks.model import Architecture
from selfplay.networks.modules import has_bf16

ROWS, COLUMNS, POSITIONS, ROUNDS, SECONDS = 6, 7, 100_000, 3, 1.0
NETWORKS = [("mlp", 128, 2), ("resnet", 64, 3)]
BATCHES = {"cpu": [512], "cuda": [512, 4096, 32_768]}


def connect_four_inputs():
    cells = np.arange(2 * ROWS * COLUMNS).reshape(-1, COLUMNS)
    sides = (cells, cells[:, ::-1])
    features = np.array([[*side.ravel(), cells.size, cells.size + 1] for side in sides])
    spec = SimpleNamespace(binary_features=True, features=cells.size + 2, actions=COLUMNS)
    return Inputs(SimpleNamespace(spec=spec, symmetries=(features, np.array([side[0] for side in sides]))))


def filled_learning(shape, batch, device, mixed):
    rng = np.random.default_rng(0)
    settings = SimpleNamespace(
        learning_rate=1e-3,
        final_rate=1.0,
        anneal_steps=1,
        optimizer="adam",
        weight_decay=0.05,
        value_weight=1.0,
        weight_averaging=0.01,
        batch_size=batch,
        replay_size=POSITIONS,
        warm_up=POSITIONS,
    )
    learning = PolicyValueLearning(settings, shape, connect_four_inputs(), torch.device(device), rng)
    learning.network.mixed_precision = mixed
    learning.replay.add(
        {
            "features": np.uint8(rng.random((POSITIONS, shape.features)) < 0.25),
            "mask": np.ones((POSITIONS, COLUMNS), bool),
            "policy": np.float32(rng.dirichlet(np.ones(COLUMNS), POSITIONS)),
            "value": np.float32(rng.uniform(-1, 1, (POSITIONS, 2))),
        }
    )
    return learning


def samples_per_second(learning):
    learning.update(0)["loss"].item()
    updates, started = 0, time.perf_counter()
    while time.perf_counter() - started < SECONDS:
        loss = learning.update(updates := updates + 1)["loss"]
    loss.item()  # waits for the GPU
    return updates * learning.settings.batch_size / (time.perf_counter() - started)


def main():
    torch.set_num_threads(1)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    print(torch.cuda.get_device_name() if device == "cuda" else "One core", "with", machine("torch"))
    print("| network | batch | precision | samples a second |\n| --- | --- | --- | --- |")
    for kind, width, depth in NETWORKS:
        shape = Architecture(kind, width, depth, "policy_value", (2, ROWS, COLUMNS), 2, COLUMNS, squash=False)
        for batch in BATCHES[device]:
            for precision in ["fp32"] + ["bf16"] * has_bf16(device):
                learning = filled_learning(shape, batch, device, precision == "bf16")
                rates = spread([samples_per_second(learning) for _ in range(ROUNDS)])
                print(f"| {kind}, {depth} × {width} | {batch} | {precision} | {rates} |", flush=True)


if __name__ == "__main__":
    main()
