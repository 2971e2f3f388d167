"""`network.inputs: lines`: an MLP for Connect Four that is told who holds each line, and where one is completed."""

from typing import TYPE_CHECKING

from selfplay.errors import InputError

if TYPE_CHECKING:
    from selfplay.games.base import GameSpec

KIND = "lines"
MOST_CELLS = 400


def winning_length(game: "GameSpec", is_mlp: bool) -> int:
    board = game.tensor_shape[1:]
    if not (is_mlp and 2 <= game.connect <= max(board) and board[0] * board[1] <= MOST_CELLS):
        raise InputError(
            f"network.inputs: lines is for an MLP on connect_four, with up to {MOST_CELLS} cells "
            "and a line that fits the board. Set it to plain."
        )
    return game.connect
