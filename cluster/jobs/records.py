"""Reading the records that a job names, into the one file that its run stores."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from selfplay.errors import InputError
from selfplay.games import Game
from selfplay.records import json_lines
from selfplay.records.decisions import count_decisions
from selfplay.records.files import read_records
from selfplay.records.record import BadRecord

_MOST_NAMED = 5


class GivenRecords(NamedTuple):
    content: bytes
    """JSON Lines of the games that can be learnt from."""
    positions: int
    note: str


def gather_records(paths: Iterable[Path], game: Game, skip_bad: bool) -> GivenRecords:
    bad: list[BadRecord] = []
    others: list[Path] = []
    lines, positions, unusable = [], 0, 0
    try:
        for record in read_records(sorted(set(paths)), game, bad.append if skip_bad else None, others.append):
            if record.returns is None or not (count := count_decisions(record, game)):
                unusable += 1
                continue
            lines.append(json_lines.encode(record, game.openspiel))
            positions += count
    except BadRecord as error:
        raise InputError(f"{error} To leave such games out, set records.skip_bad.") from None
    notes = [f"Recorded games to learn from: {len(lines):,}, with {positions:,} positions."]
    if unusable:
        notes.append(f"Left out for lack of a result or of moves: {unusable:,}.")
    if others:
        names = ", ".join(path.name for path in others[:_MOST_NAMED])
        notes.append(f"Passed over as hidden or not records: {len(others):,}, such as {names}.")
    if bad:
        notes += [f"Left out as bad: {len(bad):,}.", *map(str, bad[:_MOST_NAMED])]
    if not lines:
        raise InputError(" ".join(notes))
    return GivenRecords(b"".join(lines), positions, " ".join(notes))
