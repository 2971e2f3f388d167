"""PettingZoo's turn-based and parallel environments with discrete actions."""

import importlib
import importlib.util
import pkgutil
import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from selfplay.errors import InputError, did_you_mean
from selfplay.games.environments.agents import Parallel, TurnBased
from selfplay.games.environments.driver import Driver
from selfplay.games.environments.game import EnvironmentGame
from selfplay.games.environments.names import parse_name

try:
    import pettingzoo
except ModuleNotFoundError:
    raise InputError("PettingZoo is not installed. Run: pip install 'pettingzoo[classic]'") from None

# In parallel, no player can see a choice that another made in the same round.
_FACTORIES = ("parallel_env", "env", "raw_env")
_KINDS = (pettingzoo.AECEnv, pettingzoo.ParallelEnv)


class PettingZooGame(EnvironmentGame):
    """`pettingzoo:module` or `pettingzoo:module:Class`, with any keyword arguments in brackets after it."""

    backend = "pettingzoo"

    def __init__(self, name: str, folder: str | None = None) -> None:
        parsed = parse_name(name, "pettingzoo:connect_four_v3 or pettingzoo:module(key=value)")
        module, colon, member = parsed.target.partition(":")
        self._module, self._member = _full_name(module.strip()), member.strip()
        short = self._module.rpartition(".")[2]
        is_built_in = _built_in_modules().get(short) == self._module
        super().__init__(parsed._replace(target=short + colon + member) if is_built_in else parsed, folder)

    def make(self) -> Driver:
        try:
            environment = self._factory(**self.name.arguments)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"Cannot make {self.name}: {self.blame(error)}") from error
        if not isinstance(environment, _KINDS):
            raise InputError(f"{self.name} gives {environment!r:.80}, which is no AECEnv or ParallelEnv.")
        if not getattr(environment, "possible_agents", None):
            environment.reset(seed=0)
        if not getattr(environment, "possible_agents", None):
            raise InputError(f"{self.name} must list all its agents in possible_agents.")
        return (Parallel if isinstance(environment, pettingzoo.ParallelEnv) else TurnBased)(environment, self)

    @cached_property
    def _factory(self) -> Callable[..., Any]:
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                module = importlib.import_module(self._module)
        except ModuleNotFoundError as error:
            if self._module.startswith("pettingzoo.") and not (error.name or "").startswith("pettingzoo"):
                extra = self._module.split(".")[1]
                raise InputError(
                    f"{self.name} needs {error.name}. Run: pip install 'pettingzoo[{extra}]'"
                ) from None
            if error.name == self._module:
                hint = did_you_mean(self._module.rpartition(".")[2], _built_in_modules())
                raise InputError(f"There is no module {self._module}, here or in PettingZoo.{hint}") from None
            raise
        members = vars(module)
        classes = [
            key
            for key, value in members.items()
            if isinstance(value, type) and issubclass(value, _KINDS) and value.__module__ == module.__name__
        ]
        wanted = [self._member] if self._member else [*_FACTORIES, *(classes if len(classes) == 1 else ())]
        for key in wanted:
            if callable(members.get(key)):
                return members[key]
        problem = f"no '{self._member}'" if self._member else "no env() or parallel_env()"
        raise InputError(
            f"{self._module} has {problem}. Name what makes the environment, "
            f"as in pettingzoo:{self._module}:{next(iter(classes), 'MyEnv')}."
        )


def _built_in_modules() -> dict[str, str]:
    return {
        module.name: f"pettingzoo.{family.name}.{module.name}"
        for family in Path(pettingzoo.__file__).parent.iterdir()
        for module in pkgutil.iter_modules([str(family)])
        if module.name.rpartition("_v")[2].isdecimal()
    }


def _full_name(module: str) -> str:
    """PettingZoo's own go by their last name too, unless a module of the user's has it."""
    built_in = _built_in_modules().get(module.rpartition(".")[2], "")
    if built_in.endswith(f".{module}") and importlib.util.find_spec(module.partition(".")[0]) is None:
        return built_in
    return module
