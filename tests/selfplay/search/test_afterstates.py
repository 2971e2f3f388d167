"""Looking ahead by afterstates, beside a plain recursion over OpenSpiel's states."""

import random
from pathlib import Path

import numpy as np
import pytest

from selfplay.errors import InputError
from selfplay.games import load_game
from selfplay.networks.runtimes.inference import Inference
from selfplay.search import SearchPolicy, SearchSettings
from selfplay.search.planners import afterstates
from selfplay.search.planners.afterstate_check import check_afterstates
from selfplay.search.policy import network_policy
from tests.selfplay.networks.random_weights import model_of, untrained

HOG = Path(__file__).parents[1].joinpath("hog.py").read_text()
THREE_HOGS = HOG.replace("players = 2", "players = 3").replace("GOAL = 4", "GOAL = 3")


def hog(source=THREE_HOGS, backend="auto"):
    flag = "\n    compiled = True\n" if backend == "native" else ""
    return load_game("hog.py:Hog", backend, source + flag)


def random_model(game):
    network = untrained(game.spec, "value", width=16)
    network.module.head.weight.data *= 30
    return model_of(network)


def decisions(game, count):
    rng, found, state = random.Random(0), [], game.openspiel.rules.new_initial_state()
    while len(found) < count:
        state = state.child(rng.choice(state.legal_actions()))
        if state.is_terminal():
            state = state.get_game().new_initial_state()
        elif not state.is_chance_node():
            found.append(state)
    return found


def recursion(game, model):
    """Gives each player's whole return after a move, looking so many turns ahead."""
    network, scale = Inference(model), game.spec.utility_scale

    def after(state, mover, turns):
        if state.is_terminal():
            return np.array(state.returns())
        if state.current_player() == mover:
            return after(best_child(state), mover, turns)
        if turns == 2:
            return before_next_turn(state)
        viewer = mover if state.is_chance_node() else state.current_player()
        values = network(game.openspiel.features_of([state], [viewer])).values[0]
        return state.returns() + scale * np.roll(values, viewer)

    def best_child(state):
        mover = state.current_player()
        return max(map(state.child, state.legal_actions()), key=lambda child: after(child, mover, 1)[mover])

    def before_next_turn(state):
        if state.is_chance_node():
            return sum(p * before_next_turn(state.child(outcome)) for outcome, p in state.chance_outcomes())
        return after(state, state.current_player(), 1)

    return after


def assert_agrees(game, states, turns):
    model = random_model(game)
    policy = SearchPolicy(game, model, SearchSettings()) if turns == 2 else network_policy(game, model, True)
    found, after = policy.analyze(game.hold(states), np.arange(len(states))), recursion(game, model)
    for row, state in enumerate(states):
        mover = state.current_player()
        values = {a: after(state.child(a), mover, turns) - state.returns() for a in state.legal_actions()}
        own = {action: value[mover] for action, value in values.items()}
        if turns == 1:
            assert found.values_by_action(row) == pytest.approx(own, abs=1e-4)
        assert own[found.action[row]] == pytest.approx(max(own.values()), abs=1e-4)
        assert found.value[row] == pytest.approx(values[found.action[row]], abs=1e-4)
    return found


@pytest.mark.parametrize("turns", [1, 2])
@pytest.mark.parametrize("backend", ["native", "table", "openspiel"])
def test_three_players_with_rewards_second_moves_and_several_dice(backend, turns):
    game = hog(backend=backend)
    found = assert_agrees(game, decisions(game, 8), turns)
    assert (found.prior != found.policy).any() == (turns == 2)


def test_a_double_in_backgammon_is_one_turn():
    game = load_game("backgammon")
    states = decisions(game, 14)
    assert any(s.child(s.legal_actions()[0]).current_player() == s.current_player() for s in states)
    assert_agrees(game, states, 1)


def test_a_second_turn_of_backgammon():
    game = load_game("backgammon")
    assert_agrees(game, [min(decisions(game, 200), key=lambda state: len(state.legal_actions()))], 2)


def test_only_the_best_few_moves_get_a_second_turn():
    game = load_game("backgammon")
    model, states, slots = random_model(game), game.hold(decisions(game, 2)), np.arange(2)
    first = network_policy(game, model, True).analyze(states, slots)
    second = SearchPolicy(game, model, SearchSettings(simulations=3)).analyze(states, slots)
    for row in slots:
        values = first.values_by_action(row)
        assert sorted(map(values.get, second.values_by_action(row))) == sorted(set(values.values()))[-3:]


def test_unlikely_runs_of_chance_are_sampled_without_bias(monkeypatch):
    game = hog(backend="table")
    states, slots = game.hold(decisions(game, 1) * 2000), np.arange(2000)
    policy = SearchPolicy(game, random_model(game), SearchSettings())
    exact = policy.analyze(states, slots[:1]).action_values[0]
    monkeypatch.setattr(afterstates, "LEAST_LIKELY", 0.9)
    sampled = policy.analyze(states, slots).action_values
    assert sampled[:, 3].std() > 0.1
    np.testing.assert_allclose(
        sampled.mean(axis=0), exact, atol=4 * np.nanmax(sampled.std(axis=0)) / 2000**0.5
    )


def test_a_choice_that_the_observation_hides_is_refused():
    check_afterstates(hog(backend="openspiel"))
    with pytest.raises(InputError, match="cannot tell actions 1 and 2"):
        check_afterstates(hog(THREE_HOGS.replace("seen[self.players, self.dice] = 1", "pass"), "openspiel"))


def test_a_turn_with_too_many_ways_is_valued_where_it_has_got_to(monkeypatch):
    monkeypatch.setattr(afterstates, "MOST_WAYS", 3)
    game = hog(backend="openspiel")
    model, start = random_model(game), game.rules.new_initial_state()
    found = network_policy(game, model, True).analyze(game.hold([start]), np.arange(1))
    value = Inference(model)(game.features_of([start.child(0)])).values[0, 0]
    assert found.action_values[0, 0] == pytest.approx(0.25 + 20 * value, abs=1e-4)
