"""What a finished search says of its root."""

import numpy as np

from selfplay.kernels import inlined, kernel
from selfplay.search.tree.arrays import NONE, Trees
from selfplay.search.tree.proofs import is_proved, proved_choice
from selfplay.search.tree.rules import (
    GUMBEL,
    PUCT,
    TINY,
    Record,
    Rule,
    best_contender,
    gumbel_weights,
    regularized_weights,
    summarize,
)

_LEAST_WEIGHT = 1e-100


@inlined
def apply_proofs(trees: Trees, rule: Rule, tree: int, root: Record) -> None:
    """Take the weight from moves proved worse than another, and leave the others some."""
    choice = proved_choice(trees, rule, tree, root)
    for index in range(root.edges):
        edge = trees.edges[tree, root.first_edge + index]
        if not is_proved(trees, tree, edge):
            worse = choice != NONE
        elif choice == NONE:
            worse = trees.reward[tree, edge.child, root.player] <= rule.worst_value
        else:
            worse = trees.reward[tree, edge.child, root.player] < trees.reward[tree, choice, root.player]
        trees.weights[index] = 0 if worse else trees.weights[index] + TINY * max(edge.prior, TINY)


@kernel
def root_policy(trees: Trees, rule: Rule, policy: np.ndarray, action: np.ndarray, value: np.ndarray) -> None:
    """Write each root's improved policy [n, actions], zero on entry, best action [n] and value [n, players].

    The value is that of following the policy, which leaves out the simulations spent on poor moves. On entry it
    is the network's, which stays if every tried move is a proved loss and the policy turns to untried ones.
    """
    for tree in range(len(policy)):
        root = trees.nodes[tree, 0]
        edges = trees.edges[tree, root.first_edge : root.first_edge + root.edges]
        summary = summarize(trees, rule, tree, root)
        if rule.kind == GUMBEL:
            gumbel_weights(trees, rule, tree, root, summary, root.edges)
        elif rule.kind == PUCT and root.tried:
            for index in range(root.edges):
                trees.weights[index] = edges[index].visits
        else:
            regularized_weights(trees, rule, tree, root)
        if rule.proofs:
            apply_proofs(trees, rule, tree, root)

        best, total, tried_total = 0, 0.0, 0.0
        for index in range(root.edges):
            total += trees.weights[index]
            if index < root.tried:
                tried_total += trees.weights[index]
            if trees.weights[index] > trees.weights[best]:
                best = index
        if rule.kind == GUMBEL and root.tried:
            contender = best_contender(trees, rule, tree, root, summary, summary.most_visits)
            if trees.weights[contender] or not rule.proofs:
                best = contender
        action[tree] = edges[best].action
        for index in range(root.edges):
            policy[tree, edges[index].action] = trees.weights[index] / total

        if rule.proofs and not tried_total:
            continue
        tried_total += root.tried * _LEAST_WEIGHT
        for player in range(value.shape[1]):
            value[tree, player] = 0
        for index in range(root.tried):
            share = (trees.weights[index] + _LEAST_WEIGHT) / tried_total / edges[index].visits
            child = edges[index].child
            while child >= 0:
                for player in range(value.shape[1]):
                    value[tree, player] += share * trees.w[tree, child, player]
                child = trees.nodes[tree, child].sibling
