"""The table back end: a small OpenSpiel game played by compiled look-ups in its enumerated tree."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numba import njit

from selfplay.cache import Refusal
from selfplay.games.base import TERMINAL, Game, Observation, States, Step
from selfplay.games.enumeration import CHANCE, Table, enumerate_game
from selfplay.masks import pick

if TYPE_CHECKING:
    import pyspiel

    from selfplay.games.openspiel import OpenSpielGame

__all__ = ["CHANCE", "Table", "TableGame", "TableStates", "after_chance", "child", "table_game"]


def table_game(game: OpenSpielGame) -> TableGame | None:
    """The game as a table, unless it is too large or samples its chance events."""
    try:
        return TableGame(game, enumerate_game(game))
    except Refusal:
        return None


class _Beliefs(NamedTuple):
    """The histories of each row, weighted by how likely chance makes them."""

    first: np.ndarray  # int64 [rows + 1]
    node: np.ndarray  # int64 [decisions], by row
    weight: np.ndarray  # float64 [decisions]


class TableGame(Game):
    backend = "table"
    state_bytes = 8

    def __init__(self, game: OpenSpielGame, table: Table) -> None:
        self.spec = game.spec
        self.symmetries = game.symmetries
        self.table = table
        self._openspiel = game

    @property
    def openspiel(self) -> OpenSpielGame:
        return self._openspiel

    def states(self, count: int, seed: int = 0) -> TableStates:
        return TableStates(self, count, seed)

    def hold(self, states: Sequence[pyspiel.State], seed: int = 0) -> TableStates:
        pool = self.states(len(states), seed)
        for slot, state in enumerate(states):
            pool.nodes[slot] = _follow(self.table, np.array(state.history(), np.int64))
        return pool

    @cached_property
    def beliefs(self) -> _Beliefs:
        rows = self.table.information_state
        decisions = np.flatnonzero(rows >= 0)
        nodes = decisions[np.argsort(rows[decisions], kind="stable")]
        first = np.searchsorted(rows[nodes], np.arange(len(self.table.mask) + 1))
        return _Beliefs(first, nodes, chance_reach(self.table)[nodes])


class TableStates(States):
    game: TableGame

    def __init__(self, game: TableGame, count: int, seed: int) -> None:
        self.game = game
        self.nodes = np.zeros(count, np.int64)
        self._rng = np.random.default_rng(seed)

    def reset(self, slots: np.ndarray) -> None:
        self.nodes[slots] = _deal(self.game.table, len(slots), self._rng)

    def step(self, slots: np.ndarray, actions: np.ndarray, into: np.ndarray | None = None) -> Step:
        reached, rewards, player, outcome = _step(self.game.table, self.nodes[slots], actions, self._rng)
        self.nodes[slots if into is None else into] = reached
        return Step(rewards, player, outcome, np.zeros(len(slots), np.bool_))

    def observe(self, slots: np.ndarray) -> Observation:
        table, nodes = self.game.table, self.nodes[slots]
        rows = table.information_state[nodes]
        return Observation(
            table.features.take(rows, axis=0),
            table.mask.take(rows, axis=0),
            table.player[nodes].astype(np.int64),
        )

    def copy(self, slots: np.ndarray, source: Self, source_slots: np.ndarray) -> None:
        self.nodes[slots] = source.nodes[source_slots]

    def resample(self, slots: np.ndarray, into: np.ndarray) -> np.ndarray:
        rows = self.game.table.information_state[self.nodes[slots]]
        drawn = _draw_histories(self.game.beliefs, rows, self._rng.random(len(slots)))
        self.nodes[into] = drawn
        return drawn


@njit(cache=True, inline="always")
def child(table: Table, node: int, action: int) -> int:
    for edge in range(table.first_edge[node], table.first_edge[node + 1]):
        if table.edge_action[edge] == action:
            return np.int64(table.edge_child[edge])  # type: ignore[return-value]
    raise ValueError("The action is not legal in this state.")


@njit(cache=True, inline="always")
def after_chance(table: Table, node: int, rng: np.random.Generator) -> int:
    """The decision or end that chance leads to from this node: the node itself if it is one."""
    while table.player[node] == CHANCE:
        first, last = table.first_edge[node], table.first_edge[node + 1]
        node = table.edge_child[first + pick(table.edge_probability[first:last], rng.random())]
    return node


@njit(cache=True)
def chance_reach(table: Table) -> np.ndarray:
    """float64 [nodes]: the product of the chance probabilities on the way to each node."""
    reach = np.ones(len(table.player))
    for node in range(len(reach)):
        for edge in range(table.first_edge[node], table.first_edge[node + 1]):
            reach[table.edge_child[edge]] = reach[node] * table.edge_probability[edge]
    return reach


@njit(cache=True)
def _follow(table: Table, history: np.ndarray) -> int:
    node = 0
    for action in history:
        node = child(table, node, action)
    return node


@njit(cache=True)
def _deal(table: Table, count: int, rng: np.random.Generator) -> np.ndarray:
    nodes = np.empty(count, np.int64)
    for index in range(count):
        nodes[index] = after_chance(table, 0, rng)
        while table.player[nodes[index]] == TERMINAL:  # a deal that ends the game leaves nothing to play
            nodes[index] = after_chance(table, 0, rng)
    return nodes


@njit(cache=True)
def _step(
    table: Table, nodes: np.ndarray, actions: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    reached, player = np.empty(len(nodes), np.int64), np.empty(len(nodes), np.int64)
    rewards = np.empty((len(nodes), table.returns.shape[1]), np.float32)
    outcome = np.zeros(len(nodes), np.int64)
    for index, node in enumerate(nodes):
        moved = child(table, node, actions[index])
        settled = after_chance(table, moved, rng)
        reached[index], player[index] = settled, table.player[settled]
        if settled != moved:
            outcome[index] = settled
        for seat in range(rewards.shape[1]):
            rewards[index, seat] = table.returns[settled, seat] - table.returns[node, seat]
    return reached, rewards, player, outcome


@njit(cache=True)
def _draw_histories(beliefs: _Beliefs, rows: np.ndarray, draws: np.ndarray) -> np.ndarray:
    drawn = np.empty(len(rows), np.int64)
    for index, row in enumerate(rows):
        weights = beliefs.weight[beliefs.first[row] : beliefs.first[row + 1]]
        drawn[index] = beliefs.node[beliefs.first[row] + pick(weights, draws[index] * weights.sum())]
    return drawn
