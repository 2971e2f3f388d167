"""GNU Backgammon, playing without the cube."""

import functools
import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pyspiel

from evaluation.players.engines.engine import Engine
from selfplay.errors import InputError
from selfplay.games import Game

MOST_PLIES = 4
_BAR = 24
_REMEMBERED_TURNS = 8192  # so that the second half of a double gets the answer that the first one got

Board = list[list[int]]
"""As gnubg has it: the opponent's checkers, then the mover's, each from its own ace point up to the bar."""


class Gnubg(Engine):
    """gnubg moves a whole turn, where OpenSpiel plays doubles as two actions of two checkers each."""

    plays = "backgammon"

    def __init__(self, name: str, game: Game, seconds: float) -> None:
        super().__init__(name, game, seconds)
        if not (given := re.fullmatch(rf"gnubg(?::([0-{MOST_PLIES}]))?", name)):
            raise InputError(f"{name}: the plies after the colon must be from 0 to {MOST_PLIES}.")
        if self.parameters["hyper_backgammon"]:
            raise InputError(f"{name} is offered for standard backgammon, not {game.spec.name}.")
        script = Path(__file__).with_name("gnubg_script.py")
        self.command = ["gnubg", "--tty", "--quiet", "--no-rc", f"--python={script}"]
        self._plies = int(given[1] or 0)
        # In a match to one point gammons count for nothing. Length 0 is play for money.
        self._match_length = int(self.parameters["scoring_type"] == "winloss_scoring")
        self._ask = functools.lru_cache(_REMEMBERED_TURNS)(self._best_move)

    def set_up(self) -> None:
        self.choose(self.game.openspiel.rules.new_initial_state().child(0))

    def choose(self, state: pyspiel.State) -> int:
        legal, history = state.legal_actions(), state.history()
        if len(legal) == 1:
            return legal[0]
        if state.full_history()[-1].player != state.current_player():
            return self._turn(state)[0]
        before = state.get_game().new_initial_state()
        for action in history[:-1]:
            before.apply_action(action)
        return self._turn(before)[1]

    def _turn(self, state: pyspiel.State) -> list[int]:
        board, dice = _position(state, state.current_player())
        steps = self._ask(json.dumps([board, dice, self._plies, self._match_length]))
        turn = _actions(state, Counter(start for start, _ in steps), _after(board, steps))
        if turn is None:
            raise self.process.error(f"played the illegal move {steps} with {dice} in {board}")
        return turn

    def _best_move(self, question: str) -> list[tuple[int, int]]:
        """Where each checker starts and ends. Off the board is below 0."""
        self.process.send(question)
        while not (line := self.process.read()).startswith("move "):
            pass
        points = json.loads(line.removeprefix("move "))
        return [(start - 1, end - 1) for start, end in zip(points[::2], points[1::2], strict=True) if start]


def _position(state: pyspiel.State, player: int) -> tuple[Board, list[int]]:
    """Read from OpenSpiel's tensor, in which player 0 moves up the points and player 1 down."""
    tensor = np.array(state.observation_tensor(player))
    units = tensor[:192].reshape(2, 24, 4)
    own, other = units @ [1, 2, 3, 1] + 3 * (units[..., 3] > 0)
    own, other = (own, other[::-1]) if player else (own[::-1], other)
    board = np.array([[*other, tensor[195]], [*own, tensor[192]]], np.int64)
    return board.tolist(), tensor[198:].astype(np.int64).tolist()


def _after(board: Board, steps: list[tuple[int, int]]) -> Board:
    other, own = map(list, board)
    for start, end in steps:
        own[start] -= 1
        if end >= 0:
            own[end] += 1
            other[_BAR] += other[23 - end]
            other[23 - end] = 0
    return [other, own]


def _actions(state: pyspiel.State, starts: Counter[int], wanted: Board) -> list[int] | None:
    """Legal actions that finish the turn on the wanted board, by moving checkers from `starts`."""
    player = state.current_player()
    for action in state.legal_actions():
        # An action's two digits in base 26 are the points that it moves from, 24 for the bar and 25 for none.
        digits = [digit for digit in divmod(action % 26**2, 26) if digit <= _BAR]
        used = [digit if player or digit == _BAR else 23 - digit for digit in digits]
        if any(starts[point] < used.count(point) for point in used):
            continue
        child = state.child(action)
        if child.current_player() != player:
            if _position(child, player)[0] == wanted:
                return [action]
        elif rest := _actions(child, starts - Counter(used), wanted):
            return [action, *rest]
    return None
