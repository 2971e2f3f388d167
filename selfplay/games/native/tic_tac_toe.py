"""Tic-tac-toe. An action is a cell."""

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
    square_symmetries,
    write_stones,
)
from selfplay.kernels import kernel


def rules(parameters: dict[str, Any]) -> Rules:
    return Rules(
        shape=Shape(3, 3, line=3),
        step=step,
        observe=observe,
        read_cells=lambda planes, movers: planes[:, 2] + 2 * planes[:, 1],
        symmetries=[(cells, cells) for cells in square_symmetries(3)],
    )


@kernel
def step(shape: Shape, boards: np.ndarray, moves: Moves) -> None:
    for move, cell in enumerate(moves.actions):
        board = boards[moves.into[move]]
        copy_board(boards[moves.slots[move]], board)
        board[cell] = board[-1] + 1
        won = completes_line(shape, board, cell // 3, cell % 3)
        end_move(board, moves, move, won or is_full(board[:-1]), int(won))


@kernel
def observe(
    shape: Shape, boards: np.ndarray, slots: np.ndarray, features: np.ndarray, mask: np.ndarray
) -> None:
    for row, slot in enumerate(slots):
        write_stones(boards[slot], features[row])
        mark_empty(boards[slot], mask[row])
