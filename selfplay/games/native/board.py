"""What the stone games share. A board is an int8 row: its cells (0 empty, else owner + 1), then the mover."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

from selfplay.games.base import TERMINAL, Encoding, Symmetries
from selfplay.games.encodings import STONES
from selfplay.kernels import inlined

STONE_PLANES = ("the mover's stones", "the opponent's stones")


class Grid(Protocol):
    @property
    def rows(self) -> int: ...
    @property
    def columns(self) -> int: ...
    @property
    def line(self) -> int:
        """Stones in a row that win."""


def stones_encoding(planes: Sequence[str] = STONE_PLANES, remark: str = "") -> Encoding:
    return Encoding(STONES, f"{len(planes)} planes ({'; '.join(planes)}){remark}")


def board_symmetries(planes: int, pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> Symmetries:
    """For two players and planes of cells, from pairs of a cell permutation and an action permutation."""
    cells, actions = map(np.array, zip(*pairs, strict=True))
    size = planes * cells.shape[1]
    tensor = np.arange(size).reshape(planes, -1)
    return Symmetries(np.array([[*tensor[:, moved].ravel(), size, size + 1] for moved in cells]), actions)


def square_symmetries(size: int) -> list[np.ndarray]:
    """The eight rotations and reflections, as cell permutations."""
    cells = np.arange(size * size).reshape(size, size)
    return [np.rot90(side, turns).ravel() for side in (cells, cells.T) for turns in range(4)]


@inlined
def end_move(board: np.ndarray, rewards: np.ndarray, over: bool, mover_reward: int) -> None:
    mover = board[-1]
    rewards[mover] += mover_reward
    rewards[1 - mover] -= mover_reward
    board[-1] = TERMINAL if over else 1 - mover


@inlined
def write_stones(board: np.ndarray, player: int, tensor: np.ndarray) -> None:
    """The player's stones, then the opponent's."""
    cells = len(board) - 1
    own, other = np.int8(player + 1), np.int8(2 - player)
    opponents = tensor[cells:]
    for cell in range(cells):
        tensor[cell] = board[cell] == own
    for cell in range(cells):
        opponents[cell] = board[cell] == other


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
def _run_length(shape: Grid, board: np.ndarray, row: int, column: int, down: int, right: int) -> int:
    stone, length = board[row * shape.columns + column], 0
    while True:
        row, column = row + down, column + right
        inside = 0 <= row < shape.rows and 0 <= column < shape.columns
        if not inside or board[row * shape.columns + column] != stone:
            return length
        length += 1


@inlined
def completes_line(shape: Grid, board: np.ndarray, row: int, column: int) -> bool:
    """Whether the stone on this cell is part of a winning line."""
    for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
        ahead = _run_length(shape, board, row, column, down, right)
        if 1 + ahead + _run_length(shape, board, row, column, -down, -right) >= shape.line:
            return True
    return False
