"""Proving results inside the tree (Winands et al. 2008).

A proved node becomes a terminal one, whose reward is the result of best play. Nothing else then needs to know.
"""

import math

import numpy as np

from selfplay.games.base import TERMINAL, Step
from selfplay.kernels import inlined, kernel
from selfplay.search.tree.arrays import NONE, Trees
from selfplay.search.tree.rules import Record, Rule


@inlined
def is_proved(trees: Trees, tree: int, edge: Record) -> bool:
    """An edge that meets chance never is: other draws may be still to come."""
    if edge.child == NONE:
        return False
    child = trees.nodes[tree, edge.child]
    return child.player == TERMINAL and not child.outcome


@inlined
def proved_choice(trees: Trees, rule: Rule, tree: int, node: Record) -> int:
    """The child that best play is known to go to: a win, or the best once all are proved. Otherwise NONE."""
    best, best_value, proved = NONE, -math.inf, 0
    for index in range(node.tried):
        edge = trees.edges[tree, node.first_edge + index]
        if is_proved(trees, tree, edge):
            proved += 1
            if trees.reward[tree, edge.child, node.player] > best_value:
                best, best_value = edge.child, trees.reward[tree, edge.child, node.player]
    return best if proved == node.edges or best_value >= rule.best_value else NONE


@inlined
def prove_ancestors(trees: Trees, rule: Rule, tree: int, index: int) -> int:
    """Close what terminal node `index` proves, short of the root, and return the highest node that is closed."""
    while trees.nodes[tree, index].parent > 0:
        parent = trees.nodes[tree, index].parent
        node = trees.nodes[tree, parent]
        choice = proved_choice(trees, rule, tree, node)
        if choice == NONE:
            break
        # Its earlier visits count at the proved value too.
        edge, chooser = trees.edges[tree, node.edge], trees.nodes[tree, node.parent].player
        edge.total += node.n * trees.reward[tree, choice, chooser] - trees.w[tree, parent, chooser]
        for seat in range(trees.w.shape[2]):
            trees.reward[tree, parent, seat] = trees.reward[tree, choice, seat]
            trees.w[tree, parent, seat] = node.n * trees.reward[tree, choice, seat]
        node.player, index = TERMINAL, parent
    return index


@kernel
def close_won_leaves(trees: Trees, rule: Rule, rows: np.ndarray, step: Step, utility_scale: float) -> None:
    """`step` holds moves tried from the new leaves of trees `rows`. One that wins for certain proves its leaf."""
    for row, tree in enumerate(rows):
        if step.player[row] != TERMINAL or step.outcome[row]:
            continue
        leaf = trees.leaf[tree]
        node = trees.nodes[tree, leaf]
        if (
            node.player != TERMINAL
            and np.float32(step.rewards[row, node.player] / utility_scale) >= rule.best_value
        ):
            node.player = TERMINAL
            for seat in range(step.rewards.shape[1]):
                trees.reward[tree, leaf, seat] = step.rewards[row, seat] / utility_scale
