"""A compiled class's tree, found a layer at a time by its compiled rules."""

from collections import defaultdict

import numpy as np

from selfplay.cache import Refusal, TensorRefusal
from selfplay.games.base import CHANCE, TERMINAL
from selfplay.games.custom.compiled.game import CompiledClassGame
from selfplay.games.native.game import NativeStates
from selfplay.games.native.keys import DistinctRows, as_bytes, hashes
from selfplay.masks import sample_actions

MAX_NODES = 5_000_000
MAX_EDGES = 20_000_000
MAX_DEPTH = 10_000
"""Where chance may roll again and again, a tree has no end."""
MAX_BYTES = 2**30
"""For the states of one layer, and again for the features and a policy's probabilities of all rows."""

_BATCH_BYTES = 2**23
_SAMPLED_GAMES = 2048
_SAMPLED_DEPTH = 300
_SPARE_MEETINGS = 6
"""Added to those seen, so that the estimate errs on the low side."""


def enumerate_class(game: CompiledClassGame, merge: bool) -> dict[str, np.ndarray]:
    """The fields of a `Table`. With `merge`, equal states at one depth are one node."""
    if seems_larger(game, merge, MAX_NODES):
        raise _too_large(merge)
    tree = _Tree(game, merge)
    layer = game.first_state[None].copy()
    for _ in range(MAX_DEPTH + 1):
        if not len(layer := tree.expand(layer)):
            return tree.finish()
    raise Refusal(f"a game can last more than {MAX_DEPTH:,} moves, with chance's")


def _too_large(merge: bool) -> Refusal:
    nodes = "positions" if merge else "histories"
    return Refusal(f"it has more than {MAX_NODES:,} {nodes}, or {MAX_EDGES:,} moves between them")


def seems_larger(game: CompiledClassGame, merge: bool, most_nodes: int) -> bool:
    """How seldom random games meet at a depth tells how many nodes it has at least."""
    count = max(2, min(_SAMPLED_GAMES, 4 * _BATCH_BYTES // _bytes_each(game)))
    states, slots, rng = game.states(count), np.arange(count), np.random.default_rng(0)
    states.reset(slots)
    paths, nodes = hashes(states.array), 0.0
    for _ in range(_SAMPLED_DEPTH):
        meetings = np.unique(paths, return_counts=True)[1]
        nodes += len(slots) * (len(slots) - 1) / (int(meetings @ (meetings - 1)) + _SPARE_MEETINGS)
        if nodes > most_nodes:
            return True
        going_on = states.step(slots, sample_actions(states.observe(slots).mask, rng)).player != TERMINAL
        if not len(slots := slots[going_on]):
            break
        paths = hashes(states.array[slots]) + (0 if merge else 31 * paths[going_on])
    return False


def _bytes_each(game: CompiledClassGame) -> int:
    return game.state_bytes + 4 * game.spec.features + game.spec.actions


class _Tree:
    def __init__(self, game: CompiledClassGame, merge: bool) -> None:
        self._game, self._merge = game, merge
        self._parts: dict[str, list[np.ndarray]] = defaultdict(list)
        self._add(parent=np.array([-1]), action=np.array([-1]))
        self._expanded, self._nodes, self._edges, self._rows = 0, 1, 0, 0
        self._views = DistinctRows(4 * game.spec.features + game.spec.actions)
        self._max_rows = MAX_BYTES // (4 * game.spec.features + 8 * game.spec.actions)

    def _add(self, **parts: np.ndarray) -> None:
        for name, part in parts.items():
            self._parts[name].append(part.astype(np.int32 if part.dtype == np.int64 else part.dtype))

    def expand(self, layer: np.ndarray) -> np.ndarray:
        """Records a layer's nodes and edges, and gives the next layer's states."""
        game, first_child = self._game, self._nodes
        distinct, children = DistinctRows(game.state_bytes), [layer[:0]]
        batch, most_moves = 1 + _BATCH_BYTES // _bytes_each(game), 1 + _BATCH_BYTES // game.state_bytes
        for start in range(0, len(layer), batch):
            states = layer[start : start + batch]
            all_sources, all_actions = self._moves(NativeStates(game, states, 0))
            for first in range(0, len(all_sources), most_moves):
                sources, actions = (each[first : first + most_moves] for each in (all_sources, all_actions))
                reached = NativeStates(game, as_bytes(states)[sources].view(layer.dtype)[:, 0], 0)
                reached.apply(np.arange(len(sources)), actions)
                if self._merge:
                    places, new = distinct.add(as_bytes(reached.array))
                else:
                    new = np.arange(len(sources))
                    places = self._nodes - first_child + new
                    children.append(reached.array)
                self._add(
                    edge_child=first_child + places, parent=self._expanded + sources[new], action=actions[new]
                )
                self._nodes += len(new)
                if self._nodes > MAX_NODES:
                    raise _too_large(self._merge)
                if (self._nodes - first_child) * game.state_bytes > MAX_BYTES:
                    raise Refusal(
                        f"its states after one number of moves take more than {MAX_BYTES // 2**20} MiB"
                    )
            self._expanded += len(states)
        return distinct.rows.view(layer.dtype)[:, 0] if self._merge else np.concatenate(children)

    def _moves(self, states: NativeStates) -> tuple[np.ndarray, np.ndarray]:
        """Records these nodes. Gives each of their edges' slot and action, in order."""
        player = states.array["selfplay_player"]
        decisions, draws = np.flatnonzero(player >= 0), np.flatnonzero(player == CHANCE)
        features, mask, _ = states.observe(decisions)
        sources, actions = np.divmod(np.flatnonzero(mask), mask.shape[1])
        sources, odds = decisions[sources], np.ones(len(actions))
        if len(draws):
            counts, outcomes, probabilities = states.all_outcomes(draws)
            sources = np.concatenate([sources, draws.repeat(counts)])
            order = np.argsort(sources, kind="stable")
            sources, actions = sources[order], np.concatenate([actions, outcomes])[order]
            odds = np.concatenate([odds, probabilities])[order]
        rows = np.full(len(player), -1)
        rows[decisions] = self._rows_of(features, mask, self._expanded + decisions)
        self._add(
            player=player,
            returns=states.array["selfplay_paid"],
            information_state=rows,
            first_edge=self._edges + np.searchsorted(sources, np.arange(len(player))),
            edge_action=actions,
            edge_probability=odds,
        )
        self._edges += len(sources)
        if self._edges > MAX_EDGES:
            raise _too_large(self._merge)
        return sources, actions

    def _rows_of(self, features: np.ndarray, mask: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        new = np.arange(len(nodes))
        rows = self._rows + new
        if self._game.spec.hidden:
            rows, new = self._views.add(np.hstack([features.view(np.uint8), mask.view(np.uint8)]))
        self._add(features=features[new], mask=mask[new], first_node=nodes[new])
        self._rows += len(new)
        if self._rows > self._max_rows:
            raise TensorRefusal(f"its information states take more than {MAX_BYTES // 2**20} MiB")
        return rows

    def finish(self) -> dict[str, np.ndarray]:
        self._add(first_edge=np.array([self._edges]))
        table = {name: np.concatenate(self._parts.pop(name)) for name in list(self._parts)}
        names = np.arange(self._rows)
        if self._game.spec.hidden:
            names, _ = DistinctRows(4 * self._game.spec.features).add(as_bytes(table["features"]))
        return table | {"name": names.astype(np.int32)}
