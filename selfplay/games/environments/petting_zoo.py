"""PettingZoo's turn-based and parallel environments with discrete actions."""

import importlib
import importlib.util
import pkgutil
import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from selfplay.errors import InputError, did_you_mean
from selfplay.games.base import TERMINAL
from selfplay.games.environments.game import DEFAULT_TIME_LIMIT, Driver, EnvironmentGame, Turn
from selfplay.games.environments.names import parse_name
from selfplay.games.environments.tensors import mask_in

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
            raise InputError(f"{self.name} must list all its agents in possible_agents.")
        return (_Parallel if isinstance(environment, pettingzoo.ParallelEnv) else _TurnBased)(environment)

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


class _PettingZooDriver(Driver):
    """A time limit ends the game: only the player to move could be shown a last observation to bootstrap from."""

    def __init__(self, environment: Any) -> None:
        self.environment = environment
        self._seats = {agent: seat for seat, agent in enumerate(environment.possible_agents)}
        self.max_length = DEFAULT_TIME_LIMIT * len(self._seats)
        self._moves = 0

    def spaces(self) -> list[tuple[Any, Any]]:
        return [
            (self.environment.observation_space(each), self.environment.action_space(each))
            for each in self._seats
        ]

    def _pay(self, given: dict[Any, float], rewards: np.ndarray) -> None:
        for agent, reward in given.items():
            rewards[self._seats[agent]] += reward

    def _turn_of(self, agent: Any, seen: Any, info: Any) -> Turn:
        if self._moves >= self.max_length:
            return Turn(TERMINAL)
        mask = mask_in(seen)
        return Turn(self._seats[agent], seen, mask_in(info) if mask is None else mask)


class _TurnBased(_PettingZooDriver):
    def reset(self, seed: int | None) -> Turn:
        self._moves = 0
        self.environment.reset(seed=seed)
        return self._next_turn()

    def step(self, action: Any, rewards: np.ndarray) -> Turn:
        self._moves += 1
        self.environment.step(action)
        self._pay(self.environment.rewards, rewards)
        return self._next_turn()

    def _next_turn(self) -> Turn:
        environment = self.environment
        for _ in range(len(self._seats) + 1):
            terminations, truncations = environment.terminations, environment.truncations
            living = [
                agent for agent in environment.agents if not (terminations[agent] or truncations[agent])
            ]
            if not living:
                return Turn(TERMINAL)
            if (agent := environment.agent_selection) in living:
                return self._turn_of(agent, environment.observe(agent), environment.infos.get(agent))
            environment.step(None)  # how an agent leaves
        raise RuntimeError(f"the turn stays with {agent}, who is out of the game")


class _Parallel(_PettingZooDriver):
    """The agents choose one after another, from what they saw before the round."""

    simultaneous = True

    def reset(self, seed: int | None) -> Turn:
        self._moves = 0
        self._seen, self._infos = self.environment.reset(seed=seed)
        return self._start_round(list(self.environment.agents))

    def step(self, action: Any, rewards: np.ndarray) -> Turn:
        self._moves += 1
        self._chosen[self._living[len(self._chosen)]] = action
        if len(self._chosen) < len(self._living):
            return self._next_turn()
        self._seen, given, terminations, truncations, self._infos = self.environment.step(self._chosen)
        self._pay(given, rewards)
        agents = self.environment.agents
        return self._start_round(
            [each for each in agents if not (terminations.get(each) or truncations.get(each))]
        )

    def _start_round(self, living: list[Any]) -> Turn:
        self._living = living
        self._chosen: dict[Any, Any] = {}
        return self._next_turn() if living else Turn(TERMINAL)

    def _next_turn(self) -> Turn:
        agent = self._living[len(self._chosen)]
        return self._turn_of(agent, self._seen[agent], (self._infos or {}).get(agent))
