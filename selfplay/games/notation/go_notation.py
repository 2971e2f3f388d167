"""Between OpenSpiel's Go and the points, vertices and boards of sgfmill, SGF and GTP."""

from collections.abc import Iterable
from typing import NamedTuple

import pyspiel
from sgfmill.boards import Board
from sgfmill.common import format_vertex, move_from_vertex

from selfplay.errors import InputError

Point = tuple[int, int]
"""Row and column, from the lower left."""
COLOURS = "bw"


class GoNotation(NamedTuple):
    size: int
    komi: float

    @classmethod
    def of(cls, rules: pyspiel.Game) -> "GoNotation":
        parameters = rules.get_parameters()
        if parameters["handicap"] > 1:
            raise InputError("GTP and SGF are offered for go without its handicap parameter.")
        return cls(parameters["board_size"], parameters["komi"])

    @property
    def pass_action(self) -> int:
        return self.size**2

    def action(self, point: Point | None) -> int:
        return self.pass_action if point is None else point[0] * self.size + point[1]

    def point(self, action: int) -> Point | None:
        return None if action == self.pass_action else divmod(action, self.size)

    def vertex(self, action: int) -> str:
        return format_vertex(self.point(action))

    def parse(self, vertex: str) -> Point | None:
        """Raises ValueError."""
        return move_from_vertex(vertex, self.size)

    def board(self, history: Iterable[int]) -> Board:
        board = Board(self.size)
        for turn, action in enumerate(history):
            if point := self.point(action):
                board.play(*point, COLOURS[turn % 2])
        return board

    @property
    def most_star_points(self) -> int:
        return 0 if self.size < 7 else 9 if self.size > 7 and self.size % 2 else 4

    def star_points(self, count: int) -> list[Point]:
        """Where GTP puts a handicap of up to `most_star_points`."""
        low, middle = 2 + (self.size >= 13), self.size // 2
        high = self.size - 1 - low
        corners = [(low, low), (high, high), (high, low), (low, high)]
        sides = [(middle, low), (middle, high), (low, middle), (high, middle)]
        centre = [(middle, middle)] * (count > 4 and count % 2)
        return (corners + sides)[: count - len(centre)] + centre

    def setup(self, board: Board, to_move: str) -> list[int]:
        """A history that puts these stones on the board. Any passes come early, and never two in a row."""
        black, white = (
            [self.action(point) for owner, point in board.list_occupied_points() if owner == colour]
            for colour in COLOURS
        )
        extra = int(to_move == "w")
        turns = max(len(white), len(black) - extra)
        history = [self.pass_action] * (2 * turns + extra)
        history[2 * (turns + extra - len(black)) :: 2] = black
        history[2 * (turns - len(white)) + 1 :: 2] = white
        return history


def result_text(lead: float) -> str:
    """Black's lead in points, as SGF and GTP write it."""
    return f"{'B' if lead > 0 else 'W'}+{abs(lead):g}" if lead else "0"
