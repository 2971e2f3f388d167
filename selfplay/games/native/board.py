"""What the native games share. A board is an int8 row: its cells (0 empty, else owner + 1), then the mover."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from selfplay.games.base import TERMINAL
from selfplay.kernels import inlined

STONE_PLANES = ("the mover's stones", "the opponent's stones")


class Shape(NamedTuple):
    rows: int
    columns: int
    line: int = 0
    """Stones in a row that win, where that is the aim."""


class Moves(NamedTuple):
    """The arguments and results of a batch of steps."""

    slots: np.ndarray  # int64 [n]
    actions: np.ndarray  # int64 [n]
    into: np.ndarray  # int64 [n]
    rewards: np.ndarray  # float32 [n, 2], zero on entry
    player: np.ndarray  # int64 [n]


@dataclass(frozen=True)
class Rules:
    shape: Shape
    step: Callable[[Shape, np.ndarray, Moves], None]
    """(shape, boards, moves)"""
    observe: Callable[[Shape, np.ndarray, np.ndarray, np.ndarray, np.ndarray], None]
    """(shape, boards, slots, features out, mask out)"""
    read_cells: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """Cells [n, cells] from OpenSpiel's observation planes [n, planes, cells] and the movers [n]."""
    symmetries: list[tuple[np.ndarray, np.ndarray]]
    """Pairs of a cell permutation and an action permutation."""
    first_stones: dict[int, int] = field(default_factory=dict)
    stones_fall: bool = False
    planes: tuple[str, ...] = STONE_PLANES
    """What each marks: the two of `write_stones`, and any that `observe` writes after them."""


def square_symmetries(size: int) -> list[np.ndarray]:
    """The eight rotations and reflections, as cell permutations."""
    cells = np.arange(size * size).reshape(size, size)
    return [np.rot90(side, turns).ravel() for side in (cells, cells.T) for turns in range(4)]


@inlined
def copy_board(parent: np.ndarray, board: np.ndarray) -> None:
    for index in range(len(board)):
        board[index] = parent[index]


@inlined
def end_move(board: np.ndarray, moves: Moves, row: int, over: bool, mover_reward: int) -> None:
    mover = board[-1]
    moves.rewards[row, mover] = mover_reward
    moves.rewards[row, 1 - mover] = -mover_reward
    board[-1] = moves.player[row] = TERMINAL if over else 1 - mover


@inlined
def write_stones(board: np.ndarray, features: np.ndarray) -> None:
    """The mover's stones, then the opponent's, then who moves."""
    cells, mover = len(board) - 1, board[-1]
    own, other = np.int8(mover + 1), np.int8(2 - mover)
    opponents = features[cells:]
    for cell in range(cells):
        features[cell] = board[cell] == own
    for cell in range(cells):
        opponents[cell] = board[cell] == other
    features[-2] = mover == 0
    features[-1] = mover == 1


@inlined
def mark_empty(cells: np.ndarray, mask: np.ndarray) -> None:
    for action in range(len(mask)):
        mask[action] = cells[action] == 0


@inlined
def is_full(cells: np.ndarray) -> bool:
    for cell in cells:  # noqa: SIM110 (Numba has no generator expressions)
        if cell == 0:
            return False
    return True


@inlined
def _run_length(shape: Shape, board: np.ndarray, row: int, column: int, down: int, right: int) -> int:
    stone, length = board[row * shape.columns + column], 0
    while True:
        row, column = row + down, column + right
        inside = 0 <= row < shape.rows and 0 <= column < shape.columns
        if not inside or board[row * shape.columns + column] != stone:
            return length
        length += 1


@inlined
def completes_line(shape: Shape, board: np.ndarray, row: int, column: int) -> bool:
    """Whether the stone on this cell is part of a winning line."""
    for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
        ahead = _run_length(shape, board, row, column, down, right)
        if 1 + ahead + _run_length(shape, board, row, column, -down, -right) >= shape.line:
            return True
    return False
