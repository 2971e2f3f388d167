"""Valuing a move that meets chance by its afterstate, so that a few lucky draws do not decide between moves.

The move's first visit stops before chance, in a terminal child whose reward is the afterstate's value. A draw that is
met for the first time counts as that value too. Later visits count what search finds, so Q still tends to the truth.
"""

import numpy as np

from selfplay.games.base import TERMINAL, States, Step
from selfplay.kernels import kernel
from selfplay.networks.runtimes.inference import Evaluate
from selfplay.search.planners.afterstates import before_chance, rolled
from selfplay.search.tree.arrays import NONE, Frontier, Trees

UNDRAWN = np.iinfo(np.int64).min
"""The outcome of that child."""


def stop_before_chance(
    trees: Trees, frontier: Frontier, step: Step, states: States, evaluate: Evaluate
) -> None:
    """Change `step`, of the frontier's moves, for those that met chance on their first visit."""
    moving = frontier.tree[: len(step.outcome)]
    is_new = trees.edges["child"][moving, trees.leaf_edge[moving]] == NONE
    if not len(rows := np.flatnonzero(is_new & (step.outcome != 0))):
        return
    before = before_chance(states, frontier.slot[rows], frontier.action[rows])
    values = before.rewards + rolled(evaluate(before.features).values, -before.mover)
    rows = rows[before.rows]
    step.player[rows], step.outcome[rows] = TERMINAL, UNDRAWN
    step.rewards[rows] = values * states.game.spec.utility_scale


@kernel
def take_luck_out(trees: Trees, count: int) -> None:
    """Where a leaf is a draw that is met for the first time, back up from its afterstate instead."""
    for tree in range(count):
        leaf, first = trees.nodes[tree, trees.leaf[tree]], trees.leaf[tree]
        while trees.nodes[tree, first].sibling != NONE:
            first = trees.nodes[tree, first].sibling
        if first != trees.leaf[tree] and trees.nodes[tree, first].outcome == UNDRAWN and not leaf.n:
            trees.leaf[tree] = first
            leaf.n = leaf.player == TERMINAL  # any other is no leaf at its next visit
