"""From a game's name to the fastest back end that plays it."""

import contextlib
import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, cast

from selfplay.errors import InputError
from selfplay.games.base import Game
from selfplay.games.custom.compiled.game import CompiledClassGame
from selfplay.games.custom.game import CustomRules, load_custom
from selfplay.games.custom.symmetries import read_symmetries
from selfplay.games.encodings import ENCODINGS
from selfplay.games.environments.settings import Calibration, EnvironmentSettings, is_environment
from selfplay.games.native import NativeGame, native_game
from selfplay.games.openspiel.game import OpenSpielGame
from selfplay.games.openspiel.game_files import read_game_files
from selfplay.games.openspiel.game_strings import parse_game
from selfplay.games.openspiel.names import load_rules, wrapped_rules
from selfplay.games.table import table_game
from selfplay.games.well_formed import MalformedGame
from selfplay.user_code import read_source

if TYPE_CHECKING:
    from selfplay.games.environments.game import EnvironmentGame

Backend = Literal["auto", "native", "table", "openspiel"]


def load_game(
    name: str,
    backend: Backend = "auto",
    source: str | None = None,
    files: Mapping[str, str] | None = None,
    strict: bool = True,
    encoding: str | None = None,
    environment: EnvironmentSettings | Calibration | None = None,
    folder: str | None = None,
) -> Game:
    """An OpenSpiel string, `gym:Id`, `pettingzoo:module`, or `file.py:Class`.

    `source` is the text of that Python file, and `files` has, by path, the texts of those that an OpenSpiel string
    names. By default they are read now. Only a stored run's game is not `strict`: the run must open even if the
    game's tree is malformed. It also has an `encoding`, which decides the features whatever today's default is.

    An environment runs in `folder`. A new one is calibrated under its settings, and a stored one has its calibration.
    """
    if encoding not in (None, *ENCODINGS):
        raise InputError(f"This version of selfplay has no input encoding '{encoding}'. Upgrade selfplay.")
    if is_environment(name):
        if backend != "auto":
            raise InputError(f"{name} is an environment, so backend cannot be '{backend}'.")
        usual = EnvironmentSettings() if strict else Calibration()
        return _load_environment(name, encoding, environment or usual, folder)

    source = read_source(name, "game") if source is None else source
    if source is not None:
        game, native = _load_class(name, source, strict)
        # Only a table can sample what a player does not see, which a search needs.
        if native and game.spec.hidden and backend == "auto" and (table := table_game(game)):
            return table
    else:
        game = load_openspiel(name, files)
        native = native_game(game, encoding)

    if backend == "native" and native is None:
        raise InputError(f"{name} has no native rules. Leave backend on 'auto'.")
    if native is not None:
        if backend in ("auto", "native"):
            return native
        game = cast(OpenSpielGame, native.openspiel)
    try:
        table = None if backend == "openspiel" else table_game(game)
    except MalformedGame:
        if strict:
            raise
        return game
    if strict and table is None and "(" in game.spec.name and not game.sampled_chance:
        game.check_play()
    if backend == "table" and table is None:
        raise InputError(f"{name} cannot be enumerated into a table. Leave backend on 'auto'.")
    return table or game


def _load_class(name: str, source: str, strict: bool) -> tuple[OpenSpielGame, NativeGame | None]:
    game = load_custom(name, source)
    if not isinstance(game.rules, CustomRules):  # a subclass of pyspiel.Game
        return game, None
    # In a stored run from before they were read, a method of that name may mean something else.
    with contextlib.nullcontext() if strict else contextlib.suppress(InputError):
        game.symmetries = read_symmetries(game.rules)
    return game, CompiledClassGame(game) if game.rules.facts.compiled else None


def _load_environment(
    name: str, encoding: str | None, setup: EnvironmentSettings | Calibration, folder: str | None
) -> Game:
    from selfplay.games.environments.calibration import calibrate
    from selfplay.games.environments.gym import GymGame

    game: EnvironmentGame
    if name.startswith("gym:"):
        game = GymGame(name, folder, encoding)
    else:
        from selfplay.games.environments.petting_zoo import PettingZooGame

        game = PettingZooGame(name, folder)
    game.use(setup if isinstance(setup, Calibration) else calibrate(game, setup))
    return game


def load_openspiel(name: str, files: Mapping[str, str] | None = None, tensor: bool = True) -> OpenSpielGame:
    files = read_game_files(parse_game(name)) if files is None else files
    rules, full_name = load_rules(name, files)
    digest = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:12] if files else ""
    game = OpenSpielGame(rules, full_name, digest, tensor, wrapped_rules(name, files))
    if "(" in full_name:
        game.check_start()
    return game
