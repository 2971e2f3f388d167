"""Finding a job's file, and the files and checkpoints that it names."""

import contextlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from cluster.jobs.document import MOST_BYTES, Document, JobSource, Overrides
from cluster.jobs.objects import name_objects
from cluster.jobs.presets import preset_files
from cluster.runs.code import trust
from cluster.runs.code.user_code import UserCode
from cluster.runs.reader import Checkpoint, open_checkpoint
from evaluation.sampled.positions import MAX_FILE_BYTES
from selfplay.errors import InputError, did_you_mean

T = TypeVar("T")


def read_document(source: JobSource, settings: Overrides | None) -> tuple[Document, Path]:
    """With the job's file. A dictionary counts as one in the current folder."""
    if isinstance(source, Mapping):
        document, path = Document(), Path("job.yaml")
        document.update(source, document.source)
    elif not isinstance(source, str | os.PathLike):
        raise InputError(f"A job is a dictionary, a YAML file or a preset's name, not {source!r:.80}.")
    else:
        path = _find(os.fspath(source))
        try:
            document = Document.parse(_head(path, MOST_BYTES + 1), os.fspath(source))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    document.values.pop("crc32", None)  # so that a run's stored job serves as a job file
    document.update(settings or ())
    name_objects(document)
    return document, path


def here_or_beside(job_file: Path, read: Callable[[], T]) -> T:
    """A file that a job names is looked for in the current folder, and then in the job file's."""
    try:
        if (found := read()) not in (None, UserCode()):
            return found
    except trust.Untrusted:
        raise
    except InputError:
        pass
    with contextlib.chdir(job_file.parent):
        return read()


def read_positions(file: str | None) -> bytes | None:
    try:
        return None if file is None else _head(Path(file).expanduser(), MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read evaluator.positions, {file}: {error.strerror}.") from None


def starting_checkpoint(reference: str, job_file: Path) -> Checkpoint:
    try:
        return here_or_beside(job_file, lambda: open_checkpoint(reference))
    except InputError as error:
        raise InputError(f"start_from: {error}") from None


def _head(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _find(source: str) -> Path:
    presets = preset_files()
    if source in presets and not os.path.isfile(source):
        return presets[source]
    if not os.path.exists(source):
        hint = did_you_mean(source, presets) or " `selfplay presets` lists the presets."
        raise InputError(f"'{source}' is neither a job file nor a preset.{hint}")
    return Path(source)
