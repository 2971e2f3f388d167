"""Error rates on solved positions: a table with the columns `set`, `history` and `best`."""

from __future__ import annotations

import csv
import hashlib
import io
import json
import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyspiel

from selfplay.errors import InputError
from selfplay.games import Game
from selfplay.games.history import decision_after
from selfplay.policies.policy import Policy

MAX_FILE_BYTES = 16 * 2**20
MAX_POSITIONS = 100_000
BATCH = 1024
DELIMITERS = "\t,;|"
COLUMNS = ("set", "history", "best")


@dataclass(frozen=True)
class SolvedPositions:
    game: Game
    sets: np.ndarray  # str [positions]
    histories: list[list[int]]
    best: list[list[int]]

    @classmethod
    def read(cls, game: Game, path: str | os.PathLike, source: bytes | None = None) -> SolvedPositions:
        """Read a file, or `source` as its content, and check every row against the rules."""
        rules = game.openspiel.rules
        sets: list[str] = []
        histories, best = [], []
        for line, row in _rows(path, _text(path, source)):
            if len(sets) == MAX_POSITIONS:
                raise InputError(f"{path} has more than {MAX_POSITIONS:,} positions.")
            try:
                history, moves = _actions(row, "history"), _actions(row, "best")
                _check(decision_after(rules, history), moves)
                if not row.get("set", "all"):
                    raise ValueError("its set is empty")
            except ValueError as error:
                raise InputError(f"{path}, line {line}: {error}.") from None
            sets.append(row.get("set", "all"))
            histories.append(history)
            best.append(moves)
        if not sets:
            raise InputError(f"{path} has a header and no positions.")
        return cls(game, np.array(sets), histories, best)

    @property
    def digest(self) -> str:
        """The same for the same positions, however the file is sorted or saved."""
        rows = sorted(zip(self.sets.tolist(), self.histories, map(sorted, self.best), strict=True))
        return hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:8]

    def error_rates(self, policy: Policy) -> dict[str, float]:
        """For each set, the mean probability of a move outside `best`."""
        errors = []
        for start in range(0, len(self.sets), BATCH):
            states = [
                decision_after(self.game.openspiel.rules, history)
                for history in self.histories[start : start + BATCH]
            ]
            table = policy.probabilities(self.game.hold(states), np.arange(len(states)))
            errors += [
                np.delete(row, best).sum() for row, best in zip(table, self.best[start:], strict=False)
            ]
        return {
            name: float(np.mean(errors, where=self.sets == name))
            for name in dict.fromkeys(self.sets.tolist())
        }


def _text(path: str | os.PathLike, source: bytes | None) -> str:
    try:
        if source is None:
            with Path(path).open("rb") as file:
                source = file.read(MAX_FILE_BYTES + 1)
        text = source[:MAX_FILE_BYTES].decode(json.detect_encoding(source))
    except OSError as error:
        raise InputError(f"Cannot read the positions in {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not text in UTF-8 or UTF-16. Save it as CSV or TSV in one of those."
        ) from None
    if len(source) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MiB.")
    return text


def _rows(path: str | os.PathLike, text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Line numbers and cells by column, from the header on. Titles above it and empty rows are passed over."""
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        rows = ([_as_it_looks(cell) for cell in cells] for cells in reader)
        try:
            titles = ([cell.lower() for cell in cells] for cells in rows)
            header = next((cells for cells in titles if {"history", "best"} <= set(cells)), None)
            if header is None:
                continue
            if any(header.count(column) > 1 for column in COLUMNS):
                raise InputError(f"{path}, line {reader.line_num}: a column is given twice.")
            for cells in rows:
                if any(cells[len(header) :]):
                    raise InputError(f"{path}, line {reader.line_num}: there are more cells than columns.")
                if any(cells) and not cells[0].startswith("#"):
                    yield reader.line_num, dict(zip(header, cells + [""] * len(header), strict=False))
            return
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}.") from None
    raise InputError(f"{path} has no header row that names the columns history and best.")


def _as_it_looks(cell: str) -> str:
    """Without what a reader cannot see: kinds of space, characters of no width, and how accents are composed."""
    visible = "".join(character for character in cell if unicodedata.category(character) != "Cf")
    return " ".join(unicodedata.normalize("NFC", visible).split())


def _actions(row: dict[str, str], column: str) -> list[int]:
    words = row[column].split()
    # A spreadsheet may save a lone action as 3.0 or 3,00.
    numbers = [re.fullmatch(r"([0-9]{1,9})(?:\.0+|,00+)?", word) for word in words]
    if not all(numbers):
        raise ValueError(f"{column} is {row[column][:60]!r}, not action numbers with spaces between them")
    return [int(number[1]) for number in numbers if number]


def _check(state: pyspiel.State, best: list[int]) -> None:
    if not best:
        raise ValueError("it names no best action")
    if illegal := set(best) - set(state.legal_actions()):
        raise ValueError(f"the best action {min(illegal)} is illegal after its history")
