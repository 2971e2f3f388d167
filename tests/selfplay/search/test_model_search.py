"""Search in a model, against search over the rules and against mctx."""

import functools

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pytest

from selfplay.acting.openings import start_games
from selfplay.games import TERMINAL, GameSpec, Observation, load_game
from selfplay.networks.runtimes.inference import Prediction
from selfplay.search import Searcher, SearchSettings
from selfplay.search.planners.model import LearnedModel, ModelSearcher
from selfplay.search.tree.simulation import perturb_roots
from tests.selfplay.planted import RULES, root_visits


def exact_model(game, states, roots, evaluate):
    """A latent state is the number of a slot in a pool of real states."""
    spec, used = game.spec, [len(roots)]

    def predicted(slots, going):
        policy, value = np.zeros((len(slots), spec.actions), "f"), np.zeros((len(slots), spec.players), "f")
        seen = states.observe(slots[going])
        logits, value[going] = evaluate(seen.features)
        policy[going] = np.where(seen.mask, logits, -np.inf)
        return {"latent": np.float32(slots[:, None]), "policy": policy, "value": value}

    def step(inputs):
        actions, mover = (
            inputs[:, 1 : -spec.players].argmax(axis=1),
            inputs[:, -spec.players :].argmax(axis=1),
        )
        into, used[0] = used[0] + np.arange(len(inputs)), used[0] + len(inputs)
        moved = states.step(np.int64(inputs[:, 0]), actions, into)
        seats = (mover[:, None] + np.arange(spec.players)) % spec.players
        return predicted(into, moved.player != TERMINAL) | {
            "reward": np.take_along_axis(moved.rewards, seats, axis=1) / np.float32(spec.utility_scale),
            "next_player": np.eye(spec.players + 1, dtype="f")[moved.player],
        }

    return LearnedModel(lambda features: predicted(roots, roots >= 0), step, latent_size=1)


@pytest.mark.parametrize("name", ["tic_tac_toe", "connect_four", "dots_and_boxes"])
@pytest.mark.parametrize("kind", RULES)
def test_an_exact_model_gives_the_search_of_the_rules(kind, name):
    game, roots, rng = (
        load_game(name, "openspiel" if "dots" in name else "auto"),
        np.arange(8),
        np.random.default_rng(0),
    )
    spec, settings = game.spec, SearchSettings(kind=kind, simulations=40, proofs=False)
    weights = rng.normal(0, 0.3, (spec.features, spec.actions + 1))

    def evaluate(features):
        outputs = np.float32(features @ weights)
        return Prediction(outputs[:, :-1].copy(), np.tanh(outputs[:, -1:]) * np.float32([1, -1]))

    states = game.states(len(roots) * 41)
    start_games(states, roots, 7, rng)
    by_rules = Searcher(game, settings, len(roots), seed=3)
    by_model = ModelSearcher(spec, exact_model(game, states, roots, evaluate), settings, len(roots), seed=3)
    expected = by_rules.search(states, roots, evaluate, explore=True)
    found = by_model.search(states.observe(roots), explore=True)
    np.testing.assert_array_equal(root_visits(by_model.searcher), root_visits(by_rules))
    np.testing.assert_array_equal(found.action, expected.action)
    np.testing.assert_allclose(found.policy, expected.policy, atol=1e-6)
    np.testing.assert_allclose(found.value, expected.value, atol=1e-6)


def test_visits_in_a_discounted_model_agree_with_mctx():
    size, actions, batch, simulations, discount, rng = 6, 5, 16, 50, 0.9, np.random.default_rng(0)
    moving, reading = (
        np.float32(rng.normal(size=(size + actions, size))),
        np.float32(rng.normal(size=(size, 7))),
    )
    first, legal = np.float32(rng.normal(size=(batch, size))), rng.random((batch, actions)) < 0.8
    legal[:, 0] = True

    def read(xp, latent):
        outputs = latent @ reading
        return outputs[:, :actions], 0.5 * xp.tanh(outputs[:, -2]), 0.05 * xp.tanh(outputs[:, -1])

    def theirs_step(_, key, action, latent):
        reached = jnp.tanh(jnp.concatenate([latent, jax.nn.one_hot(action, actions)], axis=1) @ moving)
        logits, value, reward = read(jnp, reached)
        return mctx.RecurrentFnOutput(
            reward=reward, discount=jnp.full(batch, discount), prior_logits=logits, value=value
        ), reached

    def outputs_at(latent):
        logits, value, reward = read(np, latent)
        numbers = {"value": value[:, None], "reward": reward[:, None], "next_player": [[1, 0]] * len(latent)}
        return {
            name: np.float32(each).copy()
            for name, each in ({"latent": latent, "policy": logits} | numbers).items()
        }

    logits, value, _ = read(jnp, first)
    root = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=jnp.asarray(first))
    sigma = functools.partial(mctx.qtransform_completed_by_mix_value, value_scale=0.15, rescale_values=False)
    theirs = mctx.gumbel_muzero_policy(
        None, jax.random.PRNGKey(0), root, theirs_step, simulations, ~legal, qtransform=sigma
    )

    model = LearnedModel(outputs_at, lambda rows: outputs_at(np.tanh(rows[:, :-1] @ moving)), size, discount)
    spec = GameSpec("fixed", 1, actions, (size,), -1, 1, 100, chance=False, hidden=False)
    ours = ModelSearcher(spec, model, SearchSettings(simulations=simulations), batch)
    searcher, roots = ours.searcher, ours.roots
    slots = roots.start_from(Observation(first, legal, np.zeros(batch, np.int64)))
    seen, noise = (
        searcher.start(roots, slots, roots.read_prediction),
        theirs.search_tree.extra_data.root_gumbel,
    )
    perturb_roots(searcher.trees, np.float64(noise), np.zeros(noise.shape), 0.0)
    found = searcher.finish(seen, roots.read_prediction)
    np.testing.assert_array_equal(root_visits(searcher), theirs.search_tree.summary().visit_counts)
    np.testing.assert_allclose(found.policy, theirs.action_weights, atol=1e-4)
    np.testing.assert_array_equal(found.action, theirs.action)
