"""A game compiled for exact evaluation."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from evaluation.exact.compiled_game import CompiledGame, NoExactValue
from evaluation.exact.forms.boards import enumerate_boards, movers, position_graph, unpack
from evaluation.exact.forms.phantom import PhantomForm, enumerate_phantom, factors, without_count
from evaluation.exact.forms.position_graph import PositionGraph
from evaluation.exact.forms.sequence_form import TableSequenceForm
from evaluation.exact.policy_files import DependsOnHistory
from evaluation.exact.untrainable import load_any_game
from selfplay.cache import Refusal, TensorRefusal
from selfplay.games import Game, States
from selfplay.games.base import OpenSpielForm
from selfplay.games.encodings import STONES
from selfplay.games.enumeration import enumerate_game, merges_positions
from selfplay.games.native import NativeGame
from selfplay.games.native.game import WithNativeFeatures
from selfplay.games.native.phantom import FEWEST_CELLS
from selfplay.games.table import TableGame
from selfplay.games.well_formed import MalformedGame

if TYPE_CHECKING:
    from evaluation.exact.tabulation import AnyPolicy


class GameTree(CompiledGame):
    """A compiled game, with the ways to get one and to put a policy over it."""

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

    def tabulate(self, policy: AnyPolicy) -> np.ndarray:
        """The table of one of our policies, an OpenSpiel policy, a function of a state, a mapping or a JSON file."""
        from evaluation.exact.tabulation import (
            tabulate,  # brings in ONNX Runtime, which a table can do without
        )

        table = tabulate(self, policy)
        self.validate(table.shape, table)
        return table


def tree_and_table(game: Game, policy: AnyPolicy) -> tuple[GameTree, np.ndarray]:
    """Over positions where the policy allows it, and else over histories."""
    tree = GameTree.from_game(game)
    try:
        return tree, tree.tabulate(policy)
    except DependsOnHistory:
        tree = GameTree.from_game(game, merge=False)
        return tree, tree.tabulate(policy)


@contextlib.contextmanager
def _explaining_refusals(game: str | Game) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise NoExactValue(game, str(refusal)) from None
    except MalformedGame as fault:
        raise NoExactValue(game, fault.cause) from None


def _compile(game: Game, merge: bool, patient: bool) -> GameTree:
    if game.spec.environment:
        raise Refusal("an environment does not list its states")
    if merge and isinstance(game, NativeGame) and game.encoding.name == STONES:
        return _BoardTree(game)
    if merge and factors(game):
        return _PhantomTree(game, patient)
    return _TableTree(game.openspiel, merge, patient)


class _TableTree(GameTree):
    game: TableGame

    def __init__(self, game: OpenSpielForm, merge: bool, patient: bool) -> None:
        table = enumerate_game(game, merge, patient)
        self.game = TableGame(game, table)
        self.form = TableSequenceForm(table) if game.spec.hidden else PositionGraph.from_table(table)
        self.mask = table.mask
        self.player = table.player[table.first_node]
        self.merged = merge and merges_positions(game)
        self.size = f"{len(table.player):,} positions" if self.merged else f"{len(self):,} information states"

    def history(self, row: int) -> list[int]:
        table = self.game.table
        return _trace_back(table.first_node[row], table.parent, table.action)

    def states(self, rows: np.ndarray) -> States:
        return self.game.states_at(rows)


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
        unpack(self._boards.key[rows], states.array)
        return states


class _PhantomTree(GameTree):
    """A row is a player's own tries and what each found, which is all that the player knows."""

    def __init__(self, game: Game, patient: bool) -> None:
        self.game = game.native if isinstance(game, WithNativeFeatures) else game
        if not (patient or isinstance(self.game, NativeGame) or game.spec.actions < FEWEST_CELLS):
            raise Refusal("the network reads OpenSpiel's tensor, which takes minutes at every checkpoint")
        self._phantom = phantom = enumerate_phantom(self.game)
        self.form = PhantomForm(phantom)
        self.mask, self.player, self.merged = phantom.mask, phantom.mover, False
        self.size = f"{len(self):,} information states"

    def history(self, row: int) -> list[int]:
        return [cell for cell in self._phantom.history[row].tolist() if cell >= 0]

    def key(self, name: str) -> str:
        return without_count(name)

    def describe(self, row: int) -> str:
        state, tries = self.game.openspiel.rules.new_initial_state(), []
        for cell in self.history(row):
            mover, move = state.current_player(), state.action_to_string(cell)
            state.apply_action(cell)
            if mover == self.player[row]:
                tries.append(f"{move} is taken" if state.current_player() == mover else move)
        return ", ".join(tries)

    def states(self, rows: np.ndarray) -> States:
        if not isinstance(self.game, NativeGame):
            return self.game.hold([self.state(row) for row in rows.tolist()])
        states, history = self.game.states(len(rows)), self._phantom.history[rows]
        played = np.flatnonzero(history >= 0)
        states.start(np.arange(len(rows)))
        states.apply(played // history.shape[1], history.reshape(-1)[played].astype(np.int64))
        return states


def _trace_back(node: int, parent: np.ndarray, action: np.ndarray) -> list[int]:
    actions = []
    while node > 0:
        actions.append(int(action[node]))
        node = parent[node]
    return actions[::-1]
