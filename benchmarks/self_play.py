"""The whole self-play loop beside its peers, in simulations per CPU second on one core.

    python benchmarks/self_play.py [CASE ...]

Both sides play whole games with an untrained network of one shape, and run all 64 simulations of every move.
Ours also loads weights before each batch and builds its training samples. pgx + mctx runs jitted, at the best
of several batch sizes.
"""

import itertools
import sys

from timing import per_cpu_second, spread, use_one_core

use_one_core()

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pgx
import torch
from open_spiel.python.algorithms import mcts
from pgx.experimental import auto_reset

from learner.algorithms.alphazero import AlphaZero, AlphaZeroSettings
from learner.bench import bench_player
from selfplay.experience import PlayerSettings
from selfplay.games import load_game
from selfplay.network_settings import NetworkSettings
from selfplay.networks import Network

SIMULATIONS, ROUNDS, SECONDS, WIDTH = 64, 3, 2.0, 128
PEER_BATCHES = (64, 256, 1024)


def ours(game, backend="auto"):
    settings = AlphaZeroSettings(search={"kind": "gumbel", "simulations": SIMULATIONS})
    return AlphaZero(settings, NetworkSettings(kind="mlp", width=WIDTH, depth=2), load_game(game, backend))


def jax_mlp(inputs, outputs):
    sizes, rng = [inputs, WIDTH, WIDTH, outputs], np.random.default_rng(0)
    return [
        (jnp.float32(rng.uniform(-1, 1, (a, b)) / a**0.5 * (0.1 if b == outputs else 1)), jnp.zeros(b))
        for a, b in itertools.pairwise(sizes)
    ]


def pgx_mctx(game, batch):
    env = pgx.make(game)
    weights = jax_mlp(np.prod(env.observation_shape), env.num_actions + 1)

    def evaluate(weights, state):
        hidden = state.observation.reshape(batch, -1).astype(jnp.float32)
        for matrix, bias in weights[:-1]:
            hidden = jax.nn.relu(hidden @ matrix + bias)
        outputs = hidden @ weights[-1][0] + weights[-1][1]
        return jnp.where(state.legal_action_mask, outputs[:, :-1], -1e9), jnp.tanh(outputs[:, -1])

    def expand(weights, key, action, state):
        child = jax.vmap(env.step)(state, action)
        logits, value = evaluate(weights, child)
        reward, going = child.rewards[jnp.arange(batch), state.current_player], 1.0 - child.terminated
        return mctx.RecurrentFnOutput(
            reward=reward, discount=-going, prior_logits=logits, value=value * going
        ), child

    @jax.jit
    def move(weights, state, key):
        key, search_key, reset_key = jax.random.split(key, 3)
        logits, value = evaluate(weights, state)
        root = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=state)
        found = mctx.gumbel_muzero_policy(
            weights, search_key, root, expand, SIMULATIONS, ~state.legal_action_mask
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


def best_pgx_mctx(game):
    loops = {batch: pgx_mctx(game, batch) for batch in PEER_BATCHES}
    batch = max(loops, key=lambda batch: per_cpu_second(loops[batch], SECONDS))
    return f"pgx + mctx, batch {batch}", loops[batch]


def python_mcts(algorithm):
    """OpenSpiel's bot asks for a prior and a value apart, so the network's last answer is kept."""
    game, network = algorithm.game.openspiel, Network(algorithm.architecture)

    class Evaluator(mcts.Evaluator):
        def __init__(self):
            self.answers = {}

        @torch.inference_mode()
        def ask(self, state):
            if (key := tuple(state.history())) not in self.answers:
                planes = state.observation_tensor()[
                    : game.spec.features
                ]  # as many inputs as ours, at no cost
                logits, values = network(torch.tensor([planes]), torch.tensor([state.legal_actions_mask()]))
                self.answers[key] = logits.softmax(dim=1)[0].numpy(), values.tanh()[0].numpy()
            return self.answers[key]

        def evaluate(self, state):
            return self.ask(state)[1]

        def prior(self, state):
            prior = self.ask(state)[0]
            return [(action, prior[action]) for action in state.legal_actions()]

    evaluator = Evaluator()
    bot, state = (
        mcts.MCTSBot(
            game.rules,
            1.25,
            SIMULATIONS,
            evaluator,
            solve=False,
            child_selection_fn=mcts.SearchNode.puct_value,
        ),
        game.rules.new_initial_state(),
    )

    def work():
        nonlocal state
        evaluator.answers.clear()
        state.apply_action(bot.step(state))
        if state.is_terminal():
            state = game.rules.new_initial_state()
        return SIMULATIONS

    return "OpenSpiel's Python MCTS", work


CASES = {
    "connect_four": lambda: (ours("connect_four"), best_pgx_mctx("connect_four")),
    "othello": lambda: (ours("othello"), best_pgx_mctx("othello")),
    "hex": lambda: (ours("hex"), best_pgx_mctx("hex")),
    "connect_four_through_openspiel": lambda: (slow := ours("connect_four", "openspiel"), python_mcts(slow)),
}


def main():
    print("| case | simulations per CPU second | network evaluations | peer | its simulations | ratio |")
    print("| --- | --- | --- | --- | --- | --- |")
    for case in sys.argv[1:] or CASES:
        algorithm, (peer, peer_work) = CASES[case]()
        rounds = [
            (
                bench_player(algorithm, PlayerSettings(precision="fp32"), SECONDS),
                per_cpu_second(peer_work, SECONDS),
            )
            for _ in range(ROUNDS)
        ]
        simulations, evaluations = (
            [rates[f"{name}_per_cpu_second"] for rates, _ in rounds]
            for name in ("simulations", "evaluations")
        )
        theirs = [rate for _, rate in rounds]
        ratios = [one / other for one, other in zip(simulations, theirs, strict=True)]
        cells = [
            case,
            f"{np.median(simulations):,.0f}",
            f"{np.median(evaluations):,.0f}",
            peer,
            f"{np.median(theirs):,.0f}",
            spread(ratios, 2),
        ]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
