"""Other programs as opponents: `gtp:COMMAND`, `uci:COMMAND` and `gnubg`."""

from evaluation.players.engines.engine import Engine
from evaluation.players.engines.gnubg import Gnubg
from evaluation.players.engines.gtp import GtpEngine
from evaluation.players.engines.process import EngineError
from evaluation.players.engines.uci import UciEngine
from selfplay.errors import InputError
from selfplay.games import Game

__all__ = ["Engine", "EngineError", "engine_for", "names_engine"]

_KINDS: dict[str, type[Engine]] = {"gtp": GtpEngine, "uci": UciEngine, "gnubg": Gnubg}


def names_engine(name: str) -> bool:
    return name == "gnubg" or name.startswith(("gtp:", "uci:", "gnubg:"))


def engine_for(name: str, game: Game, seconds: float) -> Engine:
    """Checked against the game. Only entering it as a context starts the program."""
    if not names_engine(name):
        raise InputError(f"'{name}' is not an engine: gtp:COMMAND, uci:COMMAND, gnubg or gnubg:PLIES.")
    return _KINDS[name.partition(":")[0]](name, game, seconds)
