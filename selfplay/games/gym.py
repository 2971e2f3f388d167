"""Gymnasium environments with discrete actions, as games of one player."""

from __future__ import annotations

import ast
import contextlib
import math
import re
import sys
import traceback
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium import spaces

from selfplay.errors import InputError
from selfplay.games.base import TERMINAL, EnvironmentFailure, Game, GameSpec, Observation, States, Step

DEFAULT_TIME_LIMIT = 10_000
"""For environments that set none: a policy that walks in circles must not hold its slot for ever."""

NAME = re.compile(r"\s*gym:\s*(?P<id>[^()]+?)\s*(?:\((?P<arguments>.*)\))?\s*", re.DOTALL)
WORDS = {"true": True, "false": False, "none": None, "null": None}
_NOT_TO_BLAME = {"selfplay", "gymnasium", "numpy", *sys.stdlib_module_names}


class GymGame(Game):
    """`gym:Id` or `gym:module:Id`, with any keyword arguments in brackets after it."""

    backend = "gymnasium"

    def __init__(self, name: str) -> None:
        parts = NAME.fullmatch(name)
        if not parts:
            raise InputError(f"'{name}' is not of the form gym:CartPole-v1 or gym:Id(key=value).")
        self._id = label = parts["id"]
        self._arguments = _parse_arguments(parts["arguments"] or "")
        if self._arguments:
            label += f"({','.join(f'{key}={value!r}' for key, value in sorted(self._arguments.items()))})"
        with _blaming(f"gym:{label}"), self.make() as environment:
            self.spec = _describe(f"gym:{label}", environment)
        self.state_bytes = 4096 + 8 * self.spec.features

    def make(self) -> gymnasium.Env:
        try:
            environment = gymnasium.make(self._id, **self._arguments)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"Cannot make the Gymnasium environment '{self._id}': {_blame(error)}"
            ) from error
        if environment.spec is None or environment.spec.max_episode_steps is None:
            environment = gymnasium.wrappers.TimeLimit(environment, DEFAULT_TIME_LIMIT)
        return environment

    def states(self, count: int, seed: int = 0) -> GymStates:
        return GymStates(self, count, seed)

    def search_obstacle(self) -> str:
        return f"{self.spec.name} is a Gymnasium environment, whose states cannot be copied to search from."


class GymStates(States):
    game: GymGame

    def __init__(self, game: GymGame, count: int, seed: int) -> None:
        self.game = game
        self._environments = [game.make() for _ in range(count)]
        for environment in self._environments:
            weakref.finalize(self, environment.close)
        self._seeds = np.random.default_rng(seed).integers(2**31, size=count).tolist()
        self._features = np.zeros((count, game.spec.features), np.float32)
        self._features[:, -1] = 1.0
        self._mask = np.ones((count, game.spec.actions), np.bool_)
        if count:
            self._space = self._environments[0].observation_space
            self._first_action = int(self._environments[0].action_space.start)  # type: ignore[attr-defined]
            self._is_image = _is_image(self._space)

    def reset(self, slots: np.ndarray) -> None:
        with _blaming(self.game.spec.name):
            for slot in slots.tolist():
                # Only the first reset is seeded: later episodes go on with the environment's own generator.
                seed, self._seeds[slot] = self._seeds[slot], None
                self._record(slot, *self._environments[slot].reset(seed=seed))

    def step(self, slots: np.ndarray, actions: np.ndarray, into: np.ndarray | None = None) -> Step:
        if into is not None:
            raise InputError(self.game.search_obstacle())
        rewards = np.empty((len(slots), 1), np.float32)
        player = np.zeros(len(slots), np.int64)
        truncated = np.zeros(len(slots), np.bool_)
        with _blaming(self.game.spec.name):
            for row, (slot, action) in enumerate(zip(slots.tolist(), actions.tolist(), strict=True)):
                seen, reward, over, cut_off, info = self._environments[slot].step(self._first_action + action)
                rewards[row] = reward
                if over:
                    player[row] = TERMINAL
                else:
                    truncated[row] = cut_off
                    self._record(slot, seen, info)
        return Step(rewards, player, np.zeros(len(slots), np.int64), truncated)

    def observe(self, slots: np.ndarray) -> Observation:
        return Observation(self._features[slots], self._mask[slots], np.zeros(len(slots), np.int64))

    def copy(self, slots: np.ndarray, source: Self, source_slots: np.ndarray) -> None:
        raise InputError(self.game.search_obstacle())

    def _record(self, slot: int, seen: Any, info: dict[str, Any]) -> None:
        if self._is_image:
            self._features[slot, :-1] = np.moveaxis(seen, -1, 0).ravel() / 255
        else:
            self._features[slot, :-1] = np.asarray(spaces.flatten(self._space, seen))
        mask = info.get("action_mask")
        if mask is None:
            self._mask[slot] = True
        elif np.shape(mask) == self._mask.shape[1:] and np.any(mask):
            self._mask[slot] = mask
        else:
            raise InputError(
                f"{self.game.spec.name} gave the action_mask {mask}. "
                f"It must have {self.game.spec.actions} entries and allow at least one action."
            )


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    """`sys.exit` counts as an error too: it would end the command as a success."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise EnvironmentFailure(f"{name}: {_blame(error)}") from error


def _blame(error: BaseException) -> str:
    """The error, after the environment's last line that led to it."""
    places = [
        f"{Path(frame.f_code.co_filename).name}, line {line}: "
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _NOT_TO_BLAME
    ]
    return f"{''.join(places[-1:])}{type(error).__name__}: {error}"


def _parse_arguments(text: str) -> dict[str, Any]:
    """Python literals. A bare word is text, but for true, false and none in any letter case."""
    try:
        call: Any = ast.parse(f"make({text})", mode="eval").body
        if call.args or not all(keyword.arg for keyword in call.keywords):
            raise ValueError
        return {
            keyword.arg: WORDS.get(keyword.value.id.lower(), keyword.value.id)
            if isinstance(keyword.value, ast.Name)
            else ast.literal_eval(keyword.value)
            for keyword in call.keywords
        }
    except (SyntaxError, ValueError, AttributeError, TypeError) as error:
        raise InputError(
            f"Cannot read the arguments ({text}). Write them as in (is_slippery=False, map_name='8x8')."
        ) from error


def _is_image(space: gymnasium.Space) -> bool:
    """Gymnasium's pictures have their colours last, and our networks take planes first."""
    return (
        isinstance(space, spaces.Box)
        and space.dtype == np.uint8
        and len(space.shape) == 3
        and space.shape[-1] in (1, 3, 4)
        and bool((space.high == 255).all())
    )


def _has_fixed_size(space: gymnasium.Space) -> bool:
    try:
        return space.is_np_flattenable
    except NotImplementedError:  # an environment's own kind of space
        return False


def _describe(name: str, environment: Any) -> GameSpec:
    if not isinstance(environment.action_space, spaces.Discrete):
        continuous = (
            "continuous actions" if isinstance(environment.action_space, spaces.Box) else "the actions"
        )
        raise InputError(f"{name} has {continuous} {environment.action_space}. Only Discrete actions work.")
    space = environment.observation_space
    if not _has_fixed_size(space):
        raise InputError(f"{name} has observations of no fixed size, {space}, which a network cannot take.")
    flat: Any = spaces.flatten_space(space)
    shape = space.shape if isinstance(space, spaces.Box) and space.shape else flat.shape
    return GameSpec(
        name=name,
        players=1,
        actions=int(environment.action_space.n),
        tensor_shape=(shape[2], shape[0], shape[1]) if _is_image(space) else shape,
        min_utility=-math.inf,
        max_utility=math.inf,
        max_length=environment.spec.max_episode_steps,
        chance=True,
        hidden=False,
        binary_features=bool(flat.dtype.kind in "iub" and flat.low.min() >= 0 and flat.high.max() <= 1),
    )
