import numpy as np
import pytest

from selfplay.games import TERMINAL, load_game
from selfplay.search import Searcher, SearchSettings
from tests.selfplay.planted import RULES, evaluator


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
@pytest.mark.parametrize(("name", "moves"), [("tic_tac_toe", 4), ("othello", 56)])
def test_what_the_tree_proves_is_what_minimax_finds(kind, name, moves):
    game = load_game(name)
    states = late_positions(game.openspiel.rules, moves, 20)
    searcher = Searcher(game, SearchSettings(kind=kind, simulations=400), len(states))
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
