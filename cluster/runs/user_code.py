"""The user's own game, network and algorithm, stored with the run so that every node and every resume has them."""

from __future__ import annotations

import importlib.util
import os
import sys
import sysconfig
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from cluster.runs.stored_modules import make_importable, stored_files
from selfplay.errors import InputError

if TYPE_CHECKING:
    from selfplay.games.base import Game

MOST_MODULE_BYTES = 10_000_000


class UserCode(BaseModel):
    source: str | None = None
    """The file of a `./my_game.py:MyGame` game."""
    modules: dict[str, str] = {}
    """Path to text, for the module or package of a `gym:module:Id` game that pip did not install."""
    files: dict[str, str] = {}
    """Path to text, for the files that an OpenSpiel game's parameters name. Older runs read them where they were."""
    network: str | None = None
    algorithm: str | None = None
    """The files that `network.kind` and `algorithm.kind` name."""

    @classmethod
    def of_game(cls, game: str) -> UserCode:
        from selfplay.user_code import read_source

        scheme, *parts = game.partition("(")[0].split(":")
        source = read_source(game, "game")
        if source is None and scheme == "gym" and len(parts) > 1:
            spec = PathFinder.find_spec(parts[0].strip().partition(".")[0], [os.getcwd(), *sys.path])
            if spec and not _root(spec).is_relative_to(sysconfig.get_path("purelib")):
                return cls(modules=_module_files(spec))
        return cls(source=source, files={} if source is not None or scheme == "gym" else _data_files(game))

    def __bool__(self) -> bool:
        """Whether there is code to run. `files` are only data."""
        return self.has_game or self.network is not None or self.algorithm is not None

    @property
    def has_game(self) -> bool:
        return self.source is not None or bool(self.modules)

    def has_same_game(self, stored: UserCode) -> bool:
        """An older run stored no `files`, so there is nothing to compare them with."""
        return (self.source, self.modules, self.files) == (
            stored.source,
            stored.modules,
            stored.files or self.files,
        )

    def load_game(
        self, game: str, backend: Any = "auto", strict: bool = False, encoding: str | None = None
    ) -> Game:
        from selfplay.games import load_game

        if self.modules:
            make_importable(tuple(self.modules.items()))
            name = Path(next(iter(self.modules))).parts[0].removesuffix(".py")
            spec = importlib.util.find_spec(name)
            if spec and (stored_files(spec) or _module_files(spec)) != self.modules:
                raise InputError(
                    f"This run's module {name} differs from {_root(spec)}, which this process would import. "
                    "Use a new process, with no other module of that name on its path."
                )
        return load_game(
            game, backend=backend, source=self.source, files=self.files, strict=strict, encoding=encoding
        )


def _data_files(game: str) -> dict[str, str]:
    from selfplay.games.game_files import read_game_files
    from selfplay.games.game_strings import parse_game

    return read_game_files(parse_game(game))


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
