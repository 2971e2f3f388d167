"""What the two formats share: quoted texts, numbers, lists in braces and the header."""

import itertools
import math
import re
from collections.abc import Callable
from typing import TypeVar

from selfplay.errors import InputError

T = TypeVar("T")

# Commas only ever separate, so they count as white space. A lone quote is one that is never closed.
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[^\s{}",]+|[{}"]', re.DOTALL)
_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_RATIO = re.compile(r"([+-]?\d+)/(\d+)", re.ASCII)
_VERSIONS = {"EFG": "2", "NFG": "1"}


class Tokens:
    """Each method takes what it reads, or raises `InputError` with the line. `what` names it for that message."""

    def __init__(self, path: str, text: str) -> None:
        self._path, self._text = path, text
        self._tokens = [*_TOKEN.findall(text), ""]
        self._taken = 0

    @property
    def next(self) -> str:
        """Empty at the end of the file."""
        return self._tokens[self._taken]

    def fault(self, problem: str) -> InputError:
        """Blames the line of the token last taken."""
        index = min(self._taken, len(self._tokens) - 1) - 1
        token = next(itertools.islice(_TOKEN.finditer(self._text), max(index, 0), None), None)
        line = 1 + self._text.count("\n", 0, token.start() if token else 0)
        return InputError(f"{self._path}, line {line}: {problem}.")

    def _take(self) -> str:
        self._taken += 1
        return self._tokens[self._taken - 1]

    def _unexpected(self, token: str, what: str) -> InputError:
        found = {"": "the file ends", '"': "found a quote that is never closed"}.get(token)
        return self.fault(f"expected {what}, but {found or f'found {token[:40]!r}'}")

    def one_of(self, words: tuple[str, ...], what: str) -> str:
        if (token := self._take()) not in words:
            raise self._unexpected(token, what)
        return token

    def text(self, what: str) -> str:
        token = self._take()
        if len(token) < 2 or token[0] != '"':
            raise self._unexpected(token, f"{what} in double quotes")
        return token[1:-1].replace('\\"', "'")  # OpenSpiel knows no escapes

    def optional_text(self, what: str) -> str:
        return self.text(what) if self.next.startswith('"') else ""

    def whole(self, what: str, signed: bool = False) -> int:
        token = self._take()
        digits = token.removeprefix("-") if signed else token
        if not (digits.isascii() and digits.isdecimal() and len(token) < 100):
            raise self._unexpected(token, what)
        return int(token)

    def number(self, what: str) -> float:
        token = self._take()
        ratio = _RATIO.fullmatch(token)
        if not ratio and not _DECIMAL.fullmatch(token):
            raise self._unexpected(token, f"{what}, such as 2, -0.5 or 1/3")
        try:
            value = int(ratio[1]) / int(ratio[2]) if ratio else float(token)
        except (ArithmeticError, ValueError):
            value = math.inf
        if not math.isfinite(value):
            raise self.fault(f"{token[:40]} is not a finite number")
        return value

    def listed(self, read: Callable[[], T], what: str) -> list[T]:
        self.one_of(("{",), f"'{{' before {what}")
        return self.until_closed(read)

    def until_closed(self, read: Callable[[], T]) -> list[T]:
        items = []
        while self.next != "}":
            items.append(read())
        self._take()
        return items

    def payoffs(self, players: int) -> list[float]:
        """Up to the closing brace."""
        payoffs = self.until_closed(lambda: self.number("'}' or a payoff"))
        if len(payoffs) != players:
            raise self.fault(f"an outcome needs one payoff for each of {players} players, not {len(payoffs)}")
        return payoffs

    def header(self, form: str) -> int:
        """Reads up to the players' names, and returns how many there are."""
        if "\0" in self.next:
            raise self.fault("this is not UTF-8 text. Save it as that")
        found = self.one_of(tuple(_VERSIONS), f"a Gambit file, which starts with {form}")
        if found != form:
            raise self.fault(f"this is an {found} file. Load it with {found.lower()}_game")
        self.one_of((_VERSIONS[form],), f"the version, {_VERSIONS[form]}")
        self.one_of(("R", "D"), "R or D")
        self.text("the game's title")
        players = self.listed(lambda: self.text("'}' or a player's name"), "the players' names")
        if not players:
            raise self.fault("the game has no players")
        return len(players)

    def end(self, what: str) -> None:
        self.one_of(("",), f"the end of the file after {what}")


def plain_header(form: str, players: int) -> str:
    names = " ".join(f'"{player + 1}"' for player in range(players))
    return f'{form} {_VERSIONS[form]} R "" {{ {names} }}'
