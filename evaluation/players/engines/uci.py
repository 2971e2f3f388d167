"""A chess engine, over the Universal Chess Interface."""

import re

import pyspiel

from evaluation.players.engines.engine import Engine, command_in
from selfplay.errors import InputError, did_you_mean
from selfplay.games import Game
from selfplay.games.notation.chess_notation import uci_action, uci_moves

_LIMITS = ("depth", "nodes", "movetime")
_USUAL_LIMIT = "nodes 10000"
_SETTING = re.compile(r"(\w[\w ]*)=(.*)")
_OPTION = re.compile(r"option name (.+?) type (?:spin .*min (-?\d+) max (-?\d+))?")


class UciEngine(Engine):
    """Words of the form NAME=VALUE at the end of the command limit its search, or set its options."""

    plays = "chess"

    def __init__(self, name: str, game: Game, seconds: float) -> None:
        super().__init__(name, game, seconds)
        if self.parameters.get("chess960"):
            raise InputError(f"{name} is offered for standard chess, not {game.spec.name}.")
        self.command = command_in(name)
        self._options: dict[str, str] = {}
        while len(self.command) > 1 and (setting := _SETTING.fullmatch(self.command[-1])):
            self._options = {setting[1].lower(): setting[2]} | self._options
            self.command.pop()
        limits = {key: self._options.pop(key) for key in _LIMITS if key in self._options}
        for key, value in limits.items():
            if not re.fullmatch(r"[1-9]\d{0,11}", value):
                raise InputError(f"{name}: {key} must be a whole number above 0, not '{value}'.")
        self._limit = " ".join(f"{key} {value}" for key, value in limits.items()) or _USUAL_LIMIT

    def set_up(self) -> None:
        lines = self._ask("uci", until="uciok")
        offered = {option[1].lower(): option for line in lines if (option := _OPTION.match(line))}
        for key, value in self._options.items():
            # An engine would ignore both mistakes, and play at its full strength.
            if key not in offered:
                raise InputError(
                    f"{self.name} has no option '{key}'.{did_you_mean(key, [*offered, *_LIMITS])}"
                )
            spelling, low, high = offered[key].groups()
            if low and not (re.fullmatch(r"-?\d{1,12}", value) and int(low) <= int(value) <= int(high)):
                raise InputError(f"{self.name}: {spelling} must be from {low} to {high}, not '{value}'.")
            self.process.send(f"setoption name {spelling} value {value}")
        self.process.send("ucinewgame")
        self._ask("isready", until="readyok")

    def choose(self, state: pyspiel.State) -> int:
        played = " ".join(uci_moves(state))
        self.process.send(f"position startpos moves {played}" if played else "position startpos")
        move = "".join(self._ask(f"go {self._limit}", until="bestmove")[-1].split()[1:2])
        if (action := uci_action(state, move)) is None:
            raise self.process.error(f"played the illegal move '{move:.60}' in {state}")
        return action

    def _ask(self, command: str, until: str) -> list[str]:
        self.process.send(command)
        lines = [self.process.read()]
        while not lines[-1].startswith(until):
            lines.append(self.process.read())
        return lines
