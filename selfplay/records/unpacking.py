"""Reading the files inside compressed files and archives, without writing them to the disk."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

UNPACKING_ERRORS = (
    *(OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile),
    RuntimeError,  # from a zip that needs a password, or an unknown method
)

_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".tgz": gzip.open,
    ".bz2": bz2.open,
    ".tbz2": bz2.open,
    ".xz": lzma.open,
    ".txz": lzma.open,
    ".zst": lambda file: pa.input_stream(file, compression="zstd"),
}


def content_suffix(path: Path) -> str:
    """.pgn for games.pgn and games.pgn.zst, and .tar for games.tgz."""
    suffix = path.suffix.lower()
    if suffix not in _DECOMPRESSORS:
        return suffix
    return ".tar" if suffix.startswith(".t") else Path(path.stem).suffix.lower()


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" or content_suffix(path) == ".tar"


def decompressed(path: Path, file: IO[bytes]) -> IO[bytes]:
    decompressor = _DECOMPRESSORS.get(path.suffix.lower())
    return decompressor(file) if decompressor else file


def members(path: Path) -> Iterator[tuple[Path, IO[bytes]]]:
    """Each file of an archive, or else the file itself, with a path to name it by. Read each before the next."""
    with path.open("rb") as file:
        if not is_archive(path):
            yield path, file
        elif content_suffix(path) == ".zip":
            with zipfile.ZipFile(file) as archive:
                for entry in archive.infolist():
                    if not entry.is_dir():
                        yield Path(f"{path}/{entry.filename}"), archive.open(entry)
        else:
            with tarfile.open(fileobj=decompressed(path, file), mode="r|") as tar:
                for member in tar:
                    if member.isfile() and (content := tar.extractfile(member)):
                        yield Path(f"{path}/{member.name}"), content
