"""A run's append-only tables, stored as Parquet segments that each have one writer."""

import re
import time
import uuid
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from cluster.runs.damage import note_damage
from cluster.storage import Folder
from selfplay.errors import InputError

TableName = Literal["metrics", "results", "events", "league"]

_WHEN = [("step", pa.int64()), ("games", pa.int64()), ("seconds", pa.float64())]
SCHEMAS: dict[TableName, pa.Schema] = {
    "metrics": pa.schema([*_WHEN, ("metric", pa.string()), ("value", pa.float64())]),
    "results": pa.schema(
        [
            *_WHEN,
            ("metric", pa.string()),
            ("policy", pa.string()),
            ("value", pa.float64()),
            ("exact", pa.bool_()),
            ("low", pa.float64()),
            ("high", pa.float64()),
        ]
    ),
    "events": pa.schema([*_WHEN, ("time", pa.float64()), ("kind", pa.string()), ("message", pa.string())]),
    "league": pa.schema(
        [
            *_WHEN,
            ("player", pa.string()),
            ("opponent", pa.string()),
            ("seat", pa.int64()),
            ("mean_return", pa.float64()),
            ("exact", pa.bool_()),
            ("share", pa.float64()),
        ]
    ),
}

# A writer merges this many segments of one size into one, so a table's files grow as the log of its rows.
_MERGED_AT_ONCE = 4
_SEGMENT_NAME = re.compile(r"(\w+)-(\d+)-(\d+)\.parquet")
_PARQUET_MARK = b"PAR1"  # at both ends of a file
_WITHDRAWN = ".withdrawn"


class _CutShort(Exception):
    def __init__(self, file: str) -> None:
        self.file = file


def _withdrawal(step: int, seconds: float) -> str:
    return f"{step:010d}-{seconds!r}{_WITHDRAWN}"


class _Segment(NamedTuple):
    """Holds a writer's appends `first` to `last`."""

    writer: str
    first: int
    last: int

    @property
    def file(self) -> str:
        return f"{self.writer}-{self.first:08d}-{self.last:08d}.parquet"

    @property
    def appends(self) -> int:
        return self.last - self.first + 1


def _has_gap(segments: list[_Segment]) -> bool:
    follow_ons = {(segment.writer, segment.last + 1) for segment in segments}
    return any(segment.first and (segment.writer, segment.first) not in follow_ons for segment in segments)


class Table:
    def __init__(self, run_folder: Folder, name: TableName) -> None:
        self.folder = run_folder / name
        self.schema = SCHEMAS[name]

    def segments(self, without: Collection[str] = ()) -> list[str]:
        """Files that hold every row once, oldest first. None ever changes, but a merge may delete some."""
        earlier, listed = None, self._list(without)
        # A listing made during a merge can miss both the parts and the whole.
        while _has_gap(listed) and listed != earlier:
            earlier, listed = listed, self._list(without)
        return [segment.file for segment in listed]

    def _list(self, without: Collection[str]) -> list[_Segment]:
        matches = filter(None, map(_SEGMENT_NAME.fullmatch, self.folder.files()))
        found = [
            _Segment(match[1], int(match[2]), int(match[3])) for match in matches if match[0] not in without
        ]
        current: list[_Segment] = []
        for segment in sorted(found, key=lambda each: (each.writer, each.first, -each.last)):
            merged = current and current[-1].writer == segment.writer and current[-1].last >= segment.last
            if not merged:
                current.append(segment)
        return current

    def read_segment(self, file: str) -> pa.Table:
        data = self.folder.read(file)
        try:
            return pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
        except (pa.ArrowException, OSError):
            # A power cut can also leave zeros in place of what was not yet on the disk.
            if _PARQUET_MARK.startswith(data[: len(_PARQUET_MARK)].rstrip(b"\0")):
                note_damage(self.folder, file)
                raise _CutShort(file) from None
        raise InputError(
            f"{(self.folder / file).location} is damaged: it is not Parquet. Delete it to go on."
        )

    def read(self) -> pa.Table:
        """A segment that is cut short is left out, in favour of its parts if they are still there."""
        cut_short: set[str] = set()
        files = self.segments()
        while True:
            try:
                return self._without_withdrawn(self._join(files))
            except _CutShort as damage:
                cut_short.add(damage.file)
                files = self.segments(cut_short)
            except FileNotFoundError:  # merged away since the listing, if a new one differs
                earlier, files = files, self.segments(cut_short)
                if files == earlier:
                    raise

    def withdraw(self, step: int, seconds: float) -> None:
        """Hide the results of one checkpoint. Their segments are other writers', and never change."""
        self.folder.write(_withdrawal(step, seconds), b"")

    def _without_withdrawn(self, table: pa.Table) -> pa.Table:
        if self.folder.name != "results" or not table.num_rows:
            return table
        withdrawn = {name for name in self.folder.files() if name.endswith(_WITHDRAWN)}
        if not withdrawn:
            return table
        rows = table.select(["step", "seconds"]).to_pylist()
        return table.filter([_withdrawal(**row) not in withdrawn for row in rows])

    def _join(self, files: Iterable[str]) -> pa.Table:
        parts = [self.schema.empty_table(), *map(self.read_segment, files)]
        return pa.concat_tables(parts, promote_options="default")


class TableWriter(Table):
    def __init__(self, run_folder: Folder, name: TableName) -> None:
        super().__init__(run_folder, name)
        self._writer = f"{time.time_ns() // 1_000_000}_{uuid.uuid4().hex[:6]}"
        self._written: list[_Segment] = []

    def append(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """Publish these rows together."""
        number = self._written[-1].last + 1 if self._written else 0
        self._publish(_Segment(self._writer, number, number), pa.Table.from_pylist(list(rows), self.schema))
        while self._can_merge():
            parts = self._written[-_MERGED_AT_ONCE:]
            merged = _Segment(self._writer, parts[0].first, parts[-1].last)
            self._publish(merged, self._join_whole([part.file for part in parts]))
            del self._written[-_MERGED_AT_ONCE - 1 : -1]
            for part in parts:
                self.folder.delete(part.file)

    def _join_whole(self, files: list[str]) -> pa.Table:
        try:
            return self._join(files)
        except _CutShort as damage:
            return self._join_whole([file for file in files if file != damage.file])

    def _can_merge(self) -> bool:
        written = self._written
        return len(written) >= _MERGED_AT_ONCE and written[-_MERGED_AT_ONCE].appends == written[-1].appends

    def _publish(self, segment: _Segment, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink)
        self.folder.write(segment.file, sink.getvalue())
        self._written.append(segment)
