"""A policy as a Go engine: the other end of the Go Text Protocol."""

import functools
import math
import re
import time
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from inspect import signature
from typing import NamedTuple

import numpy as np
import pyspiel
from sgfmill import ascii_boards
from sgfmill.boards import Board

from evaluation.players.engines.clock import Clock, Pace
from selfplay.games import Game, load_game
from selfplay.games.history import state_after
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
        self,
        game: Game,
        make_policy: Callable[[Game, int], Policy],
        simulations: int,
        version: str,
        seed: int = 0,
    ) -> None:
        """`make_policy` gets a game that differs in its komi and its length, and up to `simulations`."""
        self._go, self._make_policy = GoNotation.of(game.openspiel.rules), functools.cache(make_policy)
        self._encoding = game.encoding.name
        self._rng = np.random.default_rng(seed)
        self._game = self._load(self._go.komi)
        self._rules = self._game.openspiel.rules
        self._make_policy(self._game, simulations)  # so that a refusal comes before the game
        self._pace, self._clock = Pace(simulations), Clock()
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
            "place_free_handicap": self._free_handicap,
            "set_free_handicap": self._set_handicap,
            "play": lambda colour, vertex: self._play(_player(colour), self._action(vertex)),
            "genmove": self._genmove,
            "kgs-genmove_cleanup": self._genmove,
            "time_settings": self._set_clock,
            "kgs-time_settings": self._set_kgs_clock,
            "time_left": self._time_left,
            "final_status_list": self._final_status,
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

    def _load(self, komi: float) -> Game:
        # Long enough that a board full of stones, set up afresh, still leaves room for a whole game.
        size = self._go.size
        name = f"go(board_size={size},komi={komi:f},max_game_length={4 * size**2})"
        return load_game(name, strict=False, encoding=self._encoding)

    def _clear(self) -> None:
        self._positions = [_Position(Board(self._go.size), self._rules.new_initial_state())]
        self._clocks = [copy(self._clock) for _ in COLOURS]

    def _boardsize(self, size: str) -> None:
        if _number(size) != self._go.size:
            raise _Failure("unacceptable size")
        self._clear()

    def _komi(self, text: str) -> None:
        if (komi := _number(text)) != self._go.komi:
            self._go = self._go._replace(komi=komi)
            self._game = self._load(komi)

    def _set_clock(self, main: str, period: str, stones: str) -> None:
        is_untimed = not _number(stones) and (_number(period) or not _number(main))
        self._clock = Clock() if is_untimed else Clock(_number(main), _number(period), int(_number(stones)))
        self._clocks = [copy(self._clock) for _ in COLOURS]
        if not is_untimed:
            self._pace.calibrate(lambda simulations: self._ranked([], simulations))

    def _set_kgs_clock(self, system: str, main: str = "0", period: str = "0", count: str = "0") -> None:
        if system not in ("none", "absolute", "byoyomi", "canadian"):
            raise _Failure("syntax error")
        self._set_clock(main, period, "1" if system == "byoyomi" else count)  # spare periods are never used

    def _time_left(self, colour: str, seconds: str, stones: str) -> None:
        self._clocks[_player(colour)].set(_number(seconds), int(_number(stones)))

    def _final_status(self, status: str) -> str:
        """By the rules that it trained under, whatever stands on the board is alive."""
        if status not in ("alive", "dead", "seki"):
            raise _Failure("syntax error")
        stones = self._now.board.list_occupied_points() if status == "alive" else []
        return " ".join(self._go.vertex(self._go.action(point)) for _, point in stones)

    def _fixed_handicap(self, count: str) -> str:
        if _number(count) > self._go.most_star_points:
            raise _Failure("invalid number of stones")
        return self._free_handicap(count)

    def _free_handicap(self, text: str) -> str:
        """The star points, and then whichever point is farthest from the edges and the other stones."""
        count, size = int(_number(text)), self._go.size
        if not 2 <= count < size**2:
            raise _Failure("invalid number of stones")
        points = self._go.star_points(min(count, self._go.most_star_points))

        def room(point: Point) -> float:
            to_edge = min(*point, size - 1 - max(point)) + 1
            return min([to_edge, *(math.dist(point, other) for other in points)])

        while len(points) < count:
            points.append(max((divmod(action, size) for action in range(size**2)), key=room))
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
        self._positions = [_Position(board, state_after(self._rules, self._go.setup(board, "w")))]

    def _action(self, vertex: str) -> int:
        try:
            return self._go.action(self._go.parse(vertex))
        except ValueError:
            raise _Failure("invalid vertex") from None

    def _turn(self, player: int) -> pyspiel.State:
        """The state with this player to move. Where OpenSpiel has no such state, the stones are set up afresh."""
        if self._now.state.current_player() == player:
            return self._now.state
        return state_after(self._rules, self._go.setup(self._now.board, COLOURS[player]))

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
        clock, began = self._clocks[player], time.monotonic()
        empty = self._go.size**2 - len(self._now.board.list_occupied_points())
        ranked = self._pace.within(clock.allowance(empty // 2), functools.partial(self._ranked, history))
        earlier = [position.board.board for position in self._positions]
        allowed = (
            action
            for action in ranked
            if (not invented if action == passing else self._board_after(player, action).board not in earlier)
        )
        self._play(player, action := next(allowed, passing))
        clock.spend(time.monotonic() - began)
        return self._go.vertex(action)

    def _ranked(self, history: list[int], simulations: int) -> list[int]:
        """The legal actions, the policy's choice first."""
        policy = self._make_policy(self._game, simulations)
        state = state_after(self._game.openspiel.rules, history)
        states = self._game.hold([state])
        if isinstance(policy, SearchPolicy):
            found = policy.analyze(states, _SLOT)
            prior, shares, choice = found.prior[0], found.policy[0], found.action[0]
        else:
            prior = shares = policy.probabilities(states, _SLOT)[0]
            choice = sample_actions(shares[None], self._rng)[0]
        return sorted(state.legal_actions(), key=lambda each: (each != choice, -shares[each], -prior[each]))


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
