"""How fast the learner trains AlphaZero's networks. It needs only PyTorch, NumPy and Numba, and uses a GPU if any.

    python -m benchmarks.learning

Each update draws a batch from the replay buffer, turns it by a symmetry, and takes a step, as in a run.
"""

import time
from types import SimpleNamespace

import numpy as np
import torch

from benchmarks.timing import machine, spread
from learner.gpu.captured import EAGER_STEPS
from learner.losses import policy_cross_entropy, value_cross_entropy
from learner.replay.buffers import Buffer, Column
from learner.replay.observations import ObservationFormat
from learner.training.optimizers import AdamW
from learner.training.train_state import TrainState
from selfplay.networks.definition import Definition, NetworkSpec
from selfplay.networks.modules.network import Network, has_bf16

ROWS, COLUMNS, POSITIONS, ROUNDS, SECONDS = 6, 7, 100_000, 3, 1.0
SPEC = NetworkSpec((2, ROWS, COLUMNS), players=2, actions=COLUMNS, binary_features=True)
NETWORKS = {
    "mlp": {"width": 128, "depth": 2, "first_width": 0, "layer_norm": False},
    "resnet": {"width": 64, "depth": 3},
}
BATCHES = {"cpu": [512], "cuda": [512, 4096, 32_768]}


def connect_four_observations():
    cells = np.arange(2 * ROWS * COLUMNS).reshape(-1, COLUMNS)
    sides = (cells, cells[:, ::-1])
    features = np.array([[*side.ravel(), cells.size, cells.size + 1] for side in sides])
    return ObservationFormat(
        SimpleNamespace(spec=SPEC, symmetries=(features, np.array([side[0] for side in sides])))
    )


def filled_state(kind, device, mixed):
    rng, observations = np.random.default_rng(0), connect_four_observations()
    state = TrainState(observations, torch.device(device), rng)
    network = Network(Definition(kind, NETWORKS[kind], SPEC, {"policy": COLUMNS, "value": 2}))
    network.mixed_precision = mixed
    state.add_network("trained", network)
    state.add_copy("exported", "trained")
    state.add_optimizer("trained", AdamW(network.parameters(), 1e-3, weight_decay=0.05))
    columns = observations.columns() | {"policy": Column.per_action(COLUMNS), "value": Column((2,))}
    state.buffers["replay"] = Buffer(POSITIONS, columns, rng)
    if device == "cuda":
        state.keep_on_device("replay")
    state.buffers["replay"].add(
        {
            "features": np.uint8(rng.random((POSITIONS, SPEC.features)) < 0.25),
            "mask": np.ones((POSITIONS, COLUMNS), bool),
            "policy": np.float32(rng.dirichlet(np.ones(COLUMNS), POSITIONS)),
            "value": np.float32(rng.uniform(-1, 1, (POSITIONS, 2))),
        }
    )
    return state


def update(state, size):
    """AlphaZero's, whose own class would bring in the games."""

    def step(batch, state):
        outputs = batch.observations().outputs(state.networks["trained"])
        loss = policy_cross_entropy(outputs["policy"], batch["policy"])
        loss = loss + value_cross_entropy(outputs["value"], batch["value"])
        state.optimize("trained", loss)
        return {"loss": loss.detach()}

    batch = state.take("replay", state.buffers["replay"].draw(size), augment=True)
    loss = state.run_step("trained", step, batch)["loss"]
    state.move_towards("exported", "trained", 0.01)
    return loss


def samples_per_second(state, size):
    for _ in range(EAGER_STEPS + 1):
        update(state, size).item()
    updates, started = 0, time.perf_counter()
    while time.perf_counter() - started < SECONDS:
        loss, updates = update(state, size), updates + 1
    loss.item()  # waits for the GPU
    return updates * size / (time.perf_counter() - started)


def main():
    torch.set_num_threads(1)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    print(torch.cuda.get_device_name() if device == "cuda" else "One core", "with", machine("torch"))
    print("| network | batch | precision | samples a second |\n| --- | --- | --- | --- |")
    for kind, args in NETWORKS.items():
        for batch in BATCHES[device]:
            for precision in ["fp32"] + ["bf16"] * has_bf16(device):
                state = filled_state(kind, device, precision == "bf16")
                rates = spread([samples_per_second(state, batch) for _ in range(ROUNDS)])
                print(
                    f"| {kind}, {args['depth']} × {args['width']} | {batch} | {precision} | {rates} |",
                    flush=True,
                )
                if device == "cuda":
                    captured = state.capture("trained")
                    rates = spread([samples_per_second(state, batch) for _ in range(ROUNDS)])
                    print(f"| as a CUDA graph | | | {captured.note or rates} |", flush=True)


if __name__ == "__main__":
    main()
