"""Telling a file that is cut short, as after a power cut or a broken copy, from a whole one."""

import functools
import json
import sys

from cluster.storage import Folder

_LENGTH_BYTES = 8
_USUAL_HEADER_BYTES = 2**16


def note_damage(folder: Folder, name: str) -> None:
    """For a reader that goes on without the file."""
    _say_once(f"Note: {(folder / name).location} is cut short, so it is left out.")


@functools.cache
def _say_once(message: str) -> None:
    print(message, file=sys.stderr)


def is_whole(folder: Folder, name: str, size: int) -> bool:
    """For JSON and safetensors. Of the latter only the header is fetched, which says where the data ends."""
    try:
        if name.endswith(".json"):
            json.loads(folder.read(name))
            return True
        head = folder.read(name, _USUAL_HEADER_BYTES)
        data_start = _LENGTH_BYTES + int.from_bytes(head[:_LENGTH_BYTES], "little")
        if len(head) < data_start <= size:
            head = folder.read(name, data_start)
        header = json.loads(head[_LENGTH_BYTES:data_start])
    except ValueError:
        return False
    ends = (entry["data_offsets"][1] for key, entry in header.items() if key != "__metadata__")
    return size >= data_start + max(ends, default=0)
