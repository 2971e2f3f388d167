"""An action space as action ids, and an environment's masks over them."""

import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from selfplay.errors import InputError
from selfplay.games.environments.settings import MaskForm

MOST_ACTIONS = 100_000


class Actions:
    """A space of several parts has an id for each combination, with the last part changing fastest."""

    mask_form: MaskForm = "auto"

    def __init__(self, name: str, space: Space) -> None:
        self._name, self._space = name, space
        self._sizes = self._sizes_of(space)
        self.count = math.prod(self._sizes)
        if len(self._sizes) > 1 and self.count > MOST_ACTIONS:
            raise InputError(
                f"{name} has the actions {space}, which make over {MOST_ACTIONS:,} combinations. "
                "Let it take one part at each step."
            )
        self._first = int(space.start) if isinstance(space, spaces.Discrete) else None

    def value(self, action: int) -> Any:
        """What the environment's `step` takes for this id."""
        if self._first is not None:
            return self._first + action
        return _value(self._space, map(int, np.unravel_index(action, self._sizes)))

    def legal(self, mask: Any) -> np.ndarray:
        """bool [count], from an entry for each value of each part, or else for each combination."""
        entries = _entries(self._space, mask) != 0
        if len(self._sizes) > 1 and len(entries) == sum(self._sizes) and self._is_by_parts(mask):
            parts = np.split(entries, np.cumsum(self._sizes[:-1]))
            return functools.reduce(np.logical_and.outer, parts).ravel()
        if len(entries) != self.count:
            by_parts = f", or {sum(self._sizes)} for the values of its parts" * (len(self._sizes) > 1)
            raise InputError(
                f"{self._name} gave the action_mask {mask}. It must have {self.count} entries{by_parts}."
            )
        return entries

    def _is_by_parts(self, mask: Any) -> bool:
        """Of a mask with as many entries as the parts have values."""
        in_gymnasiums_form = isinstance(mask, Mapping | tuple) and not _is_flat(mask)
        if sum(self._sizes) != self.count or in_gymnasiums_form or _is_for_switches(self._space, mask):
            return True
        if self.mask_form == "auto":
            raise InputError(
                f"{self._name} gave an action_mask of {self.count} entries for {self._space}. That could be one for "
                "each value of each part, or one for each combination. "
                "Set environment.mask to 'parts' or to 'combinations'."
            )
        return self.mask_form == "parts"

    def _sizes_of(self, space: Space) -> list[int]:
        match space:
            case spaces.Discrete():
                return [int(space.n)]
            case spaces.MultiDiscrete():
                return space.nvec.ravel().tolist()
            case spaces.MultiBinary():
                return [2] * math.prod(space.shape)
            case spaces.Tuple() | spaces.Dict():
                parts = space.values() if isinstance(space, spaces.Dict) else space
                return [size for part in parts for size in self._sizes_of(part)]
        kind = "continuous actions" if isinstance(space, spaces.Box) else "the actions"
        raise InputError(
            f"{self._name} has {kind} {space}. Only Discrete, MultiDiscrete and MultiBinary actions work, "
            "alone or in a Tuple or Dict."
        )


def _value(space: Any, choices: Iterator[int]) -> Any:
    match space:
        case spaces.Discrete():
            return int(space.start) + next(choices)
        case spaces.Tuple():
            return tuple(_value(part, choices) for part in space)
        case spaces.Dict():
            return {key: _value(part, choices) for key, part in space.items()}
    chosen = np.fromiter(choices, space.dtype, math.prod(space.shape)).reshape(space.shape)
    return chosen + space.start if isinstance(space, spaces.MultiDiscrete) else chosen


def _entries(space: Any, mask: Any) -> np.ndarray:
    if mask is None:  # for one part, which is free
        return np.ones(sum(Actions("", space)._sizes))
    if isinstance(mask, Mapping):
        return np.concatenate([_entries(part, mask[key]) for key, part in space.items()])
    if _is_for_switches(space, mask):
        return (np.reshape(mask, (-1, 1)) != [1, 0]).ravel()
    if _is_flat(mask):
        return np.ravel(mask)
    parts = space if isinstance(space, spaces.Tuple) and len(space) == len(mask) else [None] * len(mask)
    return np.concatenate(list(map(_entries, parts, mask)))


def _is_flat(mask: Any) -> bool:
    if isinstance(mask, tuple | list):
        return not mask or np.isscalar(mask[0])
    return not isinstance(mask, Mapping)


def _is_for_switches(space: Any, mask: Any) -> bool:
    """Gymnasium masks a MultiBinary with one entry for each switch: 0 for off, 1 for on, and 2 for free."""
    if not isinstance(space, spaces.MultiBinary) or np.size(mask) != math.prod(space.shape):
        return False
    return np.asarray(mask).dtype != bool  # booleans would leave no switch free, so they mean something else
