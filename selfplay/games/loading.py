"""From a game's name to the fastest back end that plays it."""

from typing import Literal

from selfplay.errors import InputError
from selfplay.games.base import Game
from selfplay.games.custom import load_custom
from selfplay.games.native import native_game
from selfplay.games.openspiel import OpenSpielGame
from selfplay.games.openspiel_names import load_rules
from selfplay.games.table import table_game
from selfplay.user_code import game_source

Backend = Literal["auto", "native", "table", "openspiel"]


def load_game(name: str, backend: Backend = "auto", source: str | None = None) -> Game:
    """An OpenSpiel string, `gym:Id`, or `file.py:Class`, whose text is `source` or else read from the file."""
    if name.startswith("gym:"):
        from selfplay.games.gym import GymGame

        if backend != "auto":
            raise InputError(f"{name} is played by Gymnasium, so backend cannot be '{backend}'.")
        return GymGame(name)

    source = game_source(name) if source is None else source
    native = None
    if source is not None:
        game = load_custom(name, source)
    else:
        rules, full_name = load_rules(name)
        game = OpenSpielGame(rules, full_name)
        if "(" in full_name:
            game.check_start()
        native = native_game(game)

    if backend == "native" and native is None:
        raise InputError(f"{name} has no native rules. Leave backend on 'auto'.")
    if native is not None:
        if backend in ("auto", "native"):
            return native
        game = native.openspiel
    if backend == "openspiel":
        return game
    table = table_game(game)
    if backend == "table" and table is None:
        raise InputError(f"{name} cannot be enumerated into a table. Leave backend on 'auto'.")
    return table or game
