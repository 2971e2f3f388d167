"""The three rules: which edge a descent takes."""

import math
from typing import Any, NamedTuple

import numpy as np

from selfplay.games.base import GameSpec
from selfplay.kernels import decay, inlined, kernel, uniform
from selfplay.search.settings import SearchSettings
from selfplay.search.tree.arrays import Trees

GUMBEL, PUCT, REGULARIZED = range(3)
KINDS = {"gumbel": GUMBEL, "puct": PUCT, "regularized": REGULARIZED}
TINY = 1e-30

Record = Any  # a NODE or an EDGE


class Rule(NamedTuple):
    kind: int
    exploration: float
    first_play_reduction: float
    c_visit: float
    c_scale: float
    halving: np.ndarray  # int32 [considered actions + 1, simulations]: see `halving_schedule`
    range_follows_tree: bool
    hidden: bool
    """The root stands for an information state, and below it are sampled states that nobody may act upon."""
    proofs: bool
    best_value: float
    worst_value: float
    """The scaled utility bounds: a proved move that reaches one is a win or a loss."""
    discount: float


def make_rule(
    settings: SearchSettings, range_follows_tree: bool, spec: GameSpec, discount: float = 1.0
) -> Rule:
    widths = range(settings.considered_actions + 1 if settings.kind == "gumbel" else 1)
    return Rule(
        KINDS[settings.kind],
        settings.exploration,
        settings.first_play_reduction,
        settings.c_visit,
        settings.c_scale,
        np.array([halving_schedule(width, settings.simulations) for width in widths], np.int32),
        range_follows_tree,
        spec.hidden,
        settings.proofs and spec.rewards_at_end and not spec.hidden,
        float(np.float32(spec.max_utility / spec.utility_scale)),
        float(np.float32(spec.min_utility / spec.utility_scale)),
        discount,
    )


def halving_schedule(actions: int, simulations: int) -> np.ndarray:
    """For each simulation of sequential halving, the visits that the action it goes to has had so far."""
    if actions <= 1:
        return np.arange(simulations)
    phases = math.ceil(math.log2(actions))
    widths: list[int] = []
    planned = 0
    while planned < simulations:
        rounds = max(1, simulations // (phases * actions))
        widths += [actions] * rounds
        planned += actions * rounds
        actions = max(2, actions // 2)
    return np.repeat(np.arange(len(widths)), widths)[:simulations]


class Summary(NamedTuple):
    """What the rules need to know of a node's tried edges."""

    visits: int
    most_visits: int
    untried_prior: float
    untried_q: float
    low: float
    per_value: float  # (value − low) × per_value is in [0, 1]


@inlined
def summarize(trees: Trees, rule: Rule, tree: int, node: Record) -> Summary:
    visits = most_visits = 0
    prior = total = weighted_q = 0.0
    for index in range(node.tried):
        edge = trees.edges[tree, node.first_edge + index]
        visits += edge.visits
        most_visits = max(most_visits, edge.visits)
        total += edge.total
        prior += max(edge.prior, TINY)
        weighted_q += max(edge.prior, TINY) * edge.total / edge.visits
    if rule.kind == GUMBEL and visits:  # the paper's v_mix weighs actions by prior, not by visits
        total = visits * weighted_q / prior
    low = np.float64(trees.q_range[tree, 0])
    per_value = 1.0 / (trees.q_range[tree, 1] - low)
    untried_q = ((node.value + total) / (1 + visits) - low) * per_value
    return Summary(visits, most_visits, 1.0 - prior, untried_q, low, per_value)


@inlined
def q_of(edge: Record, summary: Summary) -> float:
    return (edge.total / edge.visits - summary.low) * summary.per_value if edge.visits else summary.untried_q


@inlined
def sharpness(rule: Rule, summary: Summary) -> float:
    return (rule.c_visit + summary.most_visits) * rule.c_scale


@inlined
def swap_untried(edges: np.ndarray, tree: int, first: int, second: int) -> None:
    one, other = edges[tree, first], edges[tree, second]
    one.action, other.action = other.action, one.action
    one.prior, other.prior = other.prior, one.prior


@inlined
def rank_next(trees: Trees, tree: int, node: Record, by_root_score: bool) -> int:
    """Put the best untried edge after the tried ones, and return how many edges are now candidates."""
    if node.ranked <= node.tried < node.edges:
        best, best_key = 0, -np.inf
        for index in range(node.first_edge + node.tried, node.first_edge + node.edges):
            edge = trees.edges[tree, index]
            key = trees.root_scores[tree, edge.action] if by_root_score else edge.prior
            if key > best_key or index == node.first_edge + node.tried:
                best, best_key = index, key
        swap_untried(trees.edges, tree, node.first_edge + node.tried, best)
        node.ranked = node.tried + 1
    return min(node.tried + 1, node.edges)


@inlined
def select_puct(trees: Trees, rule: Rule, tree: int, node: Record) -> int:
    candidates = rank_next(trees, tree, node, False)
    summary = summarize(trees, rule, tree, node)
    curiosity = rule.exploration * math.sqrt(1 + summary.visits)
    best, best_score = 0, -np.inf
    for index in range(candidates):
        edge = trees.edges[tree, node.first_edge + index]
        score = q_of(edge, summary) + curiosity * edge.prior / (1 + edge.visits)
        if not edge.visits:
            score -= rule.first_play_reduction
        if score > best_score:
            best, best_score = index, score
    return best


@inlined
def gumbel_weights(trees: Trees, rule: Rule, tree: int, node: Record, summary: Summary, count: int) -> float:
    """Write prior × exp σ(completed Q) for the first `count` edges, and return its sum over all of them."""
    steep, top = sharpness(rule, summary), summary.untried_q if node.tried < node.edges else -np.inf
    for index in range(node.tried):
        top = max(top, q_of(trees.edges[tree, node.first_edge + index], summary))
    total = 0.0
    for index in range(node.tried):
        edge = trees.edges[tree, node.first_edge + index]
        trees.weights[index] = max(edge.prior, TINY) * decay(steep * (top - q_of(edge, summary)))
        total += trees.weights[index]
    if node.tried < node.edges:
        factor, listed = decay(steep * (top - summary.untried_q)), 0.0
        for index in range(node.tried, count):
            trees.weights[index] = max(trees.edges[tree, node.first_edge + index].prior, TINY) * factor
            listed += trees.weights[index]
        total += listed if count == node.edges else max(listed, summary.untried_prior * factor)
    return total


@inlined
def select_gumbel(trees: Trees, rule: Rule, tree: int, node: Record) -> int:
    """Below the root: the action whose share of the visits lags furthest behind the improved policy."""
    candidates = rank_next(trees, tree, node, False)
    if candidates == 1:
        return 0
    summary = summarize(trees, rule, tree, node)
    per_visit = gumbel_weights(trees, rule, tree, node, summary, candidates) / (1 + summary.visits)
    best, best_score = 0, -np.inf
    for index in range(candidates):
        score = trees.weights[index] - trees.edges[tree, node.first_edge + index].visits * per_visit
        if score > best_score:
            best, best_score = index, score
    return best


@inlined
def best_contender(trees: Trees, rule: Rule, tree: int, root: Record, summary: Summary, visits: int) -> int:
    """Of the root's actions with this many visits, the highest in noise + logit + σ(Q)."""
    best, best_score = 0, -np.inf
    for index in range(root.tried):
        edge = trees.edges[tree, root.first_edge + index]
        if edge.visits == visits:
            score = trees.root_scores[tree, edge.action] + sharpness(rule, summary) * q_of(edge, summary)
            if score > best_score:
                best, best_score = index, score
    return best


@inlined
def select_by_halving(trees: Trees, rule: Rule, tree: int, root: Record) -> int:
    visits = rule.halving[min(root.edges, len(rule.halving) - 1), root.n]
    if visits == 0:
        return rank_next(trees, tree, root, True) - 1
    # Contenders have all been tried, so the value of untried actions is not needed.
    most_visits = 0
    for index in range(root.tried):
        most_visits = max(most_visits, trees.edges[tree, root.first_edge + index].visits)
    low = np.float64(trees.q_range[tree, 0])
    summary = Summary(0, most_visits, 0.0, 0.0, low, 1.0 / (trees.q_range[tree, 1] - low))
    return best_contender(trees, rule, tree, root, summary, visits)


@inlined
def prior_weights(trees: Trees, tree: int, node: Record) -> None:
    for index in range(node.edges):
        trees.weights[index] = trees.edges[tree, node.first_edge + index].prior


@kernel
def regularized_weights(trees: Trees, rule: Rule, tree: int, node: Record) -> None:
    """Write π̄(a) = λ·π(a) / (α − q(a)) for every edge, with α found by Newton's method."""
    prior_weights(trees, tree, node)
    if not node.tried:
        return
    edges = trees.edges[tree, node.first_edge : node.first_edge + node.edges]
    summary = summarize(trees, rule, tree, node)
    strength = rule.exploration * math.sqrt(summary.visits) / (summary.visits + node.edges)
    # Starting below the root of a convex, falling function, the steps rise to it and never overshoot.
    alpha = -np.inf
    for index in range(node.edges):
        alpha = max(alpha, q_of(edges[index], summary) + max(strength * edges[index].prior, 1e-12))
    for _ in range(100):
        total = slope = 0.0
        for index in range(node.edges):
            gap = alpha - q_of(edges[index], summary)
            trees.weights[index] = strength * edges[index].prior / gap
            total += trees.weights[index]
            slope += trees.weights[index] / gap
        if total < 1 + 1e-7:
            break
        alpha += (total - 1) / slope


@inlined
def sample_edge(trees: Trees, tree: int, node: Record) -> int:
    """An edge in proportion to `trees.weights`, moved up to join the tried ones if it is new."""
    total = 0.0
    for index in range(node.edges):
        total += trees.weights[index]
    draw, chosen = uniform(trees.random, tree) * total, 0
    while chosen < node.edges - 1 and draw >= trees.weights[chosen]:
        draw -= trees.weights[chosen]
        chosen += 1
    if chosen <= node.tried:
        return chosen
    swap_untried(trees.edges, tree, node.first_edge + node.tried, node.first_edge + chosen)
    return node.tried


@inlined
def select(trees: Trees, rule: Rule, tree: int, index: int) -> int:
    """The edge to take from node `index`, counted from the node's first."""
    node = trees.nodes[tree, index]
    if rule.hidden and index:
        # Choosing by Q here would let players react to cards that they cannot see.
        prior_weights(trees, tree, node)
    elif rule.kind == REGULARIZED:
        regularized_weights(trees, rule, tree, node)
    elif rule.kind == PUCT:
        return select_puct(trees, rule, tree, node)
    elif index:
        return select_gumbel(trees, rule, tree, node)
    else:
        return select_by_halving(trees, rule, tree, node)
    return sample_edge(trees, tree, node)
