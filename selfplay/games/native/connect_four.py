"""Connect Four on any board. An action is a column, and row 0 is the bottom."""

from typing import Any

import numpy as np

from selfplay.games.native.board import (
    Moves,
    Rules,
    Shape,
    completes_line,
    copy_board,
    end_move,
    is_full,
    mark_empty,
    write_stones,
)
from selfplay.kernels import AHEAD, kernel, prefetch


def rules(parameters: dict[str, Any]) -> Rules | None:
    shape = Shape(parameters["rows"], parameters["columns"], parameters["x_in_row"])
    if parameters["egocentric_obs_tensor"] or min(shape) < 1:
        return None
    cells = np.arange(shape.rows * shape.columns).reshape(shape.rows, shape.columns)
    return Rules(
        shape=shape,
        step=step,
        observe=observe,
        read_cells=lambda planes, movers: planes[:, 0] + 2 * planes[:, 1],
        symmetries=[(side.ravel(), side[0]) for side in (cells, cells[:, ::-1])],
        stones_fall=True,
    )


@kernel
def step(shape: Shape, boards: np.ndarray, moves: Moves) -> None:
    for move, column in enumerate(moves.actions):
        soon = min(move + AHEAD, len(moves.actions) - 1)
        prefetch(boards, moves.slots[soon], 0, 2)
        prefetch(boards, moves.into[soon], 0, 2)
        board = boards[moves.into[move]]
        copy_board(boards[moves.slots[move]], board)
        row = 0
        for below in range(shape.rows - 1):
            row += board[below * shape.columns + column] != 0
        board[row * shape.columns + column] = board[-1] + 1
        won = completes_line(shape, board, row, column)
        end_move(board, moves, move, won or is_full(board[-1 - shape.columns : -1]), int(won))


@kernel
def observe(
    shape: Shape, boards: np.ndarray, slots: np.ndarray, features: np.ndarray, mask: np.ndarray
) -> None:
    for row, slot in enumerate(slots):
        write_stones(boards[slot], features[row])
        mark_empty(boards[slot, -1 - shape.columns : -1], mask[row])
