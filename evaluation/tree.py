"""A game compiled for exact evaluation."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyspiel
from numba import njit

from evaluation.boards import enumerate_boards, movers, position_graph, unpack
from evaluation.form import Form
from evaluation.position_graph import PositionGraph
from evaluation.sequence_form import SequenceForm
from evaluation.untrainable import load_any_game
from selfplay.cache import Refusal, TensorRefusal
from selfplay.errors import InputError
from selfplay.games import Game, States
from selfplay.games.enumeration import enumerate_game, merges_positions
from selfplay.games.native import NativeGame
from selfplay.games.openspiel import OpenSpielGame
from selfplay.games.table import TableGame
from selfplay.games.well_formed import MalformedGame

if TYPE_CHECKING:
    from evaluation.tabulation import AnyPolicy

SUM_TOLERANCE = 1e-5
"""Wide enough for a softmax in single precision."""


class NoExactValue(InputError):
    def __init__(self, game: str | Game, cause: str) -> None:
        name = game if isinstance(game, str) else game.spec.name
        self.cause = f"{cause}."
        super().__init__(
            f"{name} has no exact NashConv: {cause}. What can be had: a lower bound from"
            " `selfplay exploit`, and strength from `selfplay match` or `selfplay evaluate --positions`."
        )


class GameTree(ABC):
    """A policy is a table over it, with a row for each information state and a column for each action."""

    game: Game
    form: Form
    mask: np.ndarray
    """bool [rows, actions]: the legal actions."""
    player: np.ndarray
    """[rows]: who moves."""
    merged: bool
    """A row is a position, however it was reached."""
    size: str
    """In words."""
    network_obstacle: str | None = None
    """Why a network cannot be judged over this tree, if it cannot."""

    @staticmethod
    def from_game(game: str | Game, merge: bool = True) -> GameTree:
        """Compile a game, or raise `NoExactValue` with the cause.

        Where the rules give a complete key for a position, its histories share a row. `merge=False` keeps them
        apart, for a policy that depends on the order of the moves.
        """
        with _explaining_refusals(game):
            game = load_any_game(game) if isinstance(game, str) else game
            try:
                return _compile(game, merge, patient=True)
            except TensorRefusal as refusal:
                if not game.openspiel.has_tensor:
                    raise
                # Only a network needs the tensor.
                try:
                    tree = _TableTree(game.openspiel.without_tensor(), merge, patient=True)
                except Refusal:
                    raise refusal from None
                tree.network_obstacle = str(refusal)
                return tree

    @staticmethod
    def for_networks(game: Game) -> GameTree:
        """Likewise, but only a tree over which a network can be judged, and that a run need not wait long for."""
        with _explaining_refusals(game):
            return _compile(game, merge=True, patient=False)

    def __len__(self) -> int:
        return len(self.mask)

    @abstractmethod
    def history(self, row: int) -> list[int]:
        """Actions, chance's included, that lead from the start to this row."""

    @abstractmethod
    def states(self, rows: np.ndarray) -> States:
        """A pool of `self.game` whose slots 0, 1, ... hold a state of each row."""

    def state(self, row: int) -> pyspiel.State:
        state = self.game.openspiel.rules.new_initial_state()
        for action in self.history(row):
            state.apply_action(action)
        return state

    def name(self, row: int) -> str:
        """OpenSpiel's information-state string; in a game without those, the actions that lead there."""
        if self.game.openspiel.has_information_strings:
            return self.state(row).information_state_string()
        return ", ".join(map(str, self.history(row)))

    def uniform_policy(self) -> np.ndarray:
        return self.mask / self.mask.sum(axis=1, keepdims=True)

    def tabulate(self, policy: AnyPolicy) -> np.ndarray:
        """The table of one of our policies, an OpenSpiel policy, a function of a state, a mapping or a JSON file."""
        from evaluation.tabulation import tabulate  # it builds on this module

        table = tabulate(self, policy)
        self.validate(table.shape, table)
        return table

    def validate(self, shape: tuple[int, ...], table: np.ndarray | None) -> None:
        """Refuse a wrong shape and, given the numbers, the first row that is not a distribution over legal moves."""
        if shape != self.mask.shape:
            raise InputError(f"A policy for {self.game.spec.name} has shape {self.mask.shape}, not {shape}.")
        if table is None or (row := _first_bad_row(np.ascontiguousarray(table), self.mask)) < 0:
            return
        values, illegal = table[row], np.flatnonzero(~self.mask[row] & (table[row] != 0))
        if not np.isfinite(values).all():
            fault = "holds NaN or infinity"
        elif len(illegal):
            fault = f"puts {values[illegal[0]]:g} on action {illegal[0]}, which is illegal there"
        elif values.min() < 0:
            fault = f"gives action {values.argmin()} the negative probability {values.min():g}"
        else:
            fault = f"sums to {values.sum():.7g}, not 1"
        raise InputError(f"Row {row} of the policy, for information state {self.name(row)!r}, {fault}.")


@contextlib.contextmanager
def _explaining_refusals(game: str | Game) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise NoExactValue(game, str(refusal)) from None
    except MalformedGame as fault:
        raise NoExactValue(game, fault.cause) from None


def _compile(game: Game, merge: bool, patient: bool) -> GameTree:
    if game.backend == "gymnasium":
        raise Refusal("an environment does not list its states")
    if merge and isinstance(game, NativeGame):
        return _BoardTree(game)
    return _TableTree(game.openspiel, merge, patient)


class _TableTree(GameTree):
    game: TableGame

    def __init__(self, game: OpenSpielGame, merge: bool, patient: bool) -> None:
        table = enumerate_game(game, merge, patient)
        self.game = TableGame(game, table)
        self.form = SequenceForm(table) if game.spec.hidden else PositionGraph.from_table(table)
        self.mask = table.mask
        self.player = table.player[table.first_node]
        self.merged = merge and merges_positions(game)
        self.size = f"{len(table.player):,} positions" if self.merged else f"{len(self):,} information states"

    def history(self, row: int) -> list[int]:
        table = self.game.table
        return _trace_back(table.first_node[row], table.parent, table.action)

    def states(self, rows: np.ndarray) -> States:
        states = self.game.states(len(rows))
        states.nodes[:] = self.game.table.first_node[rows]
        return states


class _BoardTree(GameTree):
    game: NativeGame

    def __init__(self, game: NativeGame) -> None:
        self._boards = boards = enumerate_boards(game)
        self.game = game
        self.form = position_graph(boards)
        self.mask = boards.mask
        self.player = movers(boards.key)
        self.merged = True
        self.size = f"{len(self) + boards.finished.sum():,} positions"

    def history(self, row: int) -> list[int]:
        return _trace_back(row, self._boards.parent, self._boards.action)

    def states(self, rows: np.ndarray) -> States:
        states = self.game.states(len(rows))
        unpack(self._boards.key[rows], states.boards)
        return states


def _trace_back(node: int, parent: np.ndarray, action: np.ndarray) -> list[int]:
    actions = []
    while node > 0:
        actions.append(int(action[node]))
        node = parent[node]
    return actions[::-1]


@njit(cache=True)
def _first_bad_row(table: np.ndarray, mask: np.ndarray) -> int:
    for row in range(len(table)):
        total, misplaced = 0.0, False
        for action in range(table.shape[1]):
            value = table[row, action]
            total += value
            misplaced |= (value < 0) | ((value != 0) & ~mask[row, action])
        if misplaced or not abs(total - 1) <= SUM_TOLERANCE:
            return row
    return -1
