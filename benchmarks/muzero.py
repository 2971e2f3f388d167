"""MuZero's whole self-play loop beside jitted mctx with pgx, in simulations per CPU second on one core.

    python benchmarks/muzero.py

Both play Connect Four with untrained networks of the same shapes, and run 64 simulations a move. Ours also takes new
weights and builds its training samples. mctx runs at the best of several batch sizes.
"""

import itertools

from timing import machine, per_cpu_second, spread, use_one_core

use_one_core()

import jax
import jax.numpy as jnp
import mctx
import pgx
from self_play import MLP, PEER_BATCHES, ROUNDS, SECONDS, SIMULATIONS, dense, mctx_self_play, untrained

from learner.algorithms.muzero import MuZero, MuZeroSettings
from learner.bench import WarmPlayer
from selfplay.acting.experience import PlayerSettings
from selfplay.games import load_game

LATENT, WIDTH, ACTIONS, PLAYERS, ATOMS = 64, 128, 7, 2, 3


def mlp(*sizes):
    return [untrained(*pair) for pair in itertools.pairwise(sizes)]


def forward(layers, hidden):
    for layer in layers[:-1]:
        hidden = jax.nn.relu(dense(layer, hidden))
    return 0.1 * dense(layers[-1], hidden)


def number(logits):
    return jax.nn.softmax(logits[:, :ATOMS]) @ jnp.linspace(-1, 1, ATOMS)


def jitted_mctx(batch):
    env, numbers = pgx.make("connect_four"), PLAYERS * ATOMS
    weights = {
        "representation": mlp(84, WIDTH, WIDTH, LATENT),
        "linear": untrained(LATENT, LATENT),
        "change": mlp(LATENT + ACTIONS, WIDTH, LATENT),
        "outcome": mlp(LATENT, 2 * WIDTH, numbers + PLAYERS + 1),
        "prediction": mlp(LATENT, 2 * WIDTH, WIDTH, ACTIONS + numbers),
    }

    def predict(weights, latent):
        outputs = forward(weights["prediction"], latent)
        return {"prior_logits": outputs[:, :ACTIONS], "value": number(outputs[:, ACTIONS:])}

    def expand(weights, key, action, latent):
        inputs = jnp.concatenate([latent, jax.nn.one_hot(action, ACTIONS)], axis=1)
        latent += dense(weights["linear"], latent) + forward(weights["change"], inputs)
        step = {"reward": number(forward(weights["outcome"], latent)), "discount": jnp.full(batch, -1.0)}
        latent = jax.nn.standardize(latent)
        return mctx.RecurrentFnOutput(**step, **predict(weights, latent)), latent

    def root(weights, state):
        latent = jax.nn.standardize(forward(weights["representation"], state.observation.astype(jnp.float32)))
        return mctx.RootFnOutput(embedding=latent, **predict(weights, latent))

    return mctx_self_play(env, weights, root, expand, batch)


def main():
    print(machine("numba", "onnxruntime", "jax", "pgx", "mctx"))
    settings = MuZeroSettings(search={"simulations": SIMULATIONS}, latent_size=LATENT, model_width=WIDTH)
    ours = WarmPlayer(MuZero(settings, MLP, load_game("connect_four")), PlayerSettings(precision="fp32"))
    loops = {batch: jitted_mctx(batch) for batch in PEER_BATCHES["mlp"]}
    batch = max(loops, key=lambda batch: per_cpu_second(loops[batch], SECONDS))
    rounds = [(ours.rates(SECONDS), per_cpu_second(loops[batch], SECONDS)) for _ in range(ROUNDS)]
    # An untrained model may take a game for over, and such a simulation costs nothing. So count the network's calls.
    rates = [(own["evaluations_per_cpu_second"], peer) for own, peer in rounds]
    print("Ours, simulations that called the network:", spread([own for own, _ in rates]))
    print(f"mctx, at batch {batch}:", spread([peer for _, peer in rates]))
    print("Ratio:", spread([own / peer for own, peer in rates], 2))


if __name__ == "__main__":
    main()
