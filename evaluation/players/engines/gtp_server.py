"""A policy as a Go engine: the other end of the Go Text Protocol."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from inspect import signature
from typing import NamedTuple

import numpy as np
import pyspiel
from sgfmill import ascii_boards
from sgfmill.boards import Board

from selfplay.games import Game, load_game
from selfplay.games.encodings import encoding_of
from selfplay.games.notation.go_notation import COLOURS, GoNotation, Point, result_text
from selfplay.masks import sample_actions
from selfplay.policies.policy import Policy
from selfplay.search import SearchPolicy

_SLOT = np.arange(1)
_COMMENT_OR_CONTROL = re.compile(r"#.*|[\x00-\x08\x0a-\x1f\x7f\ufeff]")


class _Failure(Exception):
    """Its message is the answer."""


class _Position(NamedTuple):
    board: Board
    state: pyspiel.State
    action: int | None = None
    """That led here. None at the start, and after a handicap."""


class GtpServer:
    """The controller decides when a game is over and who moves, so play goes on where OpenSpiel's game would end."""

    def __init__(
        self, game: Game, make_policy: Callable[[Game], Policy], version: str, seed: int = 0
    ) -> None:
        """`make_policy` is given a game that differs from `game` in its komi and its length."""
        self._go, self._make_policy = GoNotation.of(game.openspiel.rules), make_policy
        self._encoding = encoding_of(game).name
        self._rng = np.random.default_rng(seed)
        self._game, self._policy = self._load(self._go.komi)
        self._rules = self._game.openspiel.rules
        self._clear()
        self._commands: dict[str, Callable[..., str | None]] = {
            "protocol_version": lambda: "2",
            "name": lambda: "selfplay",
            "version": lambda: version,
            "known_command": lambda name: str(name in self._commands).lower(),
            "list_commands": lambda: "\n".join(self._commands),
            "quit": lambda: None,
            "boardsize": self._boardsize,
            "clear_board": self._clear,
            "komi": self._komi,
            "fixed_handicap": self._fixed_handicap,
            "place_free_handicap": self._fixed_handicap,
            "set_free_handicap": self._set_handicap,
            "play": lambda colour, vertex: self._play(_player(colour), self._action(vertex)),
            "genmove": self._genmove,
            "undo": self._undo,
            "showboard": lambda: "\n" + ascii_boards.render_board(self._now.board),
            "final_score": lambda: result_text(self._now.board.area_score() - self._go.komi),
        }

    def answers(self, lines: Iterable[str]) -> Iterator[str]:
        """One for each command, up to `quit`."""
        for line in lines:
            if not (words := _COMMENT_OR_CONTROL.sub("", line).split()):
                continue
            number = words.pop(0) if words[0].isdecimal() else ""
            try:
                yield f"={number} {self._run(*words or ['']) or ''}\n\n"
            except _Failure as failure:
                yield f"?{number} {failure}\n\n"
            if words == ["quit"]:
                return

    def _run(self, name: str, *arguments: str) -> str | None:
        if name not in self._commands:
            raise _Failure("unknown command")
        try:
            signature(self._commands[name]).bind(*arguments)
        except TypeError:
            raise _Failure("syntax error") from None
        return self._commands[name](*arguments)

    @property
    def _now(self) -> _Position:
        return self._positions[-1]

    def _load(self, komi: float) -> tuple[Game, Policy]:
        # Long enough that a board full of stones, set up afresh, still leaves room for a whole game.
        size = self._go.size
        name = f"go(board_size={size},komi={komi:f},max_game_length={4 * size**2})"
        game = load_game(name, strict=False, encoding=self._encoding)
        return game, self._make_policy(game)

    def _clear(self) -> None:
        self._positions = [_Position(Board(self._go.size), self._rules.new_initial_state())]

    def _boardsize(self, size: str) -> None:
        if _number(size) != self._go.size:
            raise _Failure("unacceptable size")
        self._clear()

    def _komi(self, text: str) -> None:
        if (komi := _number(text)) != self._go.komi:
            self._go = self._go._replace(komi=komi)
            self._game, self._policy = self._load(komi)

    def _fixed_handicap(self, count: str) -> str:
        points = _star_points(int(_number(count)), self._go.size)
        vertices = [self._go.vertex(self._go.action(point)) for point in points]
        self._set_handicap(*vertices)
        return " ".join(vertices)

    def _set_handicap(self, *vertices: str) -> None:
        if not self._now.board.is_empty():
            raise _Failure("board not empty")
        points = {self._go.point(self._action(vertex)) for vertex in vertices}
        if None in points or not 2 <= len(points) == len(vertices) < self._go.size**2:
            raise _Failure("bad vertex list")
        board = Board(self._go.size)
        board.apply_setup(points, [], [])
        self._positions = [_Position(board, _replay(self._rules, self._go.setup(board, "w")))]

    def _action(self, vertex: str) -> int:
        try:
            return self._go.action(self._go.parse(vertex))
        except ValueError:
            raise _Failure("invalid vertex") from None

    def _turn(self, player: int) -> pyspiel.State:
        """The state with this player to move. Where OpenSpiel has no such state, the stones are set up afresh."""
        if self._now.state.current_player() == player:
            return self._now.state
        return _replay(self._rules, self._go.setup(self._now.board, COLOURS[player]))

    def _play(self, player: int, action: int) -> None:
        state = self._turn(player)
        if action not in state.legal_actions():
            raise _Failure("illegal move")
        self._positions.append(_Position(self._board_after(player, action), state.child(action), action))

    def _board_after(self, player: int, action: int) -> Board:
        board = self._now.board.copy()
        if point := self._go.point(action):
            board.play(*point, COLOURS[player])
        return board

    def _undo(self) -> None:
        if len(self._positions) == 1:
            raise _Failure("cannot undo")
        self._positions.pop()

    def _genmove(self, colour: str) -> str:
        player, passing = _player(colour), self._go.pass_action
        history = self._turn(player).history()
        # A pass that only the set-up made would let it end the game, and win with one stone on the board.
        invented = history[-1:] == [passing] and self._now.action != passing
        earlier = [position.board.board for position in self._positions]
        allowed = (
            action
            for action in self._ranked(history)
            if (not invented if action == passing else self._board_after(player, action).board not in earlier)
        )
        self._play(player, action := next(allowed, passing))
        return self._go.vertex(action)

    def _ranked(self, history: list[int]) -> list[int]:
        """The legal actions, the policy's choice first."""
        policy = self._policy
        state = _replay(self._game.openspiel.rules, history)
        states = self._game.hold([state])
        if isinstance(policy, SearchPolicy):
            found = policy.analyze(states, _SLOT)
            prior, shares, choice = found.prior[0], found.policy[0], found.action[0]
        else:
            prior = shares = policy.probabilities(states, _SLOT)[0]
            choice = sample_actions(shares[None], self._rng)[0]
        return sorted(state.legal_actions(), key=lambda each: (each != choice, -shares[each], -prior[each]))


def _replay(rules: pyspiel.Game, history: list[int]) -> pyspiel.State:
    state = rules.new_initial_state()
    for action in history:
        state.apply_action(action)
    return state


def _star_points(count: int, size: int) -> list[Point]:
    """Where the protocol puts a handicap."""
    if size < 7 or not 2 <= count <= (9 if size > 7 and size % 2 else 4):
        raise _Failure("invalid number of stones")
    low, middle = 2 + (size >= 13), size // 2
    high = size - 1 - low
    corners = [(low, low), (high, high), (high, low), (low, high)]
    sides = [(middle, low), (middle, high), (low, middle), (high, middle)]
    centre = [(middle, middle)] * (count > 4 and count % 2)
    return (corners + sides)[: count - len(centre)] + centre


def _player(colour: str) -> int:
    if colour.lower() not in ("b", "black", "w", "white"):
        raise _Failure("invalid color")
    return COLOURS.index(colour[0].lower())


def _number(text: str) -> float:
    try:
        if math.fabs(number := float(text)) < 1e6:
            return number
    except ValueError:
        pass
    raise _Failure("syntax error")
