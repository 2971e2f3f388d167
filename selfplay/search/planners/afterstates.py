"""Choosing a move by the value of its afterstate: where the turn ends, before the dice.

Values are [n, players] in seat order, over the utility scale.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from selfplay.errors import InputError
from selfplay.games.base import CHANCE, TERMINAL, Game, States
from selfplay.games.nodes import Nodes, nodes_of
from selfplay.kernels import kernel
from selfplay.networks.runtimes.inference import Evaluate

# A player who moves again is followed while there were at most this many ways to get there.
MOST_WAYS = 256
# A less likely run of chance events goes on with one outcome, drawn at random, and not with all.
LEAST_LIKELY = 1 / 64
_BATCH_BYTES = 64 * 2**20
_LARGEST_BATCH = 512
# So many rows of features stay in the processor's cache until the network reads them.
_ROWS_AT_ONCE = 512


def afterstate_obstacle(game: Game) -> str | None:
    name = game.spec.name
    if game.spec.hidden:
        return f"{name} hides information, so the result of a move cannot be looked at"
    if obstacle := game.search_obstacle():
        return obstacle.rstrip(".")
    if game.backend == "openspiel" and game.openspiel.sampled_chance:
        return f"{name} draws its chance events within a move, so there is no state before them"
    return None


class Options(NamedTuple):
    """Moves of some decisions, those of one decision together. Every column has a row for each move."""

    parent: np.ndarray
    mover: np.ndarray
    action: np.ndarray
    result: Nodes
    rewards: np.ndarray
    ways: np.ndarray  # the product of the numbers of choices in this turn so far
    values: np.ndarray  # with the move's own rewards

    def own_values(self) -> np.ndarray:
        return self.values[np.arange(len(self.mover)), self.mover]

    def best(self) -> np.ndarray:
        """A move for each decision."""
        return best_of_each(self.parent, self.own_values())

    def take(self, moves: np.ndarray) -> "Options":
        return Options(*(each.take(moves) if isinstance(each, Nodes) else each[moves] for each in self))  # type: ignore[arg-type]

    def goes_on(self) -> np.ndarray:
        """bool: the result is within the turn, so its value is that of the best way on."""
        return (self.result.player == self.mover) & (self.ways <= MOST_WAYS)

    def viewer(self) -> np.ndarray:
        """Whose view of the result the network is given: the next mover's, or before chance the last one's."""
        return np.where(self.result.player >= 0, self.result.player, self.mover)


class Afterstates:
    def __init__(self, game: Game, evaluate: Evaluate, seed: int = 0) -> None:
        if obstacle := afterstate_obstacle(game):
            raise InputError(f"{obstacle}.")
        self._players, self._scale = game.spec.players, game.spec.utility_scale
        self._evaluate, self._rng = evaluate, np.random.default_rng(seed)
        self._batch = decisions_at_once(game)

    def batches(self, count: int) -> Iterator[np.ndarray]:
        """Rows of as many decisions as `options` should be given at once."""
        return (np.arange(start, min(start + self._batch, count)) for start in range(0, count, self._batch))

    def options(self, nodes: Nodes, ways: np.ndarray | int = 1, turns: np.ndarray | None = None) -> Options:
        """Every legal move, valued at the end of its turn. Equal results of one of the `turns` are valued once."""
        parent, action = nodes.moves()
        result, rewards = nodes.after(parent, action)
        rewards = rewards / self._scale
        ways = (ways * np.maximum(2, np.bincount(parent)))[parent]
        options = Options(parent, nodes.player[parent], action, result, rewards, ways, rewards)

        turns = parent if turns is None else turns[parent]
        first, same_as = distinct_within(turns, result.keys())
        values, goes_on = np.zeros((len(first), self._players)), options.goes_on()[first]
        ends = np.flatnonzero(~goes_on & (result.player[first] != TERMINAL))
        values[ends] = self._network_values(result, first[ends], options.viewer()[first[ends]])
        within = np.flatnonzero(goes_on)
        for rows in self.batches(len(within)):
            moves = first[within[rows]]
            later = self.options(result.take(moves), ways[moves], turns[moves])
            values[within[rows]] = later.values[later.best()]
        return options._replace(values=rewards + values.take(same_as, axis=0))

    def a_turn_further(self, options: Options, candidates: int) -> Options:
        """The best few moves of each decision, valued after chance and the best turn that follows."""
        own = options.own_values()
        order = np.lexsort((-own, options.parent))
        # Moves of equal value nearly always have one result, so the first stands for all.
        order = order[(np.diff(own[order], prepend=np.inf) != 0) | (np.diff(options.parent, prepend=-1) != 0)]
        parent = options.parent[order]
        chosen = options.take(order[np.arange(len(order)) - np.searchsorted(parent, parent) < candidates])
        return chosen._replace(values=self._after_next_turn(chosen))

    def _after_next_turn(self, moves: Options) -> np.ndarray:
        values, goes_on = moves.rewards.astype(np.float64), moves.goes_on()
        within, ends = np.flatnonzero(goes_on), np.flatnonzero(~goes_on)
        for rows in self.batches(len(within)):
            later = self.options(moves.result.take(within[rows]), moves.ways[within[rows]])
            values[within[rows]] += self._after_next_turn(later.take(later.best()))
        for rows in self.batches(len(ends)):
            values[ends[rows]] += self._expected(moves.result.take(ends[rows]))
        return values

    def _expected(self, nodes: Nodes) -> np.ndarray:
        """Over chance, of the next player's best turn."""
        total = np.zeros((len(nodes), self._players))
        origin, reach = np.arange(len(nodes)), np.ones(len(nodes))
        while True:
            decisions = np.flatnonzero(nodes.player >= 0)
            for rows in (decisions[rows] for rows in self.batches(len(decisions))):
                options = self.options(nodes.take(rows))
                np.add.at(total, origin[rows], reach[rows, None] * options.values[options.best()])
            if not len(rows := np.flatnonzero(nodes.player == CHANCE)):
                return total
            nodes, origin, reach = nodes.take(rows), origin[rows], reach[rows]
            parent, outcome, probability = self._outcomes(nodes, listed=reach >= LEAST_LIKELY)
            nodes, rewards = nodes.after(parent, outcome)
            origin, reach = origin[parent], reach[parent] * probability
            np.add.at(total, origin, reach[:, None] * rewards / self._scale)
            first, same_as = distinct_within(origin, nodes.keys())
            nodes, origin = nodes.take(first), origin[first]
            reach = np.asarray(np.bincount(same_as, reach), np.float64)

    def _outcomes(self, nodes: Nodes, listed: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All outcomes of the nodes that are `listed`, and a draw for each of the others."""
        parent, outcome, probability = nodes.outcomes()
        kept = listed[parent] & (probability > 0)
        kept[best_of_each(parent, probability / self._rng.exponential(size=len(parent)))] = True
        return parent[kept], outcome[kept], np.where(listed[parent], probability, 1.0)[kept]

    def _network_values(self, nodes: Nodes, rows: np.ndarray, viewers: np.ndarray) -> np.ndarray:
        values = np.empty((len(rows), self._players))
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            values[part] = self._evaluate(nodes.features(rows[part], viewers[part])).values
        return rolled(values, -viewers)


class BeforeChance(NamedTuple):
    """Those of some moves that chance follows."""

    rows: np.ndarray
    mover: np.ndarray
    features: np.ndarray  # of the afterstate, as the mover sees it
    rewards: np.ndarray  # [rows, players] of the move alone, over the utility scale


def before_chance(states: States, slots: np.ndarray, actions: np.ndarray) -> BeforeChance:
    nodes = nodes_of(states, slots)
    result, rewards = nodes.after(np.arange(len(slots)), actions)
    rows = np.flatnonzero(result.player == CHANCE)
    mover = nodes.player[rows]
    return BeforeChance(
        rows, mover, result.features(rows, mover), rewards[rows] / states.game.spec.utility_scale
    )


def decisions_at_once(game: Game) -> int:
    return max(1, min(_LARGEST_BATCH, _BATCH_BYTES // (game.spec.actions * game.state_bytes)))


def rolled(values: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Each row of [n, players], starting at its own `first` seat."""
    out = np.empty_like(values)
    _roll_rows(values, first, out)
    return out


@kernel
def _roll_rows(values: np.ndarray, first: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(values)):
        for seat in range(values.shape[1]):
            out[row, seat] = values[row, (first[row] + seat) % values.shape[1]]


def best_of_each(groups: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The index of the first highest score in each of the groups 0, 1, ..., which come in order."""
    best = np.full(groups[-1] + 1, -1)
    _find_best(groups, scores, best)
    return best


@kernel
def _find_best(groups: np.ndarray, scores: np.ndarray, best: np.ndarray) -> None:
    for index, group in enumerate(groups):
        if best[group] < 0 or scores[index] > scores[best[group]]:
            best[group] = index


def distinct_within(groups: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first index of each distinct pair of group and key, and which of those each pair is."""
    first, same_as = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    count = _number_pairs(groups, keys, np.full(2 << len(keys).bit_length(), -1, np.int32), first, same_as)
    return first[:count], same_as


@kernel
def _number_pairs(
    groups: np.ndarray, keys: np.ndarray, table: np.ndarray, first: np.ndarray, same_as: np.ndarray
) -> int:
    """By open addressing, in a table whose size is a power of two."""
    count, last = 0, len(table) - 1
    for index in range(len(keys)):
        key, group = keys[index], groups[index]
        place = ((key + (group << 20)) * 0x5851F42D4C957F2D >> 32) & last
        while table[place] >= 0 and (keys[first[table[place]]], groups[first[table[place]]]) != (key, group):
            place = (place + 1) & last
        if table[place] < 0:
            table[place], first[count], count = count, index, count + 1
        same_as[index] = table[place]
    return count
