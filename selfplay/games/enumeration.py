"""Every history of a small OpenSpiel game, as arrays."""

from __future__ import annotations

import random
from array import array
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyspiel

from selfplay.cache import Refusal, cached
from selfplay.games.base import TERMINAL

if TYPE_CHECKING:
    from selfplay.games.openspiel import OpenSpielGame

CHANCE = -2

MAX_HISTORIES = 2_500_000
MAX_PYTHON_HISTORIES = 100_000
"""For rules written in Python, which take tens of times longer per move."""
MAX_ROW_BYTES = 256 * 2**20
"""For the features and masks of all information states."""

SAMPLE_PER_DEPTH = 400
FEATURE_BATCH_BYTES = 2**20


class Table(NamedTuple):
    """A game tree. The root is node 0, and a child comes after its parent.

    A row is what a player knows at a decision. In a game of perfect information every decision has its own.
    """

    player: np.ndarray  # int32 [nodes]: who moves, or TERMINAL, or CHANCE
    parent: np.ndarray  # int32 [nodes]: -1 at the root
    action: np.ndarray  # int32 [nodes]: the move or chance outcome that led here
    returns: np.ndarray  # float64 [nodes, players]: all rewards so far
    information_state: np.ndarray  # int32 [nodes]: the row, or -1 off decisions
    first_edge: np.ndarray  # int32 [nodes + 1]
    edge_action: np.ndarray  # int32 [edges]
    edge_child: np.ndarray  # int32 [edges]
    edge_probability: np.ndarray  # float64 [edges]: 1 for a player's move
    features: np.ndarray  # float32 [rows, features]
    mask: np.ndarray  # bool [rows, actions]
    first_node: np.ndarray  # int32 [rows]: a history of this row
    name: np.ndarray  # int32 [rows]: equal for one player's rows with one information-state string


def enumerate_game(game: OpenSpielGame) -> Table:
    """The game's table, from the cache after the first time. Raises `Refusal` with the cause if it has none."""
    if game.rules.get_type().chance_mode == pyspiel.GameType.ChanceMode.SAMPLED_STOCHASTIC:
        raise Refusal("it samples its chance events and does not list them")
    if "filename=" in game.spec.name:  # the name says nothing of what the file holds today
        return _build(game)
    return cached(Table, repr((game.spec, _history_limit(game), MAX_ROW_BYTES)), lambda: _build(game))


def estimate_histories(rules: pyspiel.Game, stop_at: float) -> float:
    """Counts each depth of the tree from a random sample of the depth above, until the sum passes `stop_at`."""
    rng = random.Random(0)
    sample, represented, total = [rules.new_initial_state()], 1.0, 1.0
    while sample:
        moves = [(state, action) for state in sample for action in state.legal_actions()]
        represented *= len(moves) / len(sample)
        total += represented
        if total > stop_at:
            break
        sample = [
            state.child(action) for state, action in rng.sample(moves, min(len(moves), SAMPLE_PER_DEPTH))
        ]
    return total


def _history_limit(game: OpenSpielGame) -> int:
    written_in_python = "python_" in game.spec.name or type(game.rules).__module__.split(".")[0] != "pyspiel"
    return MAX_PYTHON_HISTORIES if written_in_python else MAX_HISTORIES


def _build(game: OpenSpielGame) -> Table:
    limit = _history_limit(game)
    too_large = Refusal(f"it has more than {limit:,} histories")
    if estimate_histories(game.rules, stop_at=limit) > limit:
        raise too_large
    rows = _Rows(game)
    players, parents, actions, probabilities, returns = (array(code) for code in "iiidd")
    nothing = [0.0] * game.spec.players
    stack = [(game.rules.new_initial_state(), -1, -1, 1.0, nothing)]
    while stack:
        state, parent, action, probability, earned = stack.pop()
        node = len(players)
        if node == limit:
            raise too_large
        player = state.current_player()
        if player >= 0:
            earned = state.returns()
            legal = state.legal_actions()
            rows.add(node, state, player, legal)
            stack += [(state.child(move), node, move, 1.0, earned) for move in reversed(legal)]
        elif state.is_terminal():
            player, earned = TERMINAL, state.returns()
        else:
            player, outcomes = CHANCE, reversed(state.chance_outcomes())
            stack += [(state.child(draw), node, draw, odds, earned) for draw, odds in outcomes if odds > 0]
        players.append(player)
        parents.append(parent)
        actions.append(action)
        probabilities.append(probability)
        returns.extend(earned)

    parent_of, action_of = np.array(parents), np.array(actions)
    children = (np.argsort(parent_of[1:], kind="stable") + 1).astype(np.int32)
    return Table(
        player=np.array(players),
        parent=parent_of,
        action=action_of,
        returns=np.array(returns).reshape(len(players), -1),
        first_edge=np.searchsorted(parent_of[children], np.arange(len(players) + 1)).astype(np.int32),
        edge_action=action_of[children],
        edge_child=children,
        edge_probability=np.array(probabilities)[children],
        **rows.finish(len(players)),
    )


class _Rows:
    """Sorts decisions into rows.

    Decisions share a row only if string, features and legal moves all agree. So a network sees the same through
    a table as through OpenSpiel, even in a game whose tensor says more than its string.
    """

    def __init__(self, game: OpenSpielGame) -> None:
        self._game = game
        self._hidden = game.spec.hidden
        self._has_strings = game.rules.get_type().provides_information_state_string
        self._max_rows = MAX_ROW_BYTES // (4 * game.spec.features + game.spec.actions)
        self._batch = 1 + FEATURE_BATCH_BYTES // (4 * game.spec.features)
        self._waiting: list[tuple[int, pyspiel.State, int, list[int]]] = []
        self._names: dict[tuple[int, object], int] = {}
        self._rows: dict[tuple[int, bytes, tuple[int, ...]], int] = {}
        self._decisions, self._decision_rows = array("i"), array("i")

    def add(self, node: int, state: pyspiel.State, player: int, legal: list[int]) -> None:
        self._waiting.append((node, state, player, legal))
        if len(self._waiting) == self._batch:
            self._sort_waiting()

    def _sort_waiting(self) -> None:
        features = self._game.features_of([state for _, state, _, _ in self._waiting])
        for (node, state, player, legal), row_features in zip(self._waiting, features, strict=True):
            seen = row_features.tobytes()
            known: object = node
            if self._hidden:
                known = state.information_state_string(player) if self._has_strings else seen
            name = self._names.setdefault((player, known), len(self._names))
            self._decisions.append(node)
            self._decision_rows.append(self._rows.setdefault((name, seen, tuple(legal)), len(self._rows)))
        self._waiting.clear()
        if len(self._rows) > self._max_rows:
            raise Refusal(f"its information states take more than {MAX_ROW_BYTES // 2**20} MiB")

    def finish(self, nodes: int) -> dict[str, np.ndarray]:
        if self._waiting:
            self._sort_waiting()
        if not self._rows:
            raise Refusal("no player ever has a move in it")
        information_state = np.full(nodes, -1, np.int32)
        information_state[self._decisions] = self._decision_rows
        names, features, legal = zip(*self._rows, strict=True)
        mask = np.zeros((len(legal), self._game.spec.actions), np.bool_)
        mask[np.repeat(np.arange(len(legal)), [len(moves) for moves in legal]), np.concatenate(legal)] = True
        _, first_decision = np.unique(self._decision_rows, return_index=True)
        return {
            "information_state": information_state,
            "features": np.frombuffer(bytearray().join(features), np.float32).reshape(len(mask), -1),
            "mask": mask,
            "first_node": np.array(self._decisions)[first_decision],
            "name": np.array(names, np.int32),
        }
