"""Finding the data files that an environment reads, by watching it play at random in a child process.

A new process imports the module afresh, so what it reads on import is seen too.
"""

import contextlib
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from cluster.runs.code.user_code import UserCode
from selfplay.games.environments.settings import EnvironmentSettings

_NOT_DATA = ("__pycache__", "site-packages", ".egg-info", ".py", ".so")
_SYSTEM = (sys.prefix, sys.base_prefix, "/etc", "/proc", "/run", "/sys", "/usr", "/var")


def files_read(code: UserCode, game: str, settings: EnvironmentSettings) -> dict[str, Path]:
    """By path within the module's folder or the current one."""
    trial = code.model_dump_json(), game, settings.model_dump_json()
    if any(_stamp(path) != stamp for path, stamp in _watch(*trial).items()):
        _watch.cache_clear()  # a file that has changed may name others
    folders = [
        form(each) for each in (code.module_folder, code.folder) if each for form in (str, os.path.realpath)
    ]
    found = {}
    for path in _watch(*trial):
        # The current folder may have the system's inside it, as the root of a container does.
        homes = (each for each in (*folders, *_SYSTEM) if path.is_relative_to(each))
        if max(homes, key=len, default=None) in folders:
            name = next(path.relative_to(folder) for folder in folders if path.is_relative_to(folder))
            if not any(part.endswith(_NOT_DATA) for part in name.parts):
                found[name.as_posix()] = path
    return found


def _stamp(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


@functools.cache  # every run of a sweep would wait for it
def _watch(code: str, game: str, settings: str) -> dict[Path, int | None]:
    with tempfile.NamedTemporaryFile() as answer:
        command = [sys.executable, "-P", "-m", __name__, game, settings, answer.name]
        subprocess.run(command, input=code.encode(), capture_output=True)
        return {path: _stamp(path) for path in map(Path, json.loads(answer.read() or "[]"))}


def _play(code: UserCode, game: str, settings: EnvironmentSettings) -> set[Path]:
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
        code.load_game(game, strict=True, environment=settings)
    cache = cache_folder().absolute()
    read = {file for file in read - written if file.is_file() and not file.is_relative_to(cache)}
    subfolders = listed - {Path(each) for each in (code.folder, code.module_folder, *sys.path) if each}
    return read | (_other_levels(read, subfolders) - written)


def _other_levels(read: set[Path], listed: set[Path]) -> set[Path]:
    """A short trial draws only some of a set of files. Two of three signs must show that a file belongs to one."""
    kinds, numbered = Counter((file.parent, file.suffix) for file in read), set(map(_without_numbers, read))

    def signs(file: Path) -> list[bool]:
        alike = kinds[file.parent, file.suffix]
        return [alike > 1, alike > 0 and file.parent in listed, _without_numbers(file) in numbered]

    beside = (file for folder in {file.parent for file in read} for file in folder.glob("*"))
    return {file for file in beside if sum(signs(file)) > 1 and file.is_file()}


def _without_numbers(file: Path) -> Path:
    return file.with_name(re.sub(r"\d+", "0", file.name))


if __name__ == "__main__":
    _game, _settings, _answer = sys.argv[1:]
    _code = UserCode.model_validate_json(sys.stdin.buffer.read())
    _files = _play(_code, _game, EnvironmentSettings.model_validate_json(_settings))
    Path(_answer).write_text(json.dumps(list(map(str, _files))))
