"""Hex on any board. An action is a cell. The first player joins top to bottom, the second left to right."""

from typing import Any, NamedTuple

import numpy as np

from selfplay.games.native.board import (
    board_symmetries,
    end_move,
    mark_empty,
    stones_encoding,
    write_stones,
)
from selfplay.games.native.game import Definition
from selfplay.kernels import inlined

NEIGHBOURS = ((-1, 0), (-1, 1), (0, 1), (1, 0), (1, -1), (0, -1))


def define(parameters: dict[str, Any], encoding: str | None) -> Definition | None:
    rows, columns = parameters["num_rows"], parameters["num_cols"]
    if parameters["swap"] or parameters["plain_obs_tensor"] or min(rows, columns) < 2:
        return None
    cells = np.arange(rows * columns)
    return Definition(
        rules=Hex(rows, columns, np.empty_like(cells)),
        first_state=np.zeros(cells.size + 1, np.int8),
        tensor_shape=(2, rows, columns),
        encoding=stones_encoding(),
        binary_features=True,
        symmetries=board_symmetries(2, [(side, side) for side in (cells, cells[::-1])]),
    )


class Hex(NamedTuple):
    rows: int
    columns: int
    group: np.ndarray  # scratch, int64 [cells]

    def to_move(self, state: np.ndarray) -> int:
        return state[-1]

    def play(self, state: np.ndarray, action: int, rewards: np.ndarray) -> None:
        state[action] = state[-1] + 1
        won = joins_edges(self, state, action, self.group)
        end_move(state, rewards, won, int(won))

    def legal_actions(self, state: np.ndarray, mask: np.ndarray) -> None:
        mark_empty(state, mask)

    def observe(self, state: np.ndarray, player: int, tensor: np.ndarray) -> None:
        write_stones(state, player, tensor)


@inlined
def joins_edges(shape: Hex, board: np.ndarray, cell: int, group: np.ndarray) -> bool:
    """Flood the stone's group, listing it in `group` and negating its cells meanwhile to mark them."""
    stone = board[cell]
    last = shape.rows - 1 if stone == 1 else shape.columns - 1
    near = far = False
    group[0], board[cell] = cell, -stone
    flooded, size = 0, 1
    while flooded < size:
        row, column = divmod(group[flooded], shape.columns)
        flooded += 1
        along = row if stone == 1 else column
        near, far = near or along == 0, far or along == last
        for down, right in NEIGHBOURS:
            neighbour = (row + down) * shape.columns + column + right
            inside = 0 <= row + down < shape.rows and 0 <= column + right < shape.columns
            if inside and board[neighbour] == stone:
                group[size], board[neighbour] = neighbour, -stone
                size += 1
    for member in group[:size]:
        board[member] = stone
    return near and far
