"""Best responses under perfect information, by backward induction over distinct positions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evaluation.exact.arrays import Array, NumPy
from evaluation.exact.forms.form import Response
from selfplay.games.base import CHANCE, TERMINAL
from selfplay.games.table import Table, depths


class Layer(NamedTuple):
    """The positions a given number of steps from the start.

    A child is an index into the next layer's decisions, then its chance nodes, then the game's outcomes.
    """

    rows: np.ndarray  # [decisions]
    mover: np.ndarray  # [decisions]
    children: np.ndarray  # [actions, decisions]: an illegal action repeats a legal one's child
    chance_children: np.ndarray  # [most draws, chance nodes]
    chance_probabilities: np.ndarray  # likewise, 0 as padding
    chance_actions: np.ndarray  # likewise


class _Backup(NamedTuple):
    returns: Array  # [players, the layer's nodes and the outcomes]
    values: Array  # likewise


@dataclass(frozen=True)
class PositionGraph:
    layers: list[Layer]
    outcomes: np.ndarray  # float64 [players, distinct final returns]
    mask: np.ndarray  # bool [rows, actions]

    def respond(self, library: NumPy) -> Response:
        *_, root = self._back_up(library)
        return Response(root.returns[:, 0], root.values[:, 0], lambda: self._action_values(library))

    def row_weights(self, table: np.ndarray) -> np.ndarray:
        weights = np.zeros(len(table))
        reach: np.ndarray = np.ones(1)
        for layer in self.layers:
            decisions, draws = len(layer.rows), layer.chance_children.shape[1]
            weights[layer.rows] = reach[:decisions]
            flows = [
                table[layer.rows].T * reach[:decisions],
                layer.chance_probabilities * reach[decisions:][:draws],
            ]
            children = np.concatenate([layer.children.ravel(), layer.chance_children.ravel()])
            reach = np.bincount(children, np.concatenate([flow.ravel() for flow in flows]))
        return weights

    def row_after(self, history: Sequence[int]) -> int | None:
        """The row that these actions lead to, if they are legal and lead to a decision."""
        if len(history) >= len(self.layers):
            return None
        node = 0
        for layer, action in zip(self.layers, history, strict=False):
            draw = node - len(layer.rows)
            if draw < 0 and action < self.mask.shape[1] and self.mask[layer.rows[node], action]:
                node = layer.children[action, node]
            elif 0 <= draw < layer.chance_actions.shape[1] and action in layer.chance_actions[:, draw]:
                node = layer.chance_children[(layer.chance_actions[:, draw] == action).argmax(), draw]
            else:
                return None
        rows = self.layers[len(history)].rows
        return int(rows[node]) if node < len(rows) else None

    def line(self, table: np.ndarray, responder: int) -> list[int]:
        """A game in which one seat answers best.

        The table and chance make their likeliest move among those no worse for that seat than the average.
        """
        following = [backup.values[responder] for backup in self._back_up(NumPy(table))][::-1][1:]
        history, node = [], 0
        for layer, values in zip(self.layers, following, strict=True):
            draw = node - len(layer.rows)
            if draw >= layer.chance_children.shape[1]:
                break
            if draw >= 0:
                children, odds = layer.chance_children[:, draw], layer.chance_probabilities[:, draw]
            else:
                children, odds = layer.children[:, node], table[layer.rows[node]]
            if draw < 0 and layer.mover[node] == responder:
                choice = np.where(self.mask[layer.rows[node]], values[children], -np.inf).argmax()
            else:
                enough = min(odds @ values[children], values[children][odds > 0].max()) - 1e-12
                choice = np.where(values[children] >= enough, odds, 0).argmax()
            history.append(int(layer.chance_actions[choice, draw] if draw >= 0 else choice))
            node = children[choice]
        return history

    def _back_up(self, library: NumPy) -> Iterator[_Backup]:
        """The outcomes, and then each layer from the last to the first."""
        xp, outcomes = library.xp, library.constant(self.outcomes)
        backup = _Backup(outcomes, outcomes)
        yield backup
        for layer in reversed(self.layers):
            policy = library.table[library.constant(layer.rows)].T
            odds = library.constant(layer.chance_probabilities)
            options = library.take(backup.values, layer.children)
            decisions = (
                (library.take(backup.returns, layer.children) * policy).sum(axis=1),
                xp.where(
                    self._moves(library, layer), xp.amax(options, axis=1), (options * policy).sum(axis=1)
                ),
            )
            draws = [
                (library.take(following, layer.chance_children) * odds).sum(axis=1) for following in backup
            ]
            backup = _Backup(
                *(xp.concatenate([*parts, outcomes], axis=1) for parts in zip(decisions, draws, strict=True))
            )
            yield backup

    def _action_values(self, library: NumPy) -> Array:
        layers = self.layers[::-1]
        values = [
            (library.take(following.values, layer.children) * self._moves(library, layer)[:, None]).sum(
                axis=0
            )
            for layer, following in zip(layers, self._back_up(library), strict=False)
        ]
        order = np.argsort(np.concatenate([layer.rows for layer in layers]))
        return library.take(library.xp.concatenate(values, axis=1), order).T

    def _moves(self, library: NumPy, layer: Layer) -> Array:
        """bool [players, decisions]."""
        return library.constant(np.arange(len(self.outcomes))[:, None] == layer.mover)

    @classmethod
    def from_table(cls, game: Table) -> PositionGraph:
        depth = depths(game)
        ends = np.flatnonzero(game.player == TERMINAL)
        outcomes, outcome_of_end = np.unique(game.returns[ends], axis=0, return_inverse=True)
        inner = np.flatnonzero(game.player != TERMINAL)
        inner = inner[np.lexsort((game.player[inner] == CHANCE, depth[inner]))]
        sizes = np.bincount(depth[inner], minlength=depth.max() + 1)
        starts = np.cumsum(sizes) - sizes
        place = np.empty(len(depth), np.int32)
        place[inner] = np.arange(len(inner)) - starts[depth[inner]]
        place[ends] = sizes[depth[ends]] + outcome_of_end.reshape(-1)
        layers = [_table_layer(game, nodes, place) for nodes in np.split(inner, starts[1:-1])]
        return cls(layers, np.ascontiguousarray(outcomes.T), game.mask)


def _table_layer(game: Table, nodes: np.ndarray, place: np.ndarray) -> Layer:
    decisions, draws = nodes[game.player[nodes] >= 0], nodes[game.player[nodes] == CHANCE]
    rows = game.information_state[decisions]
    mask = game.mask[rows].T
    # Edges are in order of action, so an action's edge is its rank among the legal ones.
    moves = game.first_edge[decisions] + np.maximum(mask.cumsum(axis=0) - 1, 0)
    counts = game.first_edge[draws + 1] - game.first_edge[draws]
    ranks = np.arange(counts.max(initial=0))[:, None]
    edges = game.first_edge[draws] + np.minimum(ranks, counts - 1)
    return Layer(
        rows=rows,
        mover=game.player[decisions],
        children=place[game.edge_child[moves]],
        chance_children=place[game.edge_child[edges]],
        chance_probabilities=game.edge_probability[edges] * (ranks < counts),
        chance_actions=game.edge_action[edges],
    )
