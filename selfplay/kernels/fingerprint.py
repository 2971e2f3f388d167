"""A digest of all that Numba compiles into a kernel: its code, and the functions and constants that it reaches.

Numba looks at a kernel's own file alone, so it misses a change to a helper or a constant from another file.
"""

import enum
import hashlib
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import types
from numba.core.dispatcher import Dispatcher
from numba.core.typing.templates import builtin_registry

_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}
_VERSIONS = (sys.version, numba.__version__, np.__version__)
_SCALARS = None | int | float | complex | str | bytes | range | slice | np.dtype | np.generic | enum.Enum
_MEMBERS = FunctionType | Dispatcher | staticmethod | enum.Enum


def fingerprint(*roots: object) -> str:
    """The same in every process, and after any edit that compiled code cannot see."""
    digest, waiting = hashlib.sha256(), [_VERSIONS, *roots]
    met: dict[int, tuple[int, object]] = {}  # holds each object, so that its id is not used again
    while waiting:
        value = waiting.pop()
        if isinstance(value, FunctionType | type):
            if id(value) in met:
                digest.update(b"again %d;" % met[id(value)][0])
                continue
            met[id(value)] = len(met), value
        label, parts = _split(value)
        waiting += (parts := list(parts))
        digest.update(repr((label, len(parts))).encode())
    return digest.hexdigest()[:24]


def _split(value: Any) -> tuple[object, Iterable[object]]:
    """What the value says itself, and what it refers to."""
    if isinstance(value, _SCALARS):
        return value, ()
    match value:
        case np.ndarray():
            return (value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()), ()
        case tuple() | list():
            return "sequence", [type(value), *value]
        case set() | frozenset():
            return sorted(map(repr, value)), ()
        case dict():
            return "dict", value.items()
        case CodeType():
            return (value.co_code, value.co_names, value.co_varnames), value.co_consts
        case Dispatcher():
            return "kernel", (value.py_func, value.targetoptions)
        case types.BaseTuple():
            return str(value), [getattr(value, "instance_class", None), *getattr(value, "types", ())]
        case types.Dispatcher():
            return "kernel", [value.dispatcher]
        case types.Type():
            return str(value), ()
        case FunctionType() if _is_ours(value):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            named = _named_in(value.__globals__, _names(value.__code__))
            return "function", [value.__code__, value.__defaults__, *cells, *named, *_overloads(value)]
        case type() if _is_ours(value):
            members = [each for each in vars(value).values() if isinstance(each, _MEMBERS)]
            return getattr(value, "_fields", None), [*value.__bases__, *members]
    wrapped = [value.__wrapped__] if hasattr(value, "__wrapped__") else []  # an intrinsic's definition
    return getattr(value, "__name__", type(value).__name__), wrapped


def _is_ours(value: Any) -> bool:
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__
    return (name or "").partition(".")[0] not in _LIBRARIES


def _names(code: CodeType) -> list[str]:
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))
    return [*code.co_names, *inner]


def _named_in(namespace: dict[str, Any], names: list[str]) -> Iterator[object]:
    """Of a module, only the members count whose names the code has."""
    for name in filter(namespace.__contains__, dict.fromkeys(names)):
        if isinstance(value := namespace[name], ModuleType) and _is_ours(value):
            yield from _named_in(vars(value), [other for other in names if other != name])
        else:
            yield value


def _overloads(stub: FunctionType) -> Iterator[object]:
    for function, kind in builtin_registry.globals:
        if function is stub:
            yield from ((template._overload_func, template._jit_options) for template in kind.templates)
