"""Othello. An action is a cell, or 64 to pass. Moves are found on bitboards, with bit i for cell i."""

from typing import Any

import numpy as np

from selfplay.games.native.board import (
    STONE_PLANES,
    Moves,
    Rules,
    Shape,
    copy_board,
    end_move,
    square_symmetries,
    write_stones,
)
from selfplay.kernels import inlined, kernel

PASS = 64
Bits = np.uint64
ONE, INNER_COLUMNS = Bits(1), Bits(0x7E7E7E7E7E7E7E7E)
STRIDES = (Bits(1), Bits(7), Bits(8), Bits(9))


def rules(parameters: dict[str, Any]) -> Rules:
    return Rules(
        shape=Shape(8, 8),
        step=step,
        observe=observe,
        read_cells=lambda planes, movers: (
            planes[:, 1] * (1 + movers[:, None]) + planes[:, 2] * (2 - movers[:, None])
        ),
        symmetries=[(cells, np.append(cells, PASS)) for cells in square_symmetries(8)],
        first_stones={27: 2, 28: 1, 35: 1, 36: 2},
        planes=(*STONE_PLANES, "where the mover can place a stone", "where the opponent could"),
    )


@inlined
def stones_of(board: np.ndarray, player: int) -> Bits:
    bits = Bits(0)
    for cell in range(64):
        bits |= Bits(board[cell] == player + 1) << Bits(cell)
    return bits


@inlined
def runs(start: Bits, other: Bits, stride: Bits) -> tuple[Bits, Bits]:
    """The opponent's stones in unbroken runs from `start`, up the board and down it."""
    if stride != 8:  # a run cannot cross a side of the board
        other &= INNER_COLUMNS
    up, down = (start << stride) & other, (start >> stride) & other
    for _ in range(5):
        up |= (up << stride) & other
        down |= (down >> stride) & other
    return up, down


@inlined
def placements(own: Bits, other: Bits) -> Bits:
    ends = Bits(0)
    for stride in STRIDES:
        up, down = runs(own, other, stride)
        ends |= (up << stride) | (down >> stride)
    return ends & ~(own | other)


@inlined
def captures(placed: Bits, own: Bits, other: Bits) -> Bits:
    captured = Bits(0)
    for stride in STRIDES:
        up, down = runs(placed, other, stride)
        if (up << stride) & own:
            captured |= up
        if (down >> stride) & own:
            captured |= down
    return captured


@inlined
def lead(board: np.ndarray, player: int) -> int:
    stones = 0
    for cell in range(64):
        stones += int(board[cell] == player + 1) - int(board[cell] == 2 - player)
    return stones


@kernel
def step(shape: Shape, boards: np.ndarray, moves: Moves) -> None:
    for move, action in enumerate(moves.actions):
        board = boards[moves.into[move]]
        copy_board(boards[moves.slots[move]], board)
        mover = board[-1]
        own, other = stones_of(board, mover), stones_of(board, 1 - mover)
        if action != PASS:
            placed = ONE << Bits(action)
            gained = placed | captures(placed, own, other)
            own, other = own | gained, other & ~gained
            for cell in range(64):
                board[cell] = mover + 1 if (gained >> Bits(cell)) & ONE else board[cell]
        over = not placements(other, own) and not placements(own, other)
        end_move(board, moves, move, over, np.sign(lead(board, mover)) if over else 0)


@kernel
def observe(
    shape: Shape, boards: np.ndarray, slots: np.ndarray, features: np.ndarray, mask: np.ndarray
) -> None:
    for row, slot in enumerate(slots):
        board = boards[slot]
        write_stones(board, features[row])
        own, other = stones_of(board, board[-1]), stones_of(board, 1 - board[-1])
        legal, replies = placements(own, other), placements(other, own)
        # Where each side could play: mobility decides Othello, and a small network cannot work it out.
        for cell in range(64):
            features[row, 128 + cell] = mask[row, cell] = (legal >> Bits(cell)) & ONE
            features[row, 192 + cell] = (replies >> Bits(cell)) & ONE
        mask[row, PASS] = not legal
