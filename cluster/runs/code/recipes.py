"""For a constant that has no literal, a call of something public that makes it again."""

import argparse
import collections
import dataclasses
import enum
import functools
import re
import sys
from collections.abc import Callable
from pathlib import Path, PurePath
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np

Recipe = tuple[Callable[..., Any], list[Any], dict[str, Any]]
"""What to call, with its arguments and its keyword arguments."""


def recipe_of(value: Any) -> Recipe | None:
    kind, torch = type(value), sys.modules.get("torch")
    match value:
        case enum.Enum():
            return kind, [value.value], {}
        case np.number() | np.bool_() | np.str_():
            return kind, [value.item()], {}
        case np.dtype() if value.isbuiltin:
            return np.dtype, [str(value)], {}
        case PurePath():
            return Path, [str(value)], {}
        case re.Pattern():
            return re.compile, [value.pattern, value.flags], {}
        case TypeVar():
            return TypeVar, [value.__name__], {}
        case functools.partial():
            return kind, [value.func, *value.args], value.keywords
        case argparse.Namespace() | SimpleNamespace():
            return kind, [], vars(value)
        case collections.defaultdict():
            return kind, [value.default_factory, dict(value)], {}
        case collections.OrderedDict():
            return kind, [dict(value)], {}
        case tuple() if hasattr(value, "_fields"):
            return kind, list(value), {}
    if torch and kind is torch.Tensor and value.is_cpu and not value.requires_grad:
        return torch.tensor, [np.array(value.tolist())], {"dtype": value.dtype}
    if dataclasses.is_dataclass(kind) and all(each.init for each in dataclasses.fields(value)):
        return kind, [], {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    try:
        make, arguments = value.__reduce_ex__(4)  # a third item would be state, such as a random generator's
    except Exception:
        return None
    return None if getattr(make, "__name__", "_").startswith("_") else (make, list(arguments), {})
