"""Finding the data files that an environment reads, by watching it play at random in a child process.

A new process imports the module afresh, so what it reads on import is seen too.
"""

import contextlib
import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from cluster.runs.code.user_code import UserCode

_NOT_DATA = ("__pycache__", "site-packages", ".egg-info", ".py", ".so")


def files_read(code: UserCode, game: str) -> dict[str, Path]:
    """By path within the module's folder or the current one."""
    trial = code.model_dump_json(), game
    if any(_stamp(path) != stamp for path, stamp in _watch(*trial).items()):
        _watch.cache_clear()  # a file that has changed may name others
    folders = [
        form(each) for each in (code.module_folder, code.folder) if each for form in (str, os.path.realpath)
    ]
    found = {}
    for path in _watch(*trial):
        inside = (path.relative_to(folder) for folder in folders if path.is_relative_to(folder))
        name = next(inside, None)
        # Hidden files hold tools' settings and secrets.
        if name and not any(part.startswith(".") or part.endswith(_NOT_DATA) for part in name.parts):
            found[name.as_posix()] = path
    return found


def _stamp(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


@functools.cache  # every run of a sweep would wait for it
def _watch(code: str, game: str) -> dict[Path, int | None]:
    with tempfile.NamedTemporaryFile() as answer:
        command = [sys.executable, "-P", "-m", __name__, game, answer.name]
        subprocess.run(command, input=code.encode(), capture_output=True)
        return {path: _stamp(path) for path in map(Path, json.loads(answer.read() or "[]"))}


def _play(code: UserCode, game: str) -> set[Path]:
    from selfplay.cache import cache_folder

    read: set[Path] = set()
    written: set[Path] = set()
    listed: set[Path] = set()

    def notice(event: str, details: tuple[Any, ...]) -> None:
        if event in ("open", "os.listdir", "os.scandir") and isinstance(
            details[0], str | bytes | os.PathLike
        ):
            kind = listed if event != "open" else written if details[2] & (os.O_WRONLY | os.O_CREAT) else read
            kind.add(Path(os.path.abspath(os.fsdecode(details[0]))))

    sys.addaudithook(notice)
    with contextlib.suppress(Exception):  # the parent meets the same error, and reports it
        code.load_game(game, strict=True)
    # It draws from a subfolder that it lists, such as one of levels, and a short trial draws only some.
    subfolders = listed - {Path(each) for each in (code.folder, code.module_folder, *sys.path) if each}
    pools = {
        (file.parent, file.suffix) for file in read - written if file.parent in subfolders and file.is_file()
    }
    read |= {file for folder, suffix in pools for file in folder.iterdir() if file.suffix == suffix}
    cache = cache_folder().absolute()
    return {file for file in read - written if file.is_file() and not file.is_relative_to(cache)}


if __name__ == "__main__":
    _files = _play(UserCode.model_validate_json(sys.stdin.buffer.read()), sys.argv[1])
    Path(sys.argv[2]).write_text(json.dumps(list(map(str, _files))))
