"""Reading OpenSpiel game strings, with errors that say what to change."""

import contextlib
import functools
import importlib
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

import pyspiel

from selfplay.errors import InputError, did_you_mean

# What C++ exceptions, and the assertions of Python-defined games, arrive as.
OPENSPIEL_ERRORS = (
    RuntimeError,
    ValueError,
    IndexError,
    TypeError,
    OverflowError,
    MemoryError,
    AssertionError,
)


@contextlib.contextmanager
def quiet_openspiel() -> Iterator[None]:
    """OpenSpiel prints every error from C++ before raising it; ours is to be the only message."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


@functools.cache
def game_types() -> dict[str, pyspiel.GameType]:
    """Every registered game, the Python-defined ones included."""
    importlib.import_module("open_spiel.python.games")
    return {kind.short_name: kind for kind in pyspiel.registered_games()}


def load_rules(name: str) -> tuple[pyspiel.Game, str]:
    """The game, and its name with the parameters sorted and those left at their defaults dropped."""
    try:
        with quiet_openspiel():
            parameters = pyspiel.game_parameters_from_string(re.sub(r"\s*([(),=])\s*", r"\1", name.strip()))
            parameters = _checked(parameters)
            short_name = parameters.pop("name")
            rules = pyspiel.load_game(short_name, parameters)
            return rules, pyspiel.game_parameters_to_string({"name": short_name, **parameters}).removesuffix(
                "()"
            )
    except InputError:
        raise
    except OPENSPIEL_ERRORS as error:
        raise InputError(f"OpenSpiel cannot load '{name}': {first_line(error)}") from None


def first_line(error: Exception) -> str:
    return str(error).strip().split("\n")[0] or type(error).__name__


def _checked(parameters: dict[str, Any]) -> dict[str, Any]:
    name = parameters.get("name", "")
    compiled = {kind.short_name: kind for kind in pyspiel.registered_games()}
    kind = compiled.get(name) or game_types().get(name)
    if kind is None:
        hint = did_you_mean(name.lower(), game_types())
        raise InputError(f"There is no game called '{name}'.{hint} `selfplay games` lists them all.")

    defaults = kind.parameter_specification
    given, changed = {}, {}
    for key, value in parameters.items():
        if key == "name":
            continue
        if key not in defaults:
            known = ", ".join(sorted(defaults)) or "none"
            raise InputError(
                f"{name} has no parameter '{key}'.{did_you_mean(key, defaults)} It takes: {known}."
            )
        if isinstance(value, dict):
            value = _checked(value)
        elif isinstance(defaults[key], float) and type(value) is int:
            value = float(value)
        given[key] = value
        if type(value) is not type(defaults[key]) or value != defaults[key] or not kind.default_loadable:
            changed[key] = value
    if changed and changed != given:
        # Some defaults follow another parameter: hex's num_rows is listed as 11, but is the board_size.
        implied = pyspiel.load_game(name, changed).get_parameters()
        changed |= {
            key: given[key]
            for key in given.keys() - changed.keys()
            if implied.get(key, given[key]) != given[key]
        }
    return {"name": name, **changed}
