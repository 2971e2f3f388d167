"""The user's own code for a game, stored with the run so that every node and every resume has it."""

from __future__ import annotations

import atexit
import functools
import importlib.util
import os
import shutil
import sys
import sysconfig
import tempfile
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from selfplay.errors import InputError

if TYPE_CHECKING:
    from selfplay.games.base import Game

MOST_MODULE_BYTES = 10_000_000


class GameCode(BaseModel):
    source: str | None = None
    """The file of a `./my_game.py:MyGame` game."""
    modules: dict[str, str] = {}
    """Path to text, for the module or package of a `gym:module:Id` game that pip did not install."""

    @classmethod
    def collect(cls, game: str) -> GameCode:
        from selfplay.user_code import game_source

        scheme, *parts = game.partition("(")[0].split(":")
        source = game_source(game)
        if source is None and scheme == "gym" and len(parts) > 1:
            spec = PathFinder.find_spec(parts[0].strip().partition(".")[0], [os.getcwd(), *sys.path])
            if spec and not _root(spec).is_relative_to(sysconfig.get_path("purelib")):
                return cls(modules=_module_files(spec))
        return cls(source=source)

    def __bool__(self) -> bool:
        return self.source is not None or bool(self.modules)

    def load_game(self, game: str, backend: Any = "auto") -> Game:
        from selfplay.games import load_game

        if self.modules:
            _make_importable(tuple(self.modules.items()))
            name = Path(next(iter(self.modules))).parts[0].removesuffix(".py")
            if (spec := importlib.util.find_spec(name)) and _module_files(spec) != self.modules:
                raise InputError(
                    f"This run's module {name} differs from {_root(spec)}, which this process would import. "
                    "Use a new process, with no other module of that name on its path."
                )
        return load_game(game, backend=backend, source=self.source)


def _root(spec: ModuleSpec) -> Path:
    return Path(next(iter(spec.submodule_search_locations or []), spec.origin or ""))


def _module_files(spec: ModuleSpec) -> dict[str, str]:
    root = _root(spec)
    files = sorted(root.rglob("*.py")) if root.is_dir() else [root]
    if sum(file.stat().st_size for file in files) > MOST_MODULE_BYTES:
        raise InputError(f"{root} holds over {MOST_MODULE_BYTES:,} bytes of code. Install it on every node.")
    try:
        return {file.relative_to(root.parent).as_posix(): file.read_text("utf-8") for file in files}
    except UnicodeDecodeError:
        raise InputError(f"{root} holds code that is not saved as UTF-8.") from None


@functools.cache
def _make_importable(files: tuple[tuple[str, str], ...]) -> None:
    """The folder holds only the game's module and comes last, so it shadows nothing."""
    folder = Path(tempfile.mkdtemp(prefix="selfplay-game-")).resolve()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for name, text in files:
        path = (folder / name).resolve()
        if not path.is_relative_to(folder):
            raise InputError(f"The stored module path {name!r} leaves its folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    sys.path.append(str(folder))
