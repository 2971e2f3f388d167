"""NashConv of our default NFSP and of OpenSpiel's PyTorch NFSP, after the same numbers of games.

    python benchmarks/nfsp.py [SEEDS]

OpenSpiel's has the settings of its examples `nfsp_kuhn_pytorch.py` and `nfsp_leduc_pytorch.py`. It takes 20 minutes, so
its results are kept in nfsp.json beside this file. Delete that to run it again.
"""

from timing import use_one_core

use_one_core()

import json
import sys
import time
from pathlib import Path

import pyspiel
from open_spiel.python import policy, rl_environment
from open_spiel.python.algorithms import exploitability
from open_spiel.python.pytorch import nfsp

import evaluation
from cluster.jobs.loading import load_job
from learner.training.local import LocalTraining
from selfplay.search.policy import network_policy

MARKS = (30_000, 300_000)
KEPT = Path(__file__).with_suffix(".json")
SHARED = {"replay_buffer_capacity": 200_000, "epsilon_start": 0.06, "epsilon_end": 0.001}
EXAMPLES = {
    "kuhn_poker": SHARED | {"epsilon_decay_duration": 3_000_000},
    "leduc_poker": SHARED
    | {
        "epsilon_decay_duration": 20_000_000,
        "update_target_network_every": 19_200,
        "discount_factor": 1.0,
        "loss_str": "mse",
    },
}


def average_policy(game, agents):
    table = policy.TabularPolicy(game)
    for row, state in zip(table.action_probability_array, table.states, strict=True):
        seen = {
            "current_player": state.current_player(),
            "info_state": [state.information_state_tensor(player) for player in range(2)],
            "legal_actions": [state.legal_actions(player) for player in range(2)],
        }
        agent = agents[state.current_player()]
        with agent.temp_mode_as(nfsp.MODE.AVERAGE_POLICY):
            row[:] = agent.step(rl_environment.TimeStep(seen, None, None, None), is_evaluation=True).probs
    return table


def theirs(name):
    env, began, found = rl_environment.Environment(name), time.process_time(), {}
    env.seed(0)
    sizes = env.observation_spec()["info_state"][0], env.action_spec()["num_actions"]
    agents = [nfsp.NFSP(player, *sizes, [128], 2_000_000, 0.1, **EXAMPLES[name]) for player in range(2)]
    for games in range(1, MARKS[-1] + 1):
        time_step = env.reset()
        while not time_step.last():
            time_step = env.step([agents[time_step.observations["current_player"]].step(time_step).action])
        for agent in agents:
            agent.step(time_step)
        if games in MARKS:
            nash_conv = exploitability.nash_conv(pyspiel.load_game(name), average_policy(env.game, agents))
            found[str(games)] = {
                "nash_conv": round(nash_conv, 4),
                "seconds": round(time.process_time() - began),
            }
    return found


def ours(name, games, seed):
    loaded = load_job({"game": name, "algorithm": {"kind": "nfsp"}, "stop": {"games": games}})
    local, began = LocalTraining(loaded.algorithm, seed), time.process_time()
    local.learner.set_limits(loaded.job.stop.limits)
    while not local.learner.halted:
        local.take_turn()
    seconds, tree = time.process_time() - began, evaluation.GameTree.from_game(loaded.game)
    average = network_policy(loaded.game, local.trainer.model(), greedy=False)
    return f"{evaluation.nash_conv(tree, tree.tabulate(average)):.3f} in {seconds:.0f} s"


def main():
    seeds = int(sys.argv[1]) if sys.argv[1:] else 1
    kept = json.loads(KEPT.read_text()) if KEPT.exists() else {}
    print("| game | games | ours | OpenSpiel's |\n| --- | --- | --- | --- |")
    for name in EXAMPLES:
        if name not in kept:
            kept[name] = theirs(name)
            KEPT.write_text(json.dumps(kept, indent=2) + "\n")
        for games in MARKS:
            found, peer = ", ".join(ours(name, games, seed) for seed in range(seeds)), kept[name][str(games)]
            print(
                f"| {name} | {games:,} | {found} | {peer['nash_conv']:.3f} in {peer['seconds']} s |",
                flush=True,
            )


if __name__ == "__main__":
    main()
