import dataclasses

import numpy as np
import pytest

from selfplay.games import TERMINAL, load_game
from selfplay.networks.runtimes.inference import Prediction
from selfplay.search import Searcher, SearchSettings
from tests.selfplay.planted import RULES, Planted, evaluator, search, to


def minimax(state):
    """The first player's return under best play."""
    if state.is_terminal():
        return state.returns()[0]
    return (min if state.current_player() else max)(minimax(state.child(a)) for a in state.legal_actions())


def late_positions(rules, moves, count):
    rng, found = np.random.default_rng(0), []
    while len(found) < count:
        state = rules.new_initial_state()
        while len(state.history()) < moves and not state.is_terminal():
            state.apply_action(rng.choice(state.legal_actions()))
        found += [state] * (not state.is_terminal())
    return found


@pytest.mark.parametrize("kind", RULES)
@pytest.mark.parametrize("look_ahead", [False, True])
@pytest.mark.parametrize(
    ("name", "backend", "moves"),
    [("tic_tac_toe", "table", 4), ("tic_tac_toe", "openspiel", 4), ("othello", "native", 56)],
)
def test_what_the_tree_proves_is_what_minimax_finds(kind, look_ahead, name, backend, moves):
    game = load_game(name, backend)
    states = late_positions(game.openspiel.rules, moves, 20)
    searcher = Searcher(game, SearchSettings(kind=kind, simulations=400, look_ahead=look_ahead), len(states))
    found = searcher.search(game.hold(states), np.arange(len(states)), evaluator(game), explore=False)
    trees, deep_proofs = searcher.trees, 0
    for tree, root in enumerate(states):
        reached = [root]
        for index in range(1, trees.used_nodes[tree]):
            node = trees.nodes[tree, index]
            reached.append(state := reached[node["parent"]].child(trees.edges[tree, node["edge"]]["action"]))
            if node["player"] == TERMINAL:
                assert trees.reward[tree, index, 0] == minimax(state)
                deep_proofs += not state.is_terminal()
        assert minimax(root.child(found.action[tree])) == minimax(root)
    assert deep_proofs > len(states)


def ambush(results):
    """Action 0 looks the better, but the second player's least likely reply to it has these results."""
    quiet = {action: to(3, 0, 0) for action in range(19)}
    moves = {
        0: (0, {0: to(1, 0, 0), 1: to(2, 0, 0)}),
        1: (1, {**quiet, 19: results}),
        2: (1, {0: to(9, 0, 0)}),
        3: (0, {0: to(9, 1, -1)}),
    }
    game = Planted(moves, players=2, actions=20, low=-1)
    game.spec = dataclasses.replace(game.spec, rewards_at_end=True)

    def evaluate(features):
        prediction = evaluator(game)(features)
        prediction.scores[:, 19] = -50
        return prediction

    return game, evaluate


@pytest.mark.parametrize("kind", RULES)
def test_looking_ahead_sees_a_loss_that_the_prior_hides(kind):
    game, evaluate = ambush(to(9, -1, 1))
    chosen = [search(game, evaluate, kind, 30, look_ahead=on)[1].action[0] for on in (False, True)]
    assert chosen == [0, 1]


@pytest.mark.parametrize("results", [to(9, 0, 0), [(0.99, 9, (-1, 1)), (0.01, 9, (1, -1))]])
def test_looking_ahead_proves_nothing_from_a_draw_or_a_win_by_chance(results):
    searcher, _ = search(*ambush(results), "gumbel", 2, look_ahead=True)
    assert list(searcher.trees.nodes["player"][0]) == [0, 1, 1]


@pytest.mark.parametrize("kind", RULES)
def test_the_value_is_the_network_s_when_every_tried_move_is_a_proved_loss(kind):
    moves = {0: (1, {0: to(9, 1, -1), 1: to(1, 0, 0)}), 1: (0, {0: to(9, 0, 0)})}
    game = Planted(moves, players=2, low=-1)
    game.spec = dataclasses.replace(game.spec, rewards_at_end=True)

    def evaluate(features):
        return Prediction(np.float32([[30, 0]] * len(features)), np.float32([[0.25, -0.25]] * len(features)))

    found = search(game, evaluate, kind, 1)[1]
    assert (found.policy[0].tolist(), found.action[0]) == ([0, 1], 1)
    assert found.value[0].tolist() == [-0.25, 0.25]
    moves[0][1][1] = to(9, 1, -1)
    assert search(game, evaluator(game), kind, 30)[1].value[0] == pytest.approx([1, -1]), "all moves lose"
