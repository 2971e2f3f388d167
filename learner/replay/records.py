"""The job file's `records`, and recorded games as a source of samples."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field, field_validator

from learner.replay.buffers import Buffer, sample_bytes
from selfplay.networks.definition import Arrays
from selfplay.records.decisions import decisions_of
from selfplay.records.record import Record
from selfplay.settings import Settings

if TYPE_CHECKING:
    from learner.algorithm import Algorithm

USUAL_PASSES = 4
BUFFER_BYTES = 256 * 2**20
MOST_POSITIONS = 50_000  # which take seconds to replay, while the learner answers nobody
_DRAWS_PER_SAMPLE = 4


class RecordSettings(Settings):
    files: list[str] | str
    """A file, a folder with all under it, a pattern with `*` or `**`, or a list of these. Up to 128 MiB in all."""
    steps: int | None = Field(None, ge=0)
    """Updates on the records alone, before self-play. They count towards `stop`, so with the same `stop.steps` there is
    no self-play.
    Default: four passes"""
    share: float = Field(0.0, ge=0, le=0.99)
    """Of the later updates, those that are on records. Their loss is the metric `record_loss`."""
    skip_bad: bool = False
    """Leave out bad games, and name the first five."""

    @field_validator("files", mode="before")
    @classmethod
    def _as_list(cls, files: Any) -> Any:
        names = [files] if isinstance(files, str) else files
        if not (isinstance(names, list) and names and all(isinstance(name, str) and name for name in names)):
            raise ValueError("give a path, or a list of paths")
        return names


class RecordSource:
    """Says which updates are on records, and draws their samples.

    Positions take far more room than records, so where they do not all fit, games pass through the buffer in turn.
    """

    def __init__(
        self, algorithm: Algorithm, settings: RecordSettings, lines: list[bytes], rng: np.random.Generator
    ) -> None:
        """`lines` are checked records in JSON, each with a result and a chosen move."""
        self.first_steps, self._share = settings.steps or 0, settings.share
        self._algorithm, self._lines, self._rng = algorithm, lines, rng
        self._buffer: Buffer | None = None
        self._unread: list[int] = []
        self._drawn = 0
        self._samples(0)  # compiles the game's kernels before the run's clock starts

    def is_due(self, step: int) -> bool:
        return step < self.first_steps or math.floor((step + 1) * self._share) > math.floor(
            step * self._share
        )

    def draw(self, step: int) -> Arrays:
        buffer, size = self._buffer or self._filled(), self._algorithm.settings.batch_size
        if self._unread or buffer.added > buffer.capacity:
            self._drawn += size
            while buffer.added < buffer.capacity + self._drawn // _DRAWS_PER_SAMPLE:
                self._add_game(buffer)
        self._buffer = buffer if self._share or step + 1 < self.first_steps else None
        samples = buffer.take(buffer.draw(size))
        if self._algorithm.augment:
            return self._algorithm.observations.augment(samples, buffer.columns, self._rng)
        return samples

    def _filled(self) -> Buffer:
        columns = self._algorithm.columns()
        buffer = Buffer(min(MOST_POSITIONS, 1 + BUFFER_BYTES // sample_bytes(columns)), columns, self._rng)
        self._add_game(buffer)
        while self._unread and buffer.added < buffer.capacity:
            self._add_game(buffer)
        return buffer

    def _add_game(self, buffer: Buffer) -> None:
        self._unread = self._unread or self._rng.permutation(len(self._lines)).tolist()
        buffer.add(self._samples(self._unread.pop()))

    def _samples(self, line: int) -> Arrays:
        record = Record.model_validate_json(self._lines[line])
        return self._algorithm.record_samples(decisions_of(record, self._algorithm.game))
