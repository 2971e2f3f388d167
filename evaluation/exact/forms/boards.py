"""Every distinct position of a small native game, found a layer at a time by its compiled rules."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from evaluation.exact.compiled_game import CompiledGame, ExactForm
from evaluation.exact.forms.position_graph import Layer, PositionGraph
from selfplay.cache import Refusal, cached
from selfplay.games.base import TERMINAL, States
from selfplay.games.encodings import STONES
from selfplay.games.history import trace_back
from selfplay.games.native import NativeGame

MAX_BOARD_CELLS = 24
MAX_TABLE_ENTRIES = 25_000_000
"""Positions times actions."""

BATCH = 2**14
OUTCOMES = np.array([[-1.0, 0.0, 1.0], [1.0, 0.0, -1.0]])


class Boards(NamedTuple):
    """A row is a position that is not over. Rows are in order of the number of moves made."""

    key: np.ndarray  # int64 [rows]: the board as a number in base 3
    mask: np.ndarray  # bool [rows, actions]
    children: np.ndarray  # int32 [actions, rows]: as in a Layer
    parent: np.ndarray  # int32 [rows]: a row that leads here, -1 at the root
    action: np.ndarray  # int8 [rows]: the move that does
    first_row: np.ndarray  # int64 [layers + 1]
    finished: np.ndarray  # int64 [layers]: distinct finished positions one move after each layer


def _compile(game: Any, patient: bool) -> CompiledGame:
    if game.first_state.ndim != 1 or game.state_bytes - 1 > MAX_BOARD_CELLS:
        raise Refusal(f"its board has more than {MAX_BOARD_CELLS} cells")
    boards = cached(Boards, repr((game.spec, MAX_TABLE_ENTRIES)), lambda: _build(game))

    def states(rows: np.ndarray) -> States:
        pool = game.states(len(rows))
        _unpack(boards.key[rows], pool.array)
        return pool

    history = partial(trace_back, parent=boards.parent, action=boards.action)
    positions = len(boards.key) + int(boards.finished.sum())
    return CompiledGame(
        game, _position_graph(boards), boards.mask, _movers(boards.key), history, states, positions
    )


FORM = ExactForm(lambda game: game.backend == "native" and game.encoding.name == STONES, _compile)


def _position_graph(boards: Boards) -> PositionGraph:
    layers = []
    for start, stop in pairwise(boards.first_row):
        no_chance = np.zeros((0, 0), np.int32)
        mover, children = _movers(boards.key[start:stop]), boards.children[:, start:stop]
        layers.append(Layer(np.arange(start, stop), mover, children, no_chance, np.zeros((0, 0)), no_chance))
    return PositionGraph(layers, OUTCOMES, boards.mask)


def _movers(keys: np.ndarray) -> np.ndarray:
    return (keys % 3).astype(np.int8)


def _unpack(keys: np.ndarray, boards: np.ndarray) -> None:
    """Write the boards that these keys stand for."""
    for entry in reversed(range(boards.shape[1])):
        keys, boards[:, entry] = np.divmod(keys, 3)


def _pack(boards: np.ndarray) -> np.ndarray:
    keys = np.zeros(len(boards), np.int64)
    for column in boards.T:
        keys *= 3
        keys += column
    return keys


def _build(game: NativeGame) -> Boards:
    most_rows = MAX_TABLE_ENTRIES // game.spec.actions
    keys, parents, actions = [_pack(game.first_state[None])], [np.array([-1])], [np.array([-1])]
    masks, children, first_row, finished = [], [], [0], []
    while len(keys[-1]):
        first_row.append(first_row[-1] + len(keys[-1]))
        if first_row[-1] > most_rows:
            raise Refusal(f"it has more than {most_rows:,} positions")
        batches = [_expand(game, keys[-1][start : start + BATCH]) for start in range(0, len(keys[-1]), BATCH)]
        mask, reached, outcome = map(np.concatenate, zip(*batches, strict=True))
        going_on = np.flatnonzero(outcome < 0)
        distinct, first_move, child = np.unique(reached[going_on], return_index=True, return_inverse=True)
        target = len(distinct) + outcome.astype(np.int32)
        target[going_on] = child
        # Moves are in order of row and action, so an action's move is the last legal one up to it.
        moves = mask.cumsum(dtype=np.int32).reshape(mask.shape) - 1
        moves = np.maximum(moves, (moves[:, 0] + ~mask[:, 0])[:, None])
        parent, action = np.divmod(np.flatnonzero(mask)[going_on[first_move]], mask.shape[1])
        keys.append(distinct)
        parents.append(parent + first_row[-2])
        actions.append(action)
        masks.append(mask)
        children.append(target[moves].T)
        finished.append(len(np.unique(reached[outcome >= 0])))
    return Boards(
        key=np.concatenate(keys),
        mask=np.concatenate(masks),
        children=np.ascontiguousarray(np.concatenate(children, axis=1)),
        parent=np.concatenate(parents).astype(np.int32),
        action=np.concatenate(actions).astype(np.int8),
        first_row=np.array(first_row),
        finished=np.array(finished),
    )


def _expand(game: NativeGame, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positions' masks; then, for each legal move, the key it reaches and its outcome (-1 if play goes on)."""
    count = len(keys)
    states = game.states(count * (1 + game.spec.actions))
    _unpack(keys, states.array[:count])
    mask = states.observe(np.arange(count)).mask
    slots, actions = np.divmod(np.flatnonzero(mask), mask.shape[1])
    step = states.step(slots, actions, into=count + np.arange(len(slots)))
    outcome = np.where(step.player == TERMINAL, step.rewards[:, 0] + 1, -1).astype(np.int8)
    return mask, _pack(states.array[count : count + len(slots)]), outcome
