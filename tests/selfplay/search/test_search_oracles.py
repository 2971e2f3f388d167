"""The compiled search against a plain Python one, and against mctx."""

import functools
import math
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pytest

from selfplay.games import load_game
from selfplay.games.history import decision_after
from selfplay.kernels import uniform
from selfplay.networks.runtimes.inference import Prediction
from selfplay.search import Searcher, SearchSettings
from selfplay.search.tree.simulation import perturb_roots
from tests.selfplay.planted import Planted, root_visits, to


@dataclass
class Node:
    state: object
    prior: dict
    value: np.ndarray  # by seat
    children: dict = field(default_factory=dict)
    n: int = 0
    w: float = 0.0  # for the player who moved here


class PlainSearch:
    """Two players, rewards at the end, and Q scaled from [-1, 1]."""

    def __init__(self, game, evaluate, settings, state, noise):
        self.game, self.evaluate, self.settings, self.noise = game, evaluate, settings, noise
        self.root = self.expand(state)

    def expand(self, state):
        if state.is_terminal():
            return Node(state, {}, np.array(state.returns()))
        logits, values = (part[0] for part in self.evaluate(self.game.openspiel.features_of([state])))
        prior = normalized({action: math.exp(logits[action]) for action in state.legal_actions()})
        return Node(state, prior, np.roll(values, state.current_player()))

    def completed_q(self, node):
        tried, visits = node.children, sum(child.n for child in node.children.values())
        weights = normalized(
            {a: node.prior[a] if self.settings.kind == "gumbel" else tried[a].n for a in tried}
        )
        mean = sum(weights[a] * tried[a].w / tried[a].n for a in tried)
        mixed = (node.value[node.state.current_player()] + visits * mean) / (1 + visits)
        return {a: ((tried[a].w / tried[a].n if a in tried else mixed) + 1) / 2 for a in node.prior}

    def visits(self, node):
        return {a: node.children[a].n if a in node.children else 0 for a in node.prior}

    def sigma(self, node):
        scale = (self.settings.c_visit + max(self.visits(node).values())) * self.settings.c_scale
        return {a: scale * q for a, q in self.completed_q(node).items()}

    def policy(self, node):
        visits, q = self.visits(node), self.completed_q(node)
        total = sum(visits.values())
        if self.settings.kind == "puct":
            return normalized(visits)
        if self.settings.kind == "gumbel":
            return normalized({a: node.prior[a] * math.exp(sigma) for a, sigma in self.sigma(node).items()})
        strength = self.settings.exploration * math.sqrt(total) / (total + len(q))
        low, high = max(q.values()), max(q.values()) + strength
        for _ in range(60):
            alpha = (low + high) / 2
            policy = {a: strength * node.prior[a] / (alpha - q[a]) for a in q}
            low, high = (alpha, high) if sum(policy.values()) > 1 else (low, alpha)
        return policy

    def choose(self, node):
        visits, settings = self.visits(node), self.settings
        total = sum(visits.values())
        if settings.kind == "gumbel":
            policy = self.policy(node)
            return max(policy, key=lambda a: policy[a] - visits[a] / (1 + total))
        q, bonus = self.completed_q(node), settings.exploration * math.sqrt(1 + total)
        return max(
            q,
            key=lambda a: (
                q[a]
                - settings.first_play_reduction * (not visits[a])
                + bonus * node.prior[a] / (1 + visits[a])
            ),
        )

    def simulate(self, node, action=None):
        if not node.prior:
            return node.value
        action = self.choose(node) if action is None else action
        if action in node.children:
            value = self.simulate(node.children[action])
        else:
            node.children[action] = self.expand(node.state.child(action))
            value = node.children[action].value
        node.children[action].n += 1
        node.children[action].w += value[node.state.current_player()]
        return value

    def halve(self, considered, simulations):
        def best(actions, count):
            sigma = self.sigma(self.root)
            return sorted(actions, key=lambda a: -self.noise[a] - math.log(self.root.prior[a]) - sigma[a])[
                :count
            ]

        contenders, phases = best(self.root.prior, considered), int(math.log2(considered))
        for _ in range(phases):
            for action in contenders * (simulations // phases // len(contenders)):
                self.simulate(self.root, action)
            contenders = best(contenders, len(contenders) // 2)
        return contenders[0]


def normalized(weights):
    return {key: weight / sum(weights.values()) for key, weight in weights.items()}


def linear_evaluator(spec, seed):
    weights = np.random.default_rng(seed).normal(scale=0.3, size=(spec.features, spec.actions + spec.players))

    def evaluate(features):
        outputs = (features @ weights).astype(np.float32)
        return Prediction(outputs[:, : spec.actions], np.tanh(outputs[:, spec.actions :]))

    return evaluate


def run(game, states, evaluate, settings, gumbel):
    searcher = Searcher(game, settings, len(gumbel))
    seen = searcher.start(states, np.arange(len(gumbel)), evaluate)
    perturb_roots(searcher.trees, gumbel, np.zeros_like(gumbel), 0.0)
    return searcher, searcher.finish(seen, evaluate)


POSITIONS = [("tic_tac_toe", [4, 0, 8]), ("connect_four", [3, 3, 2, 2]), ("hex(board_size=4)", [5, 6])]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("name", "history"), POSITIONS)
@pytest.mark.parametrize("kind", ["puct", "gumbel", "regularized"])
def test_the_kernels_match_plain_python(kind, name, history, seed):
    game = load_game(name)
    state, evaluate = decision_after(game.openspiel.rules, history), linear_evaluator(game.spec, seed)
    settings = SearchSettings(kind=kind, simulations=64, considered_actions=4, proofs=False)
    noise = np.random.default_rng(seed).gumbel(size=(1, game.spec.actions))
    searcher, found = run(game, game.hold([state]), evaluate, settings, noise)

    plain = PlainSearch(game, evaluate, settings, state, noise[0])
    if kind == "gumbel":
        assert found.action[0] == plain.halve(4, 64)
    elif kind == "puct":
        for _ in range(64):
            plain.simulate(plain.root)
    else:  # its descents are random, so only their outcome is taken over
        for edge in searcher.trees.edges[0, : searcher.trees.nodes[0, 0]["tried"]]:
            plain.root.children[edge["action"]] = Node(
                None, {}, None, n=int(edge["visits"]), w=float(edge["total"])
            )
    legal = state.legal_actions()
    assert root_visits(searcher)[0, legal].tolist() == list(plain.visits(plain.root).values())
    assert found.policy[0, legal] == pytest.approx(list(plain.policy(plain.root).values()), abs=1e-4)


def test_the_kernels_random_numbers_are_splitmix64():
    streams = np.array([1234567], np.uint64)
    assert uniform(streams, 0) == (6457827717110365317 >> 11) / 2**53


@pytest.mark.parametrize("kind", ["puct", "gumbel"])
def test_visits_agree_with_mctx(kind):
    """A random two-player game on 40 states, with rewards along the way, illegal actions and an end."""
    count, actions, batch, simulations, rng = 40, 6, 16, 50, np.random.default_rng(0)
    successor = rng.integers(count + 4, size=(count + 1, actions)).clip(max=count)
    reward = rng.uniform(-0.2, 0.2, (count + 1, actions)).astype(np.float32)  # the first player's
    mover, legal = rng.integers(2, size=count + 1), rng.random((count + 1, actions)) < 0.8
    logits, value = (
        rng.normal(size=(count + 1, actions)).astype(np.float32),
        rng.uniform(-1, 1, count + 1).astype(np.float32),
    )
    legal[:, 0], value[count], reward[count], successor[count] = True, 0, 0, count
    moves = {
        state: (
            mover[state],
            {
                a: to(successor[state, a], reward[state, a], -reward[state, a])
                for a in np.flatnonzero(legal[state])
            },
        )
        for state in range(count)
    }
    sign, masked = jnp.asarray(1.0 - 2 * mover), jnp.where(legal, logits, -1e9)

    def step(_, key, action, state):
        reached = jnp.asarray(successor)[state, action]
        gained, flip = jnp.asarray(reward)[state, action] * sign[state], sign[state] * sign[reached]
        return mctx.RecurrentFnOutput(
            reward=gained, discount=flip, prior_logits=masked[reached], value=jnp.asarray(value)[reached]
        ), reached

    def q_with_first_play(tree, index):
        visits, q = tree.children_visits[index], tree.qvalues(index)
        untried = (tree.raw_values[index] + jnp.sum(visits * q)) / (1 + visits.sum())
        scaled = jnp.where(visits > 0, (q + 1) / 2, (untried + 1) / 2 - 0.1)
        return jnp.where(tree.children_prior_logits[index] < -50, -1e9, scaled)

    root = mctx.RootFnOutput(
        prior_logits=masked[:batch], value=jnp.asarray(value[:batch]), embedding=jnp.arange(batch)
    )
    arguments = (None, jax.random.PRNGKey(0), root, step, simulations, ~legal[:batch])
    if kind == "gumbel":
        sigma = functools.partial(
            mctx.qtransform_completed_by_mix_value, value_scale=0.15, rescale_values=False
        )
        theirs = mctx.gumbel_muzero_policy(*arguments, qtransform=sigma)
        noise = np.float64(theirs.search_tree.extra_data.root_gumbel)
    else:
        theirs = mctx.muzero_policy(
            *arguments, qtransform=q_with_first_play, dirichlet_fraction=0.0, pb_c_base=1e12
        )
        noise = np.zeros((batch, actions))

    def evaluate(features):
        state = features[:, 0].astype(int)
        return Prediction(logits[state], np.stack([value[state], -value[state]], axis=1))

    game = Planted(moves, players=2, actions=actions, low=-1)
    states = game.states(batch)
    states.numbers[:] = np.arange(batch)
    searcher, found = run(game, states, evaluate, SearchSettings(kind=kind, simulations=simulations), noise)
    np.testing.assert_array_equal(root_visits(searcher), theirs.search_tree.summary().visit_counts)
    np.testing.assert_allclose(found.policy, theirs.action_weights, atol=1e-4)
    if kind == "gumbel":
        np.testing.assert_array_equal(found.action, theirs.action)
