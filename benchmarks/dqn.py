"""DQN on Connect Four beside OpenSpiel's PyTorch DQN, in environment steps per CPU second on one core.

    python benchmarks/dqn.py

Both have a 128×128 network. With training, both train on 12.8 samples per step: OpenSpiel at its default, a batch
of 128 every 10 steps, and at a batch of 1,024 every 80; the better of the two counts.
"""

from timing import per_cpu_second, spread, use_one_core

use_one_core()

import numpy as np
from open_spiel.python import rl_environment
from open_spiel.python.pytorch import dqn

from learner.algorithms import build_algorithm
from learner.algorithms.dqn import DQNSettings
from learner.training.local import LocalTraining
from selfplay.games import load_game
from selfplay.networks.settings import NetworkSettings

REUSE, ROUNDS, SECONDS, EPSILON = 12.8, 3, 2.0, 0.1


def ours(train):
    # Without exploration by the rival every move makes a transition, so samples per step equal `reuse`.
    epsilon = 0 if train else EPSILON
    settings = DQNSettings(
        reuse=REUSE, batch_size=1024, epsilon=epsilon, final_epsilon=epsilon, moves_per_batch=4096
    )
    local = LocalTraining(
        build_algorithm(settings, NetworkSettings(kind="mlp", width=128, depth=2), load_game("connect_four"))
    )
    local.advance()
    weights = local.trainer.weights()

    def act():
        local.player.load(weights)
        return local.player.play().moves

    def act_and_train():
        moves = local.trainer.moves
        local.advance()
        trained_per_step = local.trainer.step * 1024 / local.trainer.moves
        assert trained_per_step > 0.9 * REUSE, trained_per_step
        return local.trainer.moves - moves

    return act_and_train if train else act


def theirs(batch):
    """With no batch, the agents only act."""
    env = rl_environment.Environment("connect_four")
    agents = [
        dqn.DQN(
            player,
            env.observation_spec()["info_state"][0],
            env.action_spec()["num_actions"],
            hidden_layers_sizes=[128, 128],
            batch_size=batch or 128,
            learn_every=round(batch / REUSE) or 10**9,
            min_buffer_size_to_learn=1024,
            epsilon_start=EPSILON,
            epsilon_end=EPSILON,
        )
        for player in range(2)
    ]

    def episode():
        time_step, steps = env.reset(), 0
        while not time_step.last():
            agent = agents[time_step.observations["current_player"]]
            time_step = env.step([agent.step(time_step, is_evaluation=not batch).action])
            steps += 1
        for agent in agents if batch else ():
            agent.step(time_step)
        return steps

    warmed = 0
    while batch and warmed < 2500:
        warmed += episode()
    return episode


def main():
    print("| work | steps per CPU second | OpenSpiel's | ratio |\n| --- | --- | --- | --- |")
    for name, our_work, peers in (
        ("acting", ours(False), [theirs(0)]),
        ("training", ours(True), [theirs(128), theirs(1024)]),
    ):
        rounds = np.array(
            [
                [per_cpu_second(our_work, SECONDS), max(per_cpu_second(peer, SECONDS) for peer in peers)]
                for _ in range(ROUNDS)
            ]
        )
        our_rate, their_rate = np.median(rounds, axis=0)
        print(
            f"| {name} | {our_rate:,.0f} | {their_rate:,.0f} | {spread(list(rounds[:, 0] / rounds[:, 1]), 1)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
