"""The files that an OpenSpiel game's parameters name, such as a Gambit file or a list of boards."""

import contextlib
import copy
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from selfplay.errors import InputError
from selfplay.games.openspiel.gambit import plain_efg, plain_nfg
from selfplay.games.openspiel.game_strings import Parameters, games_within

MAX_FILE_BYTES = 64 * 2**20

_REWRITERS = {"efg_game": plain_efg, "nfg_game": plain_nfg}


def read_game_files(parameters: Parameters) -> dict[str, str]:
    """Each path as it is given, with the file's text."""
    return {game[key]: _read(game[key]) for game, key in _file_parameters(parameters)}


@contextlib.contextmanager
def handed_over(parameters: Parameters, files: Mapping[str, str]) -> Iterator[Parameters]:
    """Parameters under which OpenSpiel reads these texts. Any other file it reads by itself, as it is."""
    parameters = copy.deepcopy(parameters)
    with contextlib.ExitStack() as stack:
        for game, key in list(_file_parameters(parameters)):
            path = game[key]
            if path not in files:
                _read(path)  # says in words if it is gone
                continue
            rewrite = _REWRITERS.get(game["name"])
            # OpenSpiel takes only a path. This file has no name, so a killed process leaves nothing behind.
            file = stack.enter_context(tempfile.TemporaryFile())
            file.write((rewrite(path, files[path]) if rewrite else files[path]).encode())
            file.seek(0)
            game[key] = f"/dev/fd/{file.fileno()}"
        yield parameters


def _file_parameters(parameters: Parameters) -> Iterator[tuple[Parameters, str]]:
    for game in games_within(parameters):
        if game["name"] in _REWRITERS and not game.get("filename"):
            name = game["name"]
            raise InputError(f"{name} needs a file, as in {name}(filename=my_game.{name[:3]}).")
        yield from ((game, key) for key in game if key.endswith(("filename", "_file")) and game[key])


def _read(path: str) -> str:
    try:
        # Old Gambit files have labels in other encodings, and a label's spelling changes no figure.
        with Path(path).expanduser().open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read the game file {path}: {cause}.") from None
    if len(text) > MAX_FILE_BYTES:
        raise InputError(f"The game file {path} is past the limit of {MAX_FILE_BYTES // 2**20} MiB.")
    return text
