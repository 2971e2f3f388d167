"""Connect Four on any board. An action is a column, and row 0 is the bottom."""

from typing import Any, NamedTuple

import numpy as np

from selfplay.games.native.board import (
    board_symmetries,
    completes_line,
    end_move,
    is_full,
    mark_empty,
    stones_encoding,
    write_stones,
)
from selfplay.games.native.game import Definition


def define(parameters: dict[str, Any], encoding: str | None) -> Definition | None:
    rules = ConnectFour(parameters["rows"], parameters["columns"], parameters["x_in_row"])
    if parameters["egocentric_obs_tensor"] or min(rules) < 1:
        return None
    cells = np.arange(rules.rows * rules.columns).reshape(rules.rows, rules.columns)
    return Definition(
        rules=rules,
        first_state=np.zeros(cells.size + 1, np.int8),
        tensor_shape=(2, *cells.shape),
        encoding=stones_encoding(remark=", with the bottom row first"),
        binary_features=True,
        symmetries=board_symmetries(2, [(side.ravel(), side[0]) for side in (cells, cells[:, ::-1])]),
        connect=rules.line,
    )


class ConnectFour(NamedTuple):
    rows: int
    columns: int
    line: int

    def to_move(self, state: np.ndarray) -> int:
        return state[-1]

    def play(self, state: np.ndarray, action: int, rewards: np.ndarray) -> None:
        row = 0
        for below in range(self.rows - 1):
            row += state[below * self.columns + action] != 0
        state[row * self.columns + action] = state[-1] + 1
        won = completes_line(self, state, row, action)
        end_move(state, rewards, won or is_full(state[-1 - self.columns : -1]), int(won))

    def legal_actions(self, state: np.ndarray, mask: np.ndarray) -> None:
        mark_empty(state[-1 - self.columns : -1], mask)

    def observe(self, state: np.ndarray, player: int, tensor: np.ndarray) -> None:
        write_stones(state, player, tensor)
