"""Copying a user's position as `copy.deepcopy` does, with short cuts for what positions are usually made of."""

import copy
import functools
from typing import Any

import numpy as np

from selfplay.user_code import UserFile

_IMMUTABLE = frozenset(
    {int, float, bool, str, bytes, type(None), *(np.dtype(code).type for code in "?bBhHiIlLfd")}
)
_COPYING_HOOKS = (
    "__deepcopy__",
    "__reduce_ex__",
    "__reduce__",
    "__getstate__",
    "__setstate__",
    "__getnewargs__",
    "__getnewargs_ex__",
    "__slots__",
    "__new__",
)


class QuicklyCopied:
    """pyspiel clones a state by calling `copy.deepcopy` on each attribute, which for this one calls `copied`."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __deepcopy__(self, memo: dict[int, Any]) -> "QuicklyCopied":
        return QuicklyCopied(copied(self.value, memo))


def copied(value: Any, memo: dict[int, Any]) -> Any:
    """`memo` is `copy.deepcopy`'s, so that what the original refers to twice is one object in the copy too."""
    kind: Any = type(value)
    if kind in _IMMUTABLE:
        return value
    if id(value) in memo:
        return memo[id(value)]
    if kind is np.ndarray and not value.dtype.hasobject:
        memo[id(value)] = twin = value.copy("K")
    elif kind is list:
        memo[id(value)] = twin = value.copy()
        if not _IMMUTABLE.issuperset(map(type, value)):
            twin[:] = [copied(item, memo) for item in value]
    elif kind is tuple and _IMMUTABLE.issuperset(map(type, value)):
        return value
    elif kind is dict:
        memo[id(value)] = twin = {}
        for key, item in value.items():
            twin[copied(key, memo)] = copied(item, memo)
    elif _is_only_its_attributes(kind):
        memo[id(value)] = twin = object.__new__(kind)
        vars(twin).update({name: copied(item, memo) for name, item in vars(value).items()})
    else:
        return copy.deepcopy(value, memo)
    return twin


@functools.lru_cache(256)
def _is_only_its_attributes(kind: type) -> bool:
    """A class written in Python that says nothing of how it is copied."""
    is_users = kind.__module__.startswith(UserFile.MODULE_PREFIX)
    return is_users and not any(hook in vars(base) for base in kind.__mro__[:-1] for hook in _COPYING_HOOKS)
