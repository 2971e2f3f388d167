"""A folder of whole files, on disk or on S3, behind one code path."""

import errno
import os
import re
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

import pyarrow as pa
from pyarrow import fs
from safetensors import SafetensorError

from cluster import checksums
from selfplay.errors import InputError

T = TypeVar("T")

_UNFINISHED = re.compile(r".*\.[0-9a-f]{8}\.part", re.DOTALL)
_DECODING_ERRORS = (ValueError, LookupError, TypeError, OSError, pa.ArrowException, SafetensorError)
_PATIENCE = ContextVar("patience", default=1.0)
_LASTING_ERRORS = {errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR}


class StorageError(OSError):
    """Storage still fails after retries."""


class DamagedFile(InputError):
    """A stored file is not what was written. The message names it."""


class MissingFile(DamagedFile, FileNotFoundError):
    """Damage, unless the reader expects files to go."""


@contextmanager
def patiently(seconds: float) -> Iterator[None]:
    """Folders that are opened meanwhile retry each operation for this long."""
    token = _PATIENCE.set(seconds)
    try:
        yield
    finally:
        _PATIENCE.reset(token)


def absolute_location(location: str | os.PathLike[str]) -> str:
    """The same place, spelt so that it does not depend on the current folder."""
    text = os.fspath(location)
    if "://" not in text:
        return _checked_text(_absolute_path(_checked_text(text)))
    _checked_text(text)
    if not text.startswith("s3://"):
        raise InputError(f"Storage must be a folder or s3://bucket/prefix, not {text.split('://')[0]}://.")
    if re.match(r"s3://[^/?]*[:@]", text):
        raise InputError(
            "An s3:// address starts with a bucket and holds no keys, because it is stored with the run. "
            "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead."
        )
    path, _, options = text.partition("?")
    # STORAGE/NAME puts the name after the options, when the storage has some.
    if trailing_name := re.fullmatch(r"(.*[^/:])/([^/=&]+)", options):
        options, name = trailing_name.groups()
        path = f"{path.rstrip('/')}/{name}"
    return path.rstrip("/") + (f"?{options}" if options else "")


def _absolute_path(text: str) -> str:
    """Links keep their names, which other nodes may share, except before `..`: it leaves a link's target."""
    path = Path()
    for part in Path(os.path.expanduser(text)).parts:
        path = Path(os.path.realpath(path)).parent if part == ".." else path / part
    return os.path.abspath(path)


def _checked_text(location: str) -> str:
    # Python holds the bytes of a name that are not UTF-8 as lone surrogates.
    if re.search("[\0\ud800-\udfff]", location):
        raise InputError(
            f"The path {location!a} is not UTF-8 text, so runs cannot be kept there. "
            "Rename the folder, or choose another storage."
        )
    return location


def split_checkpoint(reference: str) -> tuple[str, str]:
    """`RUN@WHICH` as its two parts. Only an s3:// address has options, and a folder's name may hold an @."""
    if reference.startswith("s3://"):
        match = re.fullmatch(r"(.+)@([^/@?]+)(\?.*)?", absolute_location(reference))
        return (match[1] + (match[3] or ""), match[2]) if match else (reference, "latest")
    match = re.fullmatch(r"(.+)@([^/@]+)", reference, re.DOTALL)
    if match and (os.path.isdir(match[1]) or not os.path.isdir(reference)):
        return match[1], match[2]
    return reference, "latest"


def _has_text_name(entry: fs.FileInfo) -> bool:
    """No file or folder of ours has another kind."""
    try:
        return bool(entry.path)
    except UnicodeDecodeError:
        return False


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some mounts cannot sync a folder
            raise
    finally:
        os.close(descriptor)


@dataclass(frozen=True)
class Folder:
    """A file appears whole or not at all. `write` gives it a checksum, which `read` checks and takes off."""

    filesystem: fs.FileSystem
    path: str
    options: str = ""
    """The query part of an s3:// address."""
    patience: float = field(default_factory=_PATIENCE.get)
    """Seconds for which an operation is retried, from its first failure."""
    check_owner: Callable[[], None] = lambda: None
    """Raises when this process may no longer write here."""
    requires_checksums: bool = False
    passed_over: dict[str, tuple[int | None, str]] = field(default_factory=dict, compare=False)
    """By path, the time of each damaged file that was done without, and the note on it. Subfolders share it."""

    @classmethod
    def open(cls, location: str | os.PathLike[str]) -> Self:
        location = absolute_location(location)
        if not location.startswith("s3://"):
            return cls(fs.LocalFileSystem(), location)
        address, _, options = location.partition("?")
        try:
            # A delayed open writes a small file in one request, where it would take three.
            uri = f"{quote(address, safe='/:')}?allow_delayed_open=true&{options}"
            filesystem, path = fs.FileSystem.from_uri(uri)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot open {location}: {error}") from None
        return cls(filesystem, path, options)

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    @property
    def polling_seconds(self) -> float:
        """How often a live run looks here for news, and writes its own. S3 charges for every request."""
        return 1.0 if self.is_local else 5.0

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return replace(self, path=os.path.dirname(self.path))

    @property
    def location(self) -> str:
        """What `open` takes to come back here."""
        if self.is_local:
            return self.path
        return f"s3://{self.path}" + (f"?{self.options}" if self.options else "")

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=self._path(name))

    def read(self, name: str) -> bytes:
        try:
            return checksums.verified(name, self.read_as_stored, self.requires_checksums)
        except checksums.Mismatch as error:
            raise DamagedFile(f"{(self / name).location} is damaged: {error}.") from None

    def load(self, name: str, decode: Callable[[bytes], T]) -> T:
        """Also names a damaged file that has no checksum, if it does not decode."""
        content = self.read(name)
        try:
            return decode(content)
        except _DECODING_ERRORS as error:
            raise DamagedFile(f"{(self / name).location} is damaged: it cannot be decoded.") from error

    def load_if_intact(
        self, name: str, decode: Callable[[bytes], T], instead: str = "It is left out."
    ) -> T | None:
        """None for a file that is missing, and with a note for one that is damaged."""
        try:
            return self.load(name, decode)
        except DamagedFile as error:
            if not isinstance(error, MissingFile):
                self.pass_over(name, f"{error} {instead}")
            return None

    def map(self, read: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """Side by side on S3, where reading a small file is mostly a wait."""
        with ThreadPoolExecutor(16) as readers:
            return list((map if self.is_local else readers.map)(read, items))

    def read_as_stored(self, name: str) -> bytes:
        def attempt() -> bytes:
            # A file knows its size, so S3 sends it in one answer. A stream would ask for each 256 KiB.
            with self.filesystem.open_input_file(self._path(name)) as file:
                return file.read()

        try:
            return self._retry(attempt, "read", name)
        except FileNotFoundError:
            self.check_owner()  # the whole run may be gone, which is the better explanation
            raise MissingFile(f"{(self / name).location} is missing.") from None

    def pass_over(self, name: str, note: str) -> None:
        """For a reader that goes on without a damaged file. Says so on standard error, once."""
        if not self.was_passed_over(name):
            self.passed_over[self._path(name)] = self.info(name).mtime_ns, note
            print(f"Note: {note}", file=sys.stderr)

    def was_passed_over(self, name: str) -> bool:
        """And has not been written or deleted since."""
        known = self.passed_over.get(self._path(name))
        return known is not None and known[0] == self.info(name).mtime_ns

    def damage(self) -> dict[str, str]:
        """The notes of `pass_over` that still hold, by path from here."""
        known = self.passed_over.copy().items()
        notes = {path.removeprefix(self._path("")): note for path, (_, note) in known}
        return {name: note for name, note in notes.items() if self.was_passed_over(name)}

    def write(self, name: str, data: bytes | pa.Buffer) -> None:
        """Returns once the file would survive a power cut."""
        for stored_name, parts in checksums.to_store(name, memoryview(data)).items():
            self._store(stored_name, parts)

    def copy(self, name: str, target: "Folder", new_name: str) -> None:
        """Byte for byte, damaged or not."""
        for old, new in zip(checksums.stored_names(name), checksums.stored_names(new_name), strict=True):
            with suppress(MissingFile):
                target._store(new, [self.read_as_stored(old)])

    def _store(self, name: str, parts: checksums.Parts) -> None:
        put = self._write_then_rename if self.is_local else self._upload
        self._change(lambda: put(self._path(name), parts), "write", name)
        self.passed_over.pop(self._path(name), None)

    def _put(self, path: str, parts: checksums.Parts) -> None:
        with self.filesystem.open_output_stream(path, compression=None) as stream:
            for part in parts:
                stream.write(part)

    def _upload(self, path: str, parts: checksums.Parts) -> None:
        try:
            self._put(path, parts)
        except OSError:
            # A stream cannot be abandoned: one whose upload never began closes as an empty object.
            with suppress(OSError):
                if self.filesystem.get_file_info(path).size == 0:
                    self.filesystem.delete_file(path)
            raise

    def _write_then_rename(self, path: str, parts: checksums.Parts) -> None:
        folder, unfinished = os.path.dirname(path), f"{path}.{uuid.uuid4().hex[:8]}.part"
        new_folders = [str(each) for each in Path(path).parents if not each.exists()]
        self.filesystem.create_dir(folder)
        try:
            self._put(unfinished, parts)
            _sync(unfinished)
            self.check_owner()  # again, because a large file takes a while
            self.filesystem.move(unfinished, path)
        except BaseException:
            with suppress(OSError):
                self.filesystem.delete_file(unfinished)
            raise
        for changed in (folder, *map(os.path.dirname, new_folders)):
            _sync(changed)

    def delete(self, name: str) -> None:
        for stored in checksums.stored_names(name):
            with suppress(FileNotFoundError):
                self._change(partial(self.filesystem.delete_file, self._path(stored)), "delete", stored)

    def delete_if_empty(self) -> None:
        """Folders inside it that hold no file go too. Files are only ever deleted by name."""
        if not self.all_files():
            with suppress(FileNotFoundError):
                self._change(lambda: self.filesystem.delete_dir(self.path), "delete")

    def delete_unfinished(self) -> None:
        """Clear away what killed writers left. A write that is under way fails, and is retried."""
        for name in filter(_UNFINISHED.fullmatch, self.all_files()):
            self.delete(name)

    def info(self, name: str) -> fs.FileInfo:
        return self._retry(lambda: self.filesystem.get_file_info(self._path(name)), "read", name)

    def exists(self, name: str) -> bool:
        return self.info(name).is_file

    def listing(self) -> dict[str, fs.FileInfo]:
        """The files that `read` takes, by name."""
        files = {entry.base_name: entry for entry in self._entries() if entry.is_file}
        names = (name for name in files if not _UNFINISHED.fullmatch(name))
        return {name: files[name] for name in names if not name.endswith(checksums.SUFFIX)}

    def files(self) -> list[str]:
        return sorted(self.listing())

    def all_files(self) -> list[str]:
        """Every one that is stored, at any depth, by its path from here."""
        files = (entry.path for entry in self._entries(recursive=True) if entry.is_file)
        return [path.removeprefix(self._path("")) for path in files]

    def folders(self) -> list[str]:
        return sorted(entry.base_name for entry in self._entries() if entry.type == fs.FileType.Directory)

    def _entries(self, recursive: bool = False) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        return list(
            filter(_has_text_name, self._retry(lambda: self.filesystem.get_file_info(selector), "list"))
        )

    def _path(self, name: str) -> str:
        return f"{self.path.rstrip('/')}/{name}"

    def _change(self, change: Callable[[], None], verb: str, name: str = "") -> None:
        def attempt() -> None:
            self.check_owner()
            change()

        self._retry(attempt, verb, name)

    def _retry(self, attempt: Callable[[], T], verb: str, name: str = "") -> T:
        deadline, pause = None, 0.1
        while True:
            try:
                return attempt()
            except OSError as error:
                if isinstance(error, FileNotFoundError) and verb != "write":
                    raise
                deadline = deadline or time.monotonic() + self.patience
                if isinstance(error, StorageError):  # from `check_owner`, which has had its own retries
                    raise
                if error.errno in _LASTING_ERRORS or time.monotonic() + pause > deadline:
                    cause = os.strerror(error.errno) if error.errno else str(error)
                    place = (self / name if name else self).location
                    raise StorageError(f"Cannot {verb} {place}: {cause}") from error
            time.sleep(pause)
            pause = min(2 * pause, 2.0)
