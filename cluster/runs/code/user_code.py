"""The user's own game, network and algorithm, stored with the run so that every node and every resume has them."""

from __future__ import annotations

import base64
import importlib.util
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from cluster.runs.code.environment_files import (
    laid_out,
    location,
    module_files,
    read_data,
    users_module,
    with_neighbours,
)
from cluster.runs.code.stored_modules import finder_of, make_importable
from selfplay.errors import InputError
from selfplay.games.environments.settings import Calibration, EnvironmentSettings, is_environment, module_of

if TYPE_CHECKING:
    from selfplay.games.base import Game


class UserCode(BaseModel):
    source: str | None = None
    """The file of a `./my_game.py:MyGame` game."""
    modules: dict[str, str] = {}
    """Path to text, for an environment's module or package that pip did not install, and its neighbours."""
    files: dict[str, str] = {}
    """Path to text, for the files that an OpenSpiel game's parameters name. Older runs read them where they were."""
    network: str | None = None
    algorithm: str | None = None
    """The files that `network.kind` and `algorithm.kind` name."""
    data: dict[str, str] = {}
    """Path to content in base64, for `environment.files`. With any, the environment sees no others."""
    folder: str | None = None
    module_folder: str | None = None
    """Without `data`: the folder that was current for the environment, and the one that its module lay in."""

    @classmethod
    def of_game(cls, game: str, listed: Sequence[str] = ()) -> UserCode:
        from selfplay.user_code import read_source

        if not is_environment(game):
            source = read_source(game, "game")
            return cls(source=source, files={} if source is not None else _data_files(game))
        spec = users_module(module) if (module := module_of(game)) else None
        if module and not spec and not importlib.util.find_spec(module.partition(".")[0]):
            return cls()  # its files lie wherever it is found
        modules, home = (with_neighbours(spec), location(spec).parent) if spec else ({}, Path.cwd())
        if data := read_data(listed, home):
            code = {name: base64.b64decode(data[name]) for name in data if name.endswith(".py")}
            return cls(modules=modules | {name: _text(name, code[name]) for name in code}, data=data)
        return cls(modules=modules, folder=os.getcwd(), module_folder=str(home)) if modules else cls()

    def __bool__(self) -> bool:
        """Whether there is code to run. `files` are only data, but an environment may unpickle its `data`."""
        return self.has_game or bool(self.data) or self.network is not None or self.algorithm is not None

    @property
    def has_game(self) -> bool:
        return self.source is not None or bool(self.modules)

    def has_same_game(self, stored: UserCode) -> bool:
        """An older run stored no `files` and no neighbours, so there is nothing to compare them with."""
        return stored.modules.items() <= self.modules.items() and (self.source, self.data, self.files) == (
            stored.source,
            stored.data,
            stored.files or self.files,
        )

    def load_game(
        self,
        game: str,
        backend: Any = "auto",
        strict: bool = False,
        encoding: str | None = None,
        environment: EnvironmentSettings | Calibration | None = None,
    ) -> Game:
        from selfplay.games import load_game

        folder = laid_out(self.data) if self.data else None
        if self.modules:
            self._import_from(folder or self.module_folder)
        return load_game(
            game, backend, self.source, self.files, strict, encoding, environment, folder or self.folder
        )

    def _import_from(self, root: str | None) -> None:
        make_importable(tuple(self.modules.items()), root)
        for name in dict.fromkeys(map(_top_name, self.modules)):
            if not name.isidentifier() or not (spec := importlib.util.find_spec(name)):
                continue
            finder = finder_of(spec)
            found, wanted = (
                {path: text for path, text in files.items() if _top_name(path) == name}
                for files in (finder.files if finder else module_files(spec), self.modules)
            )
            if found != wanted or (finder and self.data and Path(finder.root) != Path(root or "")):
                raise InputError(
                    f"This run's module {name} differs from {location(spec)}, which this process would import. "
                    "Use a new process, with no other module of that name on its path."
                )


def _top_name(path: str) -> str:
    return path.partition("/")[0].removesuffix(".py")


def _text(name: str, code: bytes) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(code), "utf-8").read()
    except UnicodeDecodeError:
        raise InputError(f"{name} is code that is not saved as UTF-8.") from None


def _data_files(game: str) -> dict[str, str]:
    from selfplay.games.openspiel.game_files import read_game_files
    from selfplay.games.openspiel.game_strings import parse_game

    return read_game_files(parse_game(game))
