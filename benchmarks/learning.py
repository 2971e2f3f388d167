"""How fast the learner trains AlphaZero's networks for Connect Four, on one core.

    python benchmarks/learning.py

Each update draws a batch from the replay buffer, turns it by a symmetry, and takes a step, as in a run.
"""

from timing import machine, per_cpu_second, spread, use_one_core

use_one_core()

from cluster.doctor.gpu import play_until_warm
from learner import AlphaZeroSettings
from learner.algorithms import build_algorithm
from learner.settings import LearnerSettings
from learner.training.trainer import Trainer
from selfplay.games import load_game
from selfplay.networks.modules.network import has_bf16
from selfplay.networks.settings import NetworkSettings

BATCH, ROUNDS, SECONDS = 512, 3, 1.0
NETWORKS = NetworkSettings(kind="mlp", width=128, depth=2), NetworkSettings(kind="resnet", width=64, depth=3)


def samples_per_second(network, precision):
    settings = AlphaZeroSettings(batch_size=BATCH, search={"simulations": 2})
    algorithm = build_algorithm(settings, network, load_game("connect_four"))
    play_until_warm(trainer := Trainer(algorithm, LearnerSettings(device="cpu", precision=precision), 0))
    return [per_cpu_second(lambda: trainer.update() or BATCH, SECONDS) for _ in range(ROUNDS)]


def main():
    print(machine("torch"))
    print("| network | precision | samples a second |\n| --- | --- | --- |")
    for network in NETWORKS:
        for precision in ["fp32"] + ["bf16"] * has_bf16("cpu"):
            rates = spread(samples_per_second(network, precision))
            print(
                f"| {network.kind}, {network.depth} × {network.width} | {precision} | {rates} |", flush=True
            )


if __name__ == "__main__":
    main()
