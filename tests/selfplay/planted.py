"""Tiny games with known answers, and evaluators for searching them."""

import numpy as np

from selfplay.games import TERMINAL, Game, GameSpec, Observation, States, Step
from selfplay.networks.runtimes.inference import Prediction
from selfplay.search import Searcher, SearchSettings

RULES = ["puct", "gumbel", "regularized"]


class Planted(Game):
    """`moves` maps a state's number to (player, {action: results}); other numbers are ends.

    A result is (probability, next state, rewards). A state's one feature is its number.
    """

    backend = "planted"
    state_bytes = 8

    def __init__(self, moves, players=1, actions=2, low=0):
        self.moves = moves
        self.spec = GameSpec("planted", players, actions, (1,), low, 1, 100, chance=True, hidden=False)

    def states(self, count, seed=0):
        return PlantedStates(self, count, seed)


class PlantedStates(States):
    def __init__(self, game, count, seed):
        self.game, self.numbers, self.rng = game, np.zeros(count, int), np.random.default_rng(seed)

    def reset(self, slots):
        self.numbers[slots] = 0

    def copy(self, slots, source, source_slots):
        self.numbers[slots] = source.numbers[source_slots]

    def step(self, slots, actions, into=None):
        moves, rewards, players, outcomes = self.game.moves, [], [], []
        for slot, action, target in zip(slots, actions, slots if into is None else into, strict=True):
            results = moves[self.numbers[slot]][1][action]  # a KeyError if the action is illegal
            drawn = self.rng.choice(len(results), p=[result[0] for result in results])
            _, self.numbers[target], reward = results[drawn]
            rewards.append(reward)
            players.append(moves.get(self.numbers[target], [TERMINAL])[0])
            outcomes.append(drawn + 1 if len(results) > 1 else 0)
        return Step(np.float32(rewards), np.int64(players), np.int64(outcomes), np.zeros(len(slots), bool))

    def observe(self, slots):
        spec, nodes = self.game.spec, [self.game.moves[number] for number in self.numbers[slots]]
        mask = np.array(
            [[action in edges for action in range(spec.actions)] for _, edges in nodes], bool
        ).reshape(-1, spec.actions)
        return Observation(
            np.float32(self.numbers[slots, None]), mask, np.int64([mover for mover, _ in nodes])
        )


def to(state, *rewards):
    return [(1.0, state, rewards)]


def three_choices(actions=(0, 1), width=2):
    """States are numbered like a heap. Only the second action, three times over, earns 1."""
    moves = {
        state: (
            0,
            {
                action: to(2 * state + 1 + index, float(state == 6 and index == 1))
                for index, action in enumerate(actions)
            },
        )
        for state in range(7)
    }
    return Planted(moves, actions=width)


def evaluator(game, value_of=lambda number: 0.0):
    """A flat prior, and for every player `value_of` the first feature."""

    def evaluate(features):
        values = np.float32([[value_of(int(row[0]))] * game.spec.players for row in features])
        return Prediction(np.zeros((len(features), game.spec.actions), np.float32), values)

    return evaluate


def search(game, evaluate, kind, simulations, starts=(0,), **settings):
    """The searcher and its result, without noise."""
    slots = np.arange(len(starts))
    states = game.states(len(starts))
    states.numbers[:] = starts
    searcher = Searcher(game, SearchSettings(kind=kind, simulations=simulations, **settings), len(starts))
    return searcher, searcher.search(states, slots, evaluate, explore=False)


def mean_value(searcher, tree=0):
    return searcher.trees.w[tree, 0] / searcher.trees.nodes["n"][tree, 0]


def root_visits(searcher):
    visits = np.zeros((searcher.batch, searcher.spec.actions), int)
    for tree, count in enumerate(searcher.trees.nodes["edges"][:, 0]):
        edges = searcher.trees.edges[tree, :count]
        visits[tree, edges["action"]] = edges["visits"]
    return visits
