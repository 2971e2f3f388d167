"""The whole self-play loop beside its peers, in simulations per CPU second on one core.

    python benchmarks/self_play.py [CASE | CHECKPOINT ...]

Both sides play whole games with an untrained network of one shape, and run all 64 simulations of every move.
Ours also takes new weights, as it does in a run, and builds its training samples. pgx + mctx runs jitted, at the best
of several batch sizes. With the checkpoint of a plain MLP or ResNet, ours plays its game with those trained weights.
"""

import functools
import itertools
import sys
from types import SimpleNamespace

from timing import machine, per_cpu_second, spread, use_one_core

use_one_core()

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pgx
import torch
from open_spiel.python.algorithms import mcts
from pgx.experimental import auto_reset

import cluster
from learner import AlphaZeroSettings
from learner.algorithms import build_algorithm
from learner.bench import WarmPlayer
from selfplay.acting.experience import PlayerSettings, Weights
from selfplay.games import load_game
from selfplay.networks.modules.built_in import HEAD_CHANNELS
from selfplay.networks.modules.network import Network
from selfplay.networks.settings import NetworkSettings

SIMULATIONS, ROUNDS, SECONDS = 64, 5, 2.0
MLP, RESNET = (
    NetworkSettings(kind="mlp", width=128, depth=2),
    NetworkSettings(kind="resnet", width=64, depth=3),
)
PEER_BATCHES = {"mlp": (16, 64, 256, 1024), "resnet": (16, 64, 256)}
PRECISIONS = ("fp32", "auto")
PGX_NAMES = {"go(board_size=9)": "go_9x9"}


def ours(game, network=MLP, backend="auto"):
    settings = AlphaZeroSettings(search={"kind": "gumbel", "simulations": SIMULATIONS})
    return build_algorithm(settings, network, load_game(game, backend))


def untrained(*shape):
    bound = np.prod(shape[:-1]) ** -0.5
    return jnp.float32(np.random.default_rng(0).uniform(-bound, bound, shape)), jnp.zeros(shape[-1])


def dense(layer, hidden):
    return hidden.reshape(len(hidden), -1) @ layer[0] + layer[1]


def convolve(layer, hidden):
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(hidden, layer[0], (1, 1), "SAME", dimension_numbers=layout) + layer[1]


def jax_mlp(planes, shape):
    def trunk(layers, hidden):
        return functools.reduce(lambda hidden, layer: jax.nn.relu(dense(layer, hidden)), layers, hidden)

    sizes = [np.prod(planes), *[shape.width] * shape.depth]
    return trunk, [untrained(*pair) for pair in itertools.pairwise(sizes)]


def jax_resnet(planes, shape):
    def trunk(layers, hidden):
        stem, *blocks, narrow = layers
        hidden = jax.nn.relu(convolve(stem, hidden))
        for first, second in zip(blocks[::2], blocks[1::2], strict=True):
            hidden = jax.nn.relu(hidden + convolve(second, jax.nn.relu(convolve(first, hidden))))
        return jax.nn.relu(convolve(narrow, hidden))

    blocks = [untrained(3, 3, shape.width, shape.width)] * (2 * shape.depth)
    stem, narrow = untrained(3, 3, planes[-1], shape.width), untrained(1, 1, shape.width, HEAD_CHANNELS)
    return trunk, [stem, *blocks, narrow]


def pgx_mctx(game, shape, batch):
    env = pgx.make(PGX_NAMES.get(game, game))
    trunk, layers = {"mlp": jax_mlp, "resnet": jax_resnet}[shape.kind](env.observation_shape, shape)
    outputs = shape.width if shape.kind == "mlp" else HEAD_CHANNELS * np.prod(env.observation_shape[:2])
    weights = layers, untrained(outputs, env.num_actions + 1)

    def evaluate(weights, state):
        outputs = 0.1 * dense(weights[1], trunk(weights[0], state.observation.astype(jnp.float32)))
        return jnp.where(state.legal_action_mask, outputs[:, :-1], -1e9), jnp.tanh(outputs[:, -1])

    def expand(weights, key, action, state):
        child = jax.vmap(env.step)(state, action)
        logits, value = evaluate(weights, child)
        reward, going = child.rewards[jnp.arange(batch), state.current_player], 1.0 - child.terminated
        return mctx.RecurrentFnOutput(
            reward=reward, discount=-going, prior_logits=logits, value=value * going
        ), child

    def root(weights, state):
        logits, value = evaluate(weights, state)
        return mctx.RootFnOutput(prior_logits=logits, value=value, embedding=state)

    return mctx_self_play(env, weights, root, expand, batch)


def mctx_self_play(env, weights, root, expand, batch):
    """A function that makes one move in every game, and returns the simulations that it ran."""

    @jax.jit
    def move(weights, state, key):
        key, search_key, reset_key = jax.random.split(key, 3)
        found = mctx.gumbel_muzero_policy(
            weights, search_key, root(weights, state), expand, SIMULATIONS, ~state.legal_action_mask
        )
        step = jax.vmap(auto_reset(env.step, env.init))
        return step(state, found.action, jax.random.split(reset_key, batch)), key, found.action_weights

    key = jax.random.PRNGKey(0)
    state = jax.vmap(env.init)(jax.random.split(key, batch))

    def work():
        nonlocal state, key
        state, key, _ = jax.block_until_ready(move(weights, state, key))
        return batch * SIMULATIONS

    return work


def best_pgx_mctx(game, algorithm):
    definition = algorithm.architecture.definition
    shape = SimpleNamespace(kind=definition.kind, **definition.args)
    loops = {batch: pgx_mctx(game, shape, batch) for batch in PEER_BATCHES[shape.kind]}
    batch = max(loops, key=lambda batch: per_cpu_second(loops[batch], SECONDS))
    return f"pgx + mctx, batch {batch}", loops[batch]


def python_mcts(_, algorithm):
    """OpenSpiel's bot asks for a prior and a value apart, so the network's last answer is kept."""
    game, network = algorithm.game.openspiel, Network(algorithm.architecture.definition)

    class Evaluator(mcts.Evaluator):
        def __init__(self):
            self.answers = {}

        @torch.inference_mode()
        def ask(self, state):
            if (key := tuple(state.history())) not in self.answers:
                planes = state.observation_tensor()[: game.spec.features]  # as many inputs as ours
                outputs = network(torch.tensor([planes]), torch.tensor([state.legal_actions_mask()]))
                logits, values = outputs["policy"], outputs["value"]
                self.answers[key] = logits.softmax(dim=1)[0].numpy(), values.tanh()[0].numpy()
            return self.answers[key]

        def evaluate(self, state):
            return self.ask(state)[1]

        def prior(self, state):
            prior = self.ask(state)[0]
            return [(action, prior[action]) for action in state.legal_actions()]

    evaluator = Evaluator()
    puct = mcts.SearchNode.puct_value
    bot = mcts.MCTSBot(game.rules, 1.25, SIMULATIONS, evaluator, solve=False, child_selection_fn=puct)
    state = game.rules.new_initial_state()

    def work():
        nonlocal state
        evaluator.answers.clear()
        state.apply_action(bot.step(state))
        if state.is_terminal():
            state = game.rules.new_initial_state()
        return SIMULATIONS

    return "OpenSpiel's Python MCTS", work


CASES = {
    "connect_four": ("connect_four", MLP, "auto", best_pgx_mctx),
    "othello": ("othello", MLP, "auto", best_pgx_mctx),
    "hex": ("hex", MLP, "auto", best_pgx_mctx),
    "go": ("go(board_size=9)", MLP, "auto", best_pgx_mctx),
    "connect_four_resnet": ("connect_four", RESNET, "auto", best_pgx_mctx),
    "connect_four_through_openspiel": ("connect_four", MLP, "openspiel", python_mcts),
}


def trained(reference):
    checkpoint = cluster.open_checkpoint(reference)
    job, weights = checkpoint.run.job(), Weights(checkpoint.step, {"exported": checkpoint.model().weights})
    return (job["game"], NetworkSettings(**job["network"]), "auto", best_pgx_mctx), weights


def compare(case):
    (game, network, backend, make_peer), weights = (CASES[case], None) if case in CASES else trained(case)
    algorithm = ours(game, network, backend)
    peer, peer_work = make_peer(game, algorithm)
    players = {name: WarmPlayer(algorithm, PlayerSettings(precision=name), 0, weights) for name in PRECISIONS}
    rounds = [
        (
            {name: player.rates(SECONDS) for name, player in players.items()},
            per_cpu_second(peer_work, SECONDS),
        )
        for _ in range(ROUNDS)
    ]
    theirs = [rate for _, rate in rounds]
    for name, player in players.items():
        simulations, evaluations = (
            np.array([rates[name][f"{work}_per_cpu_second"] for rates, _ in rounds])
            for work in ("simulations", "evaluations")
        )
        precision = f"auto: {player.player.inner.network.precision}" if name == "auto" else name
        rates = [f"{np.median(rate):,.0f}" for rate in (simulations, evaluations, theirs)]
        cells = [case, precision, *rates, peer, spread(list(simulations / theirs), 2)]
        print("|", " | ".join(cells), "|", flush=True)


def main():
    print(machine("numba", "onnxruntime", "torch", "jax", "pgx", "mctx", "open-spiel"))
    print("| case | precision | simulations | evaluations | peer's simulations | peer | ratio |")
    print("| --- " * 7 + "|")
    for case in sys.argv[1:] or CASES:
        compare(case)


if __name__ == "__main__":
    main()
