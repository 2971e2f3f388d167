"""A folder of whole files, on disk or on S3, behind one code path."""

import errno
import os
import re
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self, TypeVar
from urllib.parse import quote

import pyarrow as pa
from pyarrow import fs

from selfplay.errors import InputError

T = TypeVar("T")

_UNFINISHED = ".part"
_LASTING_ERRORS = {errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR}


class StorageError(OSError):
    """Storage still fails after retries."""


def absolute_location(location: str | os.PathLike[str]) -> str:
    """The same place, spelt so that it does not depend on the current folder."""
    text = os.fspath(location)
    if "://" not in text:
        return os.path.abspath(os.path.expanduser(text))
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


@dataclass(frozen=True)
class Folder:
    """A file appears whole or not at all. A missing one raises `FileNotFoundError`."""

    filesystem: fs.FileSystem
    path: str
    options: str = ""
    """The query part of an s3:// address."""
    patience: float = 1.0
    """Seconds for which a failing operation is retried."""
    before_change: Callable[[], None] = lambda: None
    """Raises when this process may no longer write here."""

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
        def attempt() -> bytes:
            with self.filesystem.open_input_stream(self._path(name), compression=None) as stream:
                return stream.read()

        return self._retry(attempt, "read", name)

    def write(self, name: str, data: bytes | pa.Buffer) -> None:
        def upload(path: str) -> None:
            with self.filesystem.open_output_stream(path, compression=None) as stream:
                stream.write(data)

        def write_then_rename(path: str) -> None:
            unfinished = f"{path}.{uuid.uuid4().hex[:8]}{_UNFINISHED}"
            self.filesystem.create_dir(os.path.dirname(path))
            try:
                upload(unfinished)
                self.filesystem.move(unfinished, path)
            except OSError:
                with suppress(OSError):
                    self.filesystem.delete_file(unfinished)
                raise

        self.before_change()
        put = write_then_rename if self.is_local else upload
        self._retry(lambda: put(self._path(name)), "write", name)

    def delete(self, name: str) -> None:
        self.before_change()
        with suppress(FileNotFoundError):
            self._retry(lambda: self.filesystem.delete_file(self._path(name)), "delete", name)

    def delete_all(self) -> None:
        self.before_change()
        self._retry(lambda: self.filesystem.delete_dir(self.path), "delete")

    def delete_unfinished(self) -> None:
        """Clear away what killed writers left. A write that is under way fails, and is retried."""
        for entry in self._entries(recursive=True):
            if entry.path.endswith(_UNFINISHED):
                self.delete(entry.path.removeprefix(self.path + "/"))

    def exists(self, name: str) -> bool:
        return self._retry(lambda: self.filesystem.get_file_info(self._path(name)), "read", name).is_file

    def files(self) -> list[str]:
        names = (entry.base_name for entry in self._entries() if entry.is_file)
        return sorted(name for name in names if not name.endswith(_UNFINISHED))

    def folders(self) -> list[str]:
        return sorted(entry.base_name for entry in self._entries() if entry.type == fs.FileType.Directory)

    def _entries(self, recursive: bool = False) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        return self._retry(lambda: self.filesystem.get_file_info(selector), "list")

    def _path(self, name: str) -> str:
        return f"{self.path.rstrip('/')}/{name}"

    def _retry(self, attempt: Callable[[], T], verb: str, name: str = "") -> T:
        deadline = time.monotonic() + self.patience
        pause = 0.1
        while True:
            try:
                return attempt()
            except OSError as error:
                if isinstance(error, FileNotFoundError) and verb != "write":
                    raise
                if error.errno in _LASTING_ERRORS or time.monotonic() + pause > deadline:
                    cause = os.strerror(error.errno) if error.errno else str(error)
                    place = (self / name if name else self).location
                    raise StorageError(f"Cannot {verb} {place}: {cause}") from error
            time.sleep(pause)
            pause = min(2 * pause, 2.0)
