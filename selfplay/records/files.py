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
from selfplay.records.unpacking import UNPACKING_ERRORS, content_suffix, decompressed, is_archive, members

MOST_BYTES = 128 * 2**20
"""Of all the files that one job names, once unpacked."""

_MODULES = {".sgf": "sgf", ".pgn": "pgn", ".jsonl": "json_lines", ".ndjson": "json_lines"}


class Format(Protocol):
    def split(self, data: bytes) -> Iterable[Any]:
        """A file's games."""

    def parse(self, one: Any, game: OpenSpielForm, /) -> Record:
        """One of those, checked against the rules."""

    def encode(self, record: Record, game: OpenSpielForm) -> bytes:
        """Games can follow each other in a file."""


def format_of(path: Path, game: Game) -> Format:
    suffix, form = content_suffix(path), game.openspiel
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
    """A file, a folder with all that is under it, or a pattern with * and **. A hidden folder is not entered."""
    pattern, found = os.path.expanduser(pattern), set()
    for name in [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True):
        under = os.path.join(glob.escape(name), "**")
        found |= set(filter(os.path.isfile, (name, *glob.glob(under, recursive=True))))
        found |= set(glob.glob(os.path.join(under, ".*"), recursive=True))
    paths = sorted(Path(each).absolute() for each in found)
    if not any(map(_may_hold_records, paths)):
        raise InputError(
            f"There is no file of records at {pattern}. Those are .sgf, .pgn and .jsonl, "
            "also as .gz, .bz2, .xz or .zst, or in a .zip or .tar."
        )
    return paths


def _may_hold_records(path: Path, in_archive: bool = False) -> bool:
    """A hidden file does not: macOS leaves one beside each file that it packs."""
    is_known = content_suffix(path) in _MODULES or (is_archive(path) and not in_archive)
    return is_known and not path.name.startswith(".")


def read_records(
    paths: list[Path],
    game: Game,
    on_bad: Callable[[BadRecord], None] | None = None,
    on_other_file: Callable[[Path], None] = lambda path: None,
) -> Iterator[Record]:
    """A bad game, or a file that cannot be split into games, is raised unless there is `on_bad`."""
    if game.openspiel.sampled_chance:
        raise InputError(f"{game.spec.name} does not say what chance drew, so its games cannot be replayed.")

    @contextmanager
    def naming(place: object) -> Iterator[None]:
        try:
            yield
        except BadRecord as error:
            named = BadRecord(f"{place}: {error}.")
            if on_bad is None:
                raise named from None
            on_bad(named)

    contents, room = [], MOST_BYTES
    for path in paths:
        with naming(path):
            for name, data in _unpack(path, on_other_file):
                contents.append((name, format_of(name, game), data))
                if (room := room - len(data)) < 0:
                    raise InputError(f"The files of records hold over {MOST_BYTES // 2**20} MiB. Name fewer.")
    for name, kind, data in contents:
        games = []
        with naming(name):
            if not (games := list(kind.split(data))):
                raise BadRecord("it holds no game")
        for number, one in enumerate(games, 1):
            with naming(f"{name}, game {number}"):
                yield kind.parse(one, game.openspiel)


def _unpack(path: Path, on_other_file: Callable[[Path], None]) -> Iterator[tuple[Path, bytes]]:
    if not _may_hold_records(path):
        on_other_file(path)
        return
    try:
        for name, file in members(path):
            if _may_hold_records(name, in_archive=True):
                yield name, decompressed(name, file).read(MOST_BYTES + 1)
            else:
                on_other_file(name)
    except UNPACKING_ERRORS as error:
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        raise BadRecord(f"it cannot be unpacked ({error})") from None


@contextmanager
def writing_records(path: Path, game: Game, force: bool) -> Iterator[Callable[[Record], None]]:
    """Refuses the file before any game is played."""
    kind = format_of(path, game)
    if path.suffix.lower() not in _MODULES:
        raise InputError(f"{path}: records are written uncompressed. Leave out {path.suffix}.")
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
