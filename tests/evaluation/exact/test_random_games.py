"""Small random games, against a best response that tries every pure strategy."""

import itertools
import math

import numpy as np
import pytest

import evaluation
from evaluation import Explanation, GameTree
from selfplay.games import load_game
from tests.evaluation.policies import random_table

SOURCE = """
import random

def draw(*key):
    return random.Random(repr((SEED, key)))

class Random:
    players = draw("players").randint(1, 3)
    actions = 3
    max_moves = 4
    return_range = (-20, 20)
    hidden_information = HIDDEN

    def __init__(self):
        self.moves = []

    def mover(self, turn):
        seats = list(range(self.players))
        return draw("mover", turn).choice(seats if turn == 1 else seats + ["chance"])

    def to_move(self):
        turn = len(self.moves)
        over = turn == 4 or (turn > 1 and draw("over", self.moves).random() < 0.25)
        return None if over else self.mover(turn)

    def chance_outcomes(self):
        odds = draw("odds", self.moves).uniform(0.1, 0.9)
        return {0: odds, 2: 1 - odds}

    def legal_actions(self):
        choice = draw("legal", self.observe(self.to_move()))
        return choice.sample(range(3), choice.choice([1, 2, 2, 2, 3]))

    def play(self, action):
        self.moves.append(action)
        if not HIDDEN:
            self.moves.sort()  # so that different orders reach one position

    def returns(self):
        return [draw("return", self.moves, player).uniform(-5, 5) for player in range(self.players)]

    def observe(self, player):
        seen = [0] * 4
        for turn, move in enumerate(self.moves):
            visible = not HIDDEN or self.mover(turn) == player or draw("sees", turn, player).random() < 0.5
            seen[turn] = 2 + move if visible else 1
        return seen
"""


def leaves(state, policy, player, odds=1.0, own=()):
    """The others' part in reaching each end times its return, with the player's own moves on the way."""
    if state.is_terminal():
        yield odds * state.returns()[player], own
    elif state.is_chance_node():
        for action, probability in state.chance_outcomes():
            yield from leaves(state.child(action), policy, player, odds * probability, own)
    else:
        name = state.information_state_string()
        for action in state.legal_actions():
            if state.current_player() == player:
                yield from leaves(state.child(action), policy, player, odds, (*own, (name, action)))
            else:
                yield from leaves(state.child(action), policy, player, odds * policy[name][action], own)


def brute_force(rules, policy, player):
    ends = list(leaves(rules.new_initial_state(), policy, player))
    options = {}
    for name, action in sorted({move for _, own in ends for move in own}):
        options.setdefault(name, []).append((name, action))
    strategies = map(set, itertools.product(*options.values()))
    best = max(sum(value for value, own in ends if strategy.issuperset(own)) for strategy in strategies)
    return best, sum(value * math.prod(policy[name][action] for name, action in own) for value, own in ends)


@pytest.mark.parametrize("hidden", [True, False])
@pytest.mark.parametrize("seed", range(25))
def test_best_responses_agree_with_brute_force(seed, hidden):
    game = load_game("random.py:Random", source=f"SEED, HIDDEN = {seed}, {hidden}\n{SOURCE}")
    tree = GameTree.from_game(game)
    table = random_table(tree, seed)
    policy = {tree.name(row): table[row] for row in range(len(tree))}
    response = evaluation.best_response(tree, table)
    returns = evaluation.expected_returns(tree, table)

    for player in range(game.spec.players):
        best, expected = brute_force(game.openspiel.rules, policy, player)
        assert (response.values[player], returns[player]) == pytest.approx((best, expected), abs=1e-9)
        deviation = np.where((tree.player == player)[:, None], response.policy, table)
        assert evaluation.expected_returns(tree, deviation)[player] == pytest.approx(best, abs=1e-9)
        assert 0 <= evaluation.gains(tree, deviation)[player] < 1e-9
    gains = evaluation.gains(tree, table)
    assert (gains >= 0).all()
    costs = np.bincount(tree.player, Explanation(tree, table).costs, game.spec.players)
    assert costs == pytest.approx(gains, abs=1e-9)
