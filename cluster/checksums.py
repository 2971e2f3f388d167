"""Every stored file has the CRC-32 of its content, where other readers of its format pass over it."""

import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

Parts = list[bytes | bytearray | memoryview]
"""A file in pieces, so that a large one is not copied to make room for its checksum."""

SUFFIX = ".crc32"
"""Of a file that holds the checksum of another, whose format has no room for one."""

_WITHOUT_ROOM = re.compile(r"(^|/)positions$|\.jsonl$")


class Mismatch(ValueError):
    """The message says what is wrong with the file."""


class _Field(NamedTuple):
    """A checksum inside a file."""

    template: bytes
    offset: int
    """From the start of the file, or if negative from its end."""
    length: slice = slice(0)
    """The little-endian length of the header or footer that the field is in."""

    def of(self, content: bytes | memoryview) -> bytes:
        return self.template % _checksum(content)

    def replace(self, data: bytes | memoryview, old_size: int, new: bytes) -> Parts:
        view, start = memoryview(data), self._start(data, old_size)
        parts: Parts = [view[:start], new, view[start + old_size :]]
        outer = 0 if self.offset > 0 else 2
        parts[outer] = edge = bytearray(parts[outer])
        width = len(edge[self.length])
        length = int.from_bytes(edge[self.length], "little") + len(new) - old_size
        edge[self.length] = (length % 256**width).to_bytes(width, "little")
        return parts

    def find(self, stored: bytes) -> bytes | None:
        """A field with a few changed bytes is still one, so damage cannot make a file look unchecked."""
        blank = self.template % bytes(8)
        found = stored[(start := self._start(stored, len(blank))) : start + len(blank)]
        same = sum(wanted == byte for wanted, byte in zip(blank, found, strict=False) if wanted)
        return found if same > 2 / 3 * (len(blank) - 8) else None

    def _start(self, data: bytes | memoryview, size: int) -> int:
        return self.offset if self.offset > 0 else max(len(data) + self.offset - size, 0)


_FIELDS = {
    "json": _Field(b'"crc32":"%b",', 1),
    # The spaces keep the tensors aligned to 8 bytes.
    "safetensors": _Field(b'"__metadata__":{"crc32":"%b"},    ', 9, slice(0, 8)),
    # After the footer's metadata, where a signed file has its signature, which readers must pass over.
    "parquet": _Field(b"selfplay crc32:%b", -8, slice(-8, -4)),
}


def _checksum(content: bytes | memoryview) -> bytes:
    return b"%08x" % zlib.crc32(content)


def stored_names(name: str) -> list[str]:
    """A file's name, and that of its checksum if that lies beside it."""
    return [name, name + SUFFIX] if _WITHOUT_ROOM.search(name) else [name]


def to_store(name: str, content: bytes | memoryview) -> dict[str, Parts]:
    """By name, in the order of writing. Markers such as locks say all by their names, and get no checksum."""
    if _WITHOUT_ROOM.search(name):
        return {name + SUFFIX: [_checksum(content)], name: [content]}
    field = _FIELDS.get(name.rpartition(".")[2])
    return {name: field.replace(content, 0, field.of(content)) if field else [content]}


def verified(name: str, read: Callable[[str], bytes], required: bool) -> bytes:
    """The content that `to_store` was given. A file without a checksum passes unless one is `required`."""
    stored = read(name)
    if _WITHOUT_ROOM.search(name):
        with suppress(FileNotFoundError):
            if read(name + SUFFIX) != _checksum(stored):
                raise Mismatch(f"it does not match its checksum in {name}{SUFFIX}")
            return stored
    elif (field := _FIELDS.get(name.rpartition(".")[2])) is None:
        return stored
    elif found := field.find(stored):
        content = b"".join(field.replace(stored, len(found), b""))
        if found != field.of(content):
            raise Mismatch("it does not match its checksum")
        return content
    if required:
        raise Mismatch("its checksum is gone")
    return stored
