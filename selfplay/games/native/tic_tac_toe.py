"""Tic-tac-toe. An action is a cell."""

from typing import Any, NamedTuple

import numpy as np

from selfplay.games.native.board import (
    board_symmetries,
    completes_line,
    end_move,
    is_full,
    mark_empty,
    square_symmetries,
    stones_encoding,
    write_stones,
)
from selfplay.games.native.game import Definition


def define(parameters: dict[str, Any], encoding: str | None) -> Definition:
    return Definition(
        rules=TicTacToe(),
        first_state=np.zeros(10, np.int8),
        tensor_shape=(2, 3, 3),
        encoding=stones_encoding(),
        binary_features=True,
        symmetries=board_symmetries(2, [(cells, cells) for cells in square_symmetries(3)]),
    )


class TicTacToe(NamedTuple):
    rows: int = 3
    columns: int = 3
    line: int = 3

    def to_move(self, state: np.ndarray) -> int:
        return state[-1]

    def play(self, state: np.ndarray, action: int, rewards: np.ndarray) -> None:
        state[action] = state[-1] + 1
        won = completes_line(self, state, action // 3, action % 3)
        end_move(state, rewards, won or is_full(state[:-1]), int(won))

    def legal_actions(self, state: np.ndarray, mask: np.ndarray) -> None:
        mark_empty(state, mask)

    def observe(self, state: np.ndarray, player: int, tensor: np.ndarray) -> None:
        write_stones(state, player, tensor)
