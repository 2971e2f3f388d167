"""Hex on any board. An action is a cell. The first player joins top to bottom, the second left to right."""

from typing import Any

import numpy as np

from selfplay.games.native.board import Moves, Rules, Shape, copy_board, end_move, mark_empty, write_stones
from selfplay.kernels import inlined, kernel

NEIGHBOURS = ((-1, 0), (-1, 1), (0, 1), (1, 0), (1, -1), (0, -1))


def rules(parameters: dict[str, Any]) -> Rules | None:
    shape = Shape(parameters["num_rows"], parameters["num_cols"])
    if parameters["swap"] or parameters["plain_obs_tensor"] or min(shape.rows, shape.columns) < 2:
        return None
    cells = np.arange(shape.rows * shape.columns)
    return Rules(
        shape=shape,
        step=lambda shape, boards, moves: step(shape, boards, moves, np.empty_like(cells)),
        observe=observe,
        # OpenSpiel has a plane per owner and edge reached, on either side of the plane of empty cells.
        read_cells=lambda planes, movers: planes[:, 5:].sum(axis=1) + 2 * planes[:, :4].sum(axis=1),
        symmetries=[(side, side) for side in (cells, cells[::-1])],
    )


@inlined
def joins_edges(shape: Shape, board: np.ndarray, cell: int, group: np.ndarray) -> bool:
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


@kernel
def step(shape: Shape, boards: np.ndarray, moves: Moves, scratch: np.ndarray) -> None:
    for move, cell in enumerate(moves.actions):
        board = boards[moves.into[move]]
        copy_board(boards[moves.slots[move]], board)
        board[cell] = board[-1] + 1
        won = joins_edges(shape, board, cell, scratch)
        end_move(board, moves, move, won, int(won))


@kernel
def observe(
    shape: Shape, boards: np.ndarray, slots: np.ndarray, features: np.ndarray, mask: np.ndarray
) -> None:
    for row, slot in enumerate(slots):
        write_stones(boards[slot], features[row])
        mark_empty(boards[slot], mask[row])
