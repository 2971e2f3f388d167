"""A chess engine, over the Universal Chess Interface."""

import math
import re
from collections.abc import Iterator
from itertools import chain

import pyspiel

from evaluation.players.engines.engine import Engine, command_in
from selfplay.errors import InputError, did_you_mean
from selfplay.games import Game
from selfplay.games.notation.chess_notation import uci_action, uci_moves

_LIMITS = ("depth", "nodes", "movetime")
_USUAL_LIMITS = {"nodes": "10000", "movetime": "2000"}  # the time is for an engine that counts no nodes
_SETTING = re.compile(r"(\w[\w .()-]*)=(.*)")
_OPTION = re.compile(r"option\s+name\s+(?P<name>.+?)\s+type\s+(?P<type>\w+)(?P<rest>.*)")
_NODES_SO_FAR = re.compile(r"info\s(?!string).*?\bnodes (\d+)")
_FIXED_CHOICES = {"check": ["true", "false"], "button": ["true"]}
_SWITCHES = {"yes": "true", "on": "true", "1": "true", "no": "false", "off": "false", "0": "false"}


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
        self._limits = limits or _USUAL_LIMITS

    def set_up(self) -> None:
        self.process.send("uci")
        offered = {each["name"].lower(): each for each in map(_OPTION.match, self._lines("uciok")) if each}
        # An engine ignores a setting that it does not understand, and plays at its full strength.
        for key in self._options.keys() - offered:
            raise InputError(f"{self.name} has no option '{key}'.{did_you_mean(key, [*offered, *_LIMITS])}")
        values = {key: self._checked(offered[key], value) for key, value in self._options.items()}
        needs_switch = "uci_elo" in values and "uci_limitstrength" in offered
        if needs_switch and values.setdefault("uci_limitstrength", "true") != "true":
            raise InputError(f"{self.name}: UCI_Elo is ignored unless UCI_LimitStrength is true.")
        for key, value in values.items():
            given = "" if offered[key]["type"] == "button" else f" value {value}"
            self.process.send(f"setoption name {offered[key]['name']}{given}")
        self.process.send("ucinewgame")
        self.process.send("isready")
        list(self._lines("readyok"))

    def _checked(self, option: re.Match[str], value: str) -> str:
        """The value as the engine spells it."""
        kind, rest = option["type"], option["rest"]
        if kind == "string":
            return value
        if kind == "spin":
            bounds = dict(re.findall(r"\b(min|max)\s+(-?\d+)", rest))
            low, high = bounds.get("min", "-inf"), bounds.get("max", "inf")
            if re.fullmatch(r"-?\d{1,12}", value) and float(low) <= int(value) <= float(high):
                return value
            raise InputError(f"{self.name}: {option['name']} must be from {low} to {high}, not '{value}'.")
        choices = _FIXED_CHOICES.get(kind) or re.split(r"\s+var\s+", rest)[1:]
        wanted = value.lower() if kind == "combo" else _SWITCHES.get(value.lower(), value.lower())
        for choice in choices:
            if choice.lower() == wanted:
                return choice
        raise InputError(f"{self.name}: {option['name']} must be one of {', '.join(choices)}, not '{value}'.")

    def choose(self, state: pyspiel.State) -> int:
        played = " ".join(uci_moves(state))
        self.process.send(f"position startpos moves {played}" if played else "position startpos")
        self.process.send(" ".join(["go", *chain.from_iterable(self._limits.items())]))
        most_nodes = float(self._limits.get("nodes", math.inf))
        for line in self._lines("bestmove"):
            # Some engines ignore this limit.
            if (searched := _NODES_SO_FAR.match(line)) and int(searched[1]) > most_nodes:
                self.process.send("stop")
                most_nodes = math.inf
        move = "".join(line.split()[1:2])
        if (action := uci_action(state, move)) is None:
            raise self.process.error(f"played the illegal move '{move:.60}' in {state}")
        return action

    def _lines(self, last: str) -> Iterator[str]:
        while not (line := self.process.read()).startswith(last):
            yield line
        yield line
