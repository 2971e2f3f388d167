"""AlphaZero with `search.afterstates`."""

import numpy as np
import pytest

from learner.algorithms.shared.search_targets import Move, afterstate_columns, value_targets
from selfplay.errors import InputError
from selfplay.networks.runtimes.inference import Inference
from selfplay.search import Searcher, SearchPolicy, SearchSettings
from selfplay.search.planners.afterstates import BeforeChance
from selfplay.search.tree.searcher import SearchResult
from tests.learner.algorithms.test_learning import nash_conv
from tests.learner.helpers import algorithm_for, training
from tests.selfplay import hog as hog_file
from tests.selfplay.networks.random_weights import model_of, untrained
from tests.selfplay.search.test_afterstates import decisions, hog

SEARCH = {"afterstates": True, "simulations": 8}


def opinionated(game):
    network = untrained(game.spec, width=16)
    network.module.head.weight.data *= 30
    return model_of(network)


@pytest.mark.parametrize("backend", ["openspiel", "table", "native"])
def test_a_throw_is_worth_its_afterstate_whatever_the_dice_show(backend):
    game = hog(backend=backend)
    evaluate = Inference(opinionated(game))
    for seed, state in enumerate(decisions(game, 20)):
        mover, legal = state.current_player(), state.legal_actions()
        searcher = Searcher(game, SearchSettings(afterstates=True, simulations=len(legal)), 1, seed)
        searcher.search(game.hold([state]), np.arange(1), evaluate, explore=False)
        q = {edge["action"]: edge["total"] for edge in searcher.trees.edges[0, : len(legal)]}
        for dice in (1, 2, 3):
            features = game.openspiel.features_of([state.child(dice)], [mover])
            assert q[dice] == pytest.approx(evaluate(features).values[0, 0], abs=1e-5)


def test_a_long_search_overcomes_a_wrong_network():
    game = hog(backend="table")
    model = opinionated(game)

    def gap(simulations):
        settings = SearchSettings(kind="puct", afterstates=True, simulations=simulations, q_range="bounds")
        return nash_conv(SearchPolicy(game, model, settings))

    assert gap(3000) < gap(4) / 5


def test_targets_by_hand():
    def move(value, rewards, own_rewards, mover, over=False):
        value, rewards, own_rewards = (np.array([[each, -each]]) for each in (value, rewards, own_rewards))
        before = BeforeChance(np.arange(1), np.array([mover]), np.ones((1, 1)), own_rewards)
        found = SearchResult(None, None, None, value)
        return Move(found, None, rewards, np.array([over]), before_chance=before)

    moves = [move(9, 3, 1, mover=0), move(4, 8, 2, mover=1, over=True), move(100, 0, 0, mover=0)]
    columns = afterstate_columns(moves, 3, value_targets(moves, 0.25), like=np.zeros((3, 1)))
    # Chance pays 2, and then a quarter of the way from 4 to 8; chance pays the second player −6, and the game ends.
    assert columns["afterstate_value"][:2].tolist() == [[7, -7], [-6, 6]]
    assert columns["has_afterstate"].tolist() == [1, 1, 0]


def best_play(state, known):
    """Each player's return still to come, if all maximise their own."""
    if state.is_terminal():
        return np.zeros(2)

    def after(action):
        child = state.child(action)
        return np.subtract(child.returns(), state.returns()) + best_play(child, known)

    if state.is_chance_node():
        return sum(chance * after(outcome) for outcome, chance in state.chance_outcomes())
    mover = state.current_player()
    if (key := (mover, *state.observation_tensor(mover))) not in known:
        known[key] = max(map(after, state.legal_actions()), key=lambda values: values[mover])
    return known[key]


def test_training_with_a_short_search_learns_what_the_best_throws_are_worth():
    settings = {"search": SEARCH, "batch_size": 256, "anneal_steps": 1000, "opening_moves": 3}
    local = training(f"{hog_file.__file__}:Hog", "alphazero", backend="table", **settings)
    game = local.trainer.algorithm.game
    first = game.openspiel.rules.new_initial_state()
    known = {}
    throws = [  # the second player's best, after each result of one die
        max(map(first.child(1).child(die).child, (1, 2, 3)), key=lambda throw: best_play(throw, known)[1])
        for die in (1, 2, 3)
    ]
    exact = np.array([best_play(throw, known)[::-1] for throw in throws]) / game.spec.utility_scale

    def error():
        features = game.openspiel.features_of(throws, [1] * len(throws))
        return np.abs(Inference(local.trainer.model())(features).values - exact).mean()

    assert error() > 0.2
    local.train(1000)
    assert error() < 0.05


@pytest.mark.parametrize(
    ("game", "cause"), [("kuhn_poker", "hides information"), ("tic_tac_toe", "no chance")]
)
def test_other_kinds_of_game_are_refused(game, cause):
    with pytest.raises(InputError, match=cause):
        algorithm_for(game, "alphazero", search=SEARCH)
