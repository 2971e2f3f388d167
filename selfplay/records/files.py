"""Finding, reading and writing files of records. A file's suffix says its format."""

import glob
import importlib
import importlib.util
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, cast

from selfplay.errors import InputError
from selfplay.games.base import Game, OpenSpielForm
from selfplay.games.notation.go_notation import GoNotation
from selfplay.records.record import BadRecord, Record

MOST_BYTES = 128 * 2**20
"""Of all the files that one job names."""

_MODULES = {".sgf": "sgf", ".pgn": "pgn", ".jsonl": "json_lines", ".ndjson": "json_lines"}


class Format(Protocol):
    def split(self, data: bytes) -> Iterable[Any]:
        """A file's games."""

    def parse(self, one: Any, game: OpenSpielForm, /) -> Record:
        """One of those, checked against the rules."""

    def encode(self, record: Record, game: OpenSpielForm) -> bytes:
        """Games can follow each other in a file."""


def format_of(path: Path, game: Game) -> Format:
    suffix, form = path.suffix.lower(), game.openspiel
    if suffix not in _MODULES:
        raise InputError(f"{path} must end in .sgf for Go, .pgn for chess, or .jsonl for any game.")
    if suffix == ".sgf":
        if form.rules.get_type().short_name != "go":
            raise InputError(f"{path}: SGF is for go. For {game.spec.name}, take .jsonl.")
        GoNotation.of(form.rules)
    if suffix == ".pgn":
        if game.spec.name != "chess":
            raise InputError(f"{path}: PGN is for standard chess. For {game.spec.name}, take .jsonl.")
        if importlib.util.find_spec("chess") is None:
            raise InputError(f"{path}: PGN needs python-chess. Install it with `pip install chess`.")
    return cast(Format, importlib.import_module(f"selfplay.records.{_MODULES[suffix]}"))


def find_files(pattern: str) -> list[Path]:
    """A file, a folder with all the record files under it, or a pattern with * and **."""
    pattern, found = os.path.expanduser(pattern), []
    for name in [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True):
        # As in a shell, hidden files are passed over: macOS leaves one beside each file that it zips.
        inside = glob.glob(os.path.join(glob.escape(name), "**"), recursive=True)
        found += [Path(each) for each in inside if Path(each).suffix.lower() in _MODULES]
        found += [Path(name)] if name == pattern or Path(name).suffix.lower() in _MODULES else []
    if not (files := sorted({path.absolute() for path in found if path.is_file()})):
        raise InputError(f"There is no file of records (.sgf, .pgn or .jsonl) at {pattern}.")
    return files


def read_records(
    paths: list[Path], game: Game, on_bad: Callable[[BadRecord], None] | None = None
) -> Iterator[Record]:
    """A bad game, or a file that cannot be split into games, is raised unless there is `on_bad`."""
    formats = [format_of(path, game) for path in paths]
    if game.openspiel.sampled_chance:
        raise InputError(f"{game.spec.name} does not say what chance drew, so its games cannot be replayed.")
    if sum(path.stat().st_size for path in paths) > MOST_BYTES:
        raise InputError(f"The files of records hold over {MOST_BYTES // 2**20} MiB. Name fewer.")

    @contextmanager
    def naming(place: str) -> Iterator[None]:
        try:
            yield
        except BadRecord as error:
            named = BadRecord(f"{place}: {error}.")
            if on_bad is None:
                raise named from None
            on_bad(named)

    for path, kind in zip(paths, formats, strict=True):
        try:
            data = path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        games = []
        with naming(str(path)):
            if not (games := list(kind.split(data))):
                raise BadRecord("it holds no game")
        for number, one in enumerate(games, 1):
            with naming(f"{path}, game {number}"):
                yield kind.parse(one, game.openspiel)


@contextmanager
def writing_records(path: Path, game: Game, force: bool) -> Iterator[Callable[[Record], None]]:
    """Refuses the file before any game is played."""
    kind = format_of(path, game)
    if not force and path.is_file() and path.stat().st_size:
        raise InputError(f"{path} exists. Choose another name, or add --force.")
    try:
        file = path.open("wb")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None

    def write(record: Record) -> None:
        file.write(kind.encode(record, game.openspiel))

    with file:
        yield write
