"""Exact NashConv beside `pyspiel.nash_conv`, in CPU seconds on one core, from an empty cache.

    python benchmarks/nash_conv.py [GAME ...]

Both sides get the same seeded random policy, already in their own table, and must agree on its value.
"""

import os
import resource
import statistics
import sys
import tempfile
import time

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import pyspiel

import evaluation
from evaluation.exact.policy_files import mapping_of_table

GAMES = ["leduc_poker", "liars_dice", "leduc_poker(players=3)"]
LARGE_BOARD = "connect_four(rows=4,columns=5)"
PHANTOM_GAME = "dark_hex"


def timed(call):
    started = time.process_time()
    return call(), time.process_time() - started


def median_time(call, seconds=2.0):
    value, first = timed(call)
    return value, statistics.median([first, *(timed(call)[1] for _ in range(int(seconds / first)))])


def random_table(tree):
    weights = np.random.default_rng(0).exponential(size=tree.mask.shape) * tree.mask
    return weights / weights.sum(axis=1, keepdims=True)


def compare(game):
    tree, compile_time = timed(lambda: evaluation.GameTree.from_game(game))
    table = random_table(tree)
    entries = {name: list(row.items()) for name, row in mapping_of_table(tree, table).items()}
    rules, policy = tree.game.openspiel.rules, pyspiel.TabularPolicy(entries)
    ours, our_time = median_time(lambda: evaluation.nash_conv(tree, table))
    theirs, their_time = median_time(lambda: pyspiel.nash_conv(rules, policy))
    if abs(ours - theirs) > 1e-9:
        sys.exit(f"{game}: {ours} differs from pyspiel's {theirs}.")
    times = f"{compile_time:.2f} s | {1000 * our_time:.3g} ms | {their_time:.3g} s"
    print(f"| `{game}` | {times} | {their_time / our_time:,.0f}× |", flush=True)


def large_board():
    tree, compile_time = timed(lambda: evaluation.GameTree.from_game(LARGE_BOARD))
    table = random_table(tree)
    _, call_time = median_time(lambda: evaluation.nash_conv(tree, table))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"{LARGE_BOARD}, {tree.size}: compile {compile_time:.1f} s, call {call_time:.2f} s, peak {peak:.2f} GiB"
    )


def phantom_game():
    evaluation.GameTree.from_game(PHANTOM_GAME)
    tree, load_time = timed(lambda: evaluation.GameTree.from_game(PHANTOM_GAME))
    table = random_table(tree)
    _, call_time = timed(lambda: evaluation.nash_conv(tree, table))
    print(f"{PHANTOM_GAME}, {tree.size}: from the cache {load_time:.1f} s, call {call_time:.1f} s")


def solving(precision=1e-3):
    """pyspiel is charged for its iterations alone, and we for measuring too."""
    tree = evaluation.GameTree.from_game("leduc_poker")
    solution, our_time = median_time(lambda: evaluation.solve(tree, precision))
    rules = tree.game.openspiel.rules
    solver, their_time, iterations = pyspiel.CFRPlusSolver(rules), 0.0, 0
    while iterations % 50 or pyspiel.nash_conv(rules, solver.average_policy()) > precision:
        their_time, iterations = their_time + timed(solver.evaluate_and_update_policy)[1], iterations + 1
    print(
        f"leduc_poker to NashConv {precision}: {solution.iterations:,} iterations in {our_time:.2f} s; "
        f"pyspiel's CFR+ {iterations:,} in {their_time:.1f} s; ratio {their_time / our_time:,.0f}"
    )


def jax_compilation():
    import jax

    jax.config.update("jax_enable_x64", True)
    tree = evaluation.GameTree.from_game("leduc_poker")
    tables = jax.numpy.asarray(np.stack([random_table(tree)] * 8))
    traced = jax.jit(jax.vmap(jax.value_and_grad(lambda table: evaluation.nash_conv(tree, table))))
    _, seconds = timed(lambda: traced.lower(tables).compile())
    print(f"jit(vmap(value_and_grad(nash_conv))) on leduc_poker compiles in {seconds:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["SELFPLAY_CACHE"]:
        # Numba compiles once per installation, not per game, so small games pay for that first.
        for small in map(evaluation.GameTree.from_game, ["kuhn_poker", "connect_four(rows=3,columns=3)"]):
            evaluation.nash_conv(small, small.uniform_policy())
        if not sys.argv[1:]:
            large_board()
        print(
            "| game | compile once | per call | `pyspiel.nash_conv` | ratio |\n| --- | --- | --- | --- | --- |"
        )
        for game in sys.argv[1:] or GAMES:
            compare(game)
        if not sys.argv[1:]:
            solving()  # after the table, since it would put Leduc in the cache
            phantom_game()
            jax_compilation()
