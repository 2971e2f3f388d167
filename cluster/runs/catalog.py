"""The runs in a storage, for a reader that comes back: a file that cannot change is fetched once."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from cluster.runs.reader import RECORD_FILE, Row, Run
from cluster.runs.tables import SCHEMAS, Table, TableName
from cluster.storage import S3_READERS, Folder
from selfplay.errors import InputError

T = TypeVar("T")

DAMAGE = (ValueError, OSError, KeyError, TypeError, pa.ArrowException)
"""What reading a damaged run raises."""


class NoSuchRun(InputError):
    pass


class Damaged(NamedTuple):
    name: str
    reason: str

    def summary(self) -> Row:
        return {"name": self.name, "state": "damaged", "reason": self.reason}


class _CachedTable(Table):
    def __init__(self, run_folder: Folder, name: TableName) -> None:
        super().__init__(run_folder, name)
        self._held: dict[str, pa.Table] = {}

    def segments(self, without: Collection[str] = ()) -> list[str]:
        files = super().segments(without)
        self._held = {file: segment for file in files if (segment := self._held.get(file)) is not None}
        return files

    def read_segment(self, file: str) -> pa.Table:
        segment = self._held.get(file)
        if segment is None:
            segment = self._held[file] = super().read_segment(file)
        return segment


class _CachedRun(Run):
    def __init__(self, folder: Folder, written: int) -> None:
        super().__init__(folder)
        self.written = written
        self._tables = {name: _CachedTable(folder, name) for name in SCHEMAS}
        self._jobs: dict[int, dict[str, Any]] = {}

    def table(self, name: TableName) -> Table:
        return self._tables[name]

    def job(self, revision: int | None = None) -> dict[str, Any]:
        revision = revision or self.revision()
        if revision not in self._jobs:
            self._jobs[revision] = super().job(revision)
        return self._jobs[revision]


class Catalog:
    def __init__(self, storage: str) -> None:
        self.as_typed = storage
        self.root = Folder.open(storage)
        self._runs: dict[str, _CachedRun] = {}

    def run(self, name: str) -> Run:
        if name in ("", ".", "..") or not set(name).isdisjoint("/\\\0"):
            raise NoSuchRun(f"There is no run called '{name}'.")
        record = (self.root / name).info(RECORD_FILE)
        if not record.is_file:
            raise NoSuchRun(f"There is no run called '{name}' in {self.root.location}.")
        run = self._runs.get(name)
        # A run may be deleted and its name used again.
        if run is None or run.written != record.mtime_ns:
            run = self._runs[name] = _CachedRun(self.root / name, record.mtime_ns)
        return run

    def read_each(self, read: Callable[[Run], T]) -> list[T | Damaged]:
        """What `read` gives for every run, by name. One damaged run does not stop the others."""

        def attempt(name: str) -> T | Damaged | None:
            try:
                return read(self.run(name))
            except NoSuchRun:
                return None
            except DAMAGE as error:
                return Damaged(name, str(error))

        names = self.root.folders()
        self._runs = {name: run for name in names if (run := self._runs.get(name))}
        with ThreadPoolExecutor(1 if self.root.is_local else S3_READERS) as readers:
            return [found for found in readers.map(attempt, names) if found is not None]

    def summaries(self) -> list[Row]:
        """The rows of `selfplay runs`."""
        return [row.summary() if isinstance(row, Damaged) else row for row in self.read_each(Run.summary)]
