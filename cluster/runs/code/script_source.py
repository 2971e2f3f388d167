"""Classes and functions of a running script or notebook, as a file that holds only what they need.

Definitions are copied. Constants are written out from their present values, so no other line of the script runs again.
"""

import builtins
import graphlib
import importlib.util
import inspect
import itertools
import math
import operator
import sys
import typing
from collections import namedtuple
from collections.abc import Iterable
from pathlib import Path
from types import NoneType, UnionType
from typing import Any

import numpy as np

from cluster.runs.code.definitions import FUTURE_HEADER, Definition, definition_of, function_in
from cluster.runs.code.environment_files import imported_names
from cluster.runs.code.recipes import recipe_of
from cluster.runs.code.secret_names import names_secret
from selfplay.errors import InputError
from selfplay.user_code import PACKAGES, SCRIPT_FILE, UserFile

MOST_NUMBERS = 100_000
"""In one array."""

_SHORTEST_SECRET = 16
_LITERALS = (NoneType, bool, int, complex, str, bytes, range, type(...))


def source_of(objects: Iterable[Any]) -> str:
    """Each has its own `__name__` in that file."""
    script = _Script()
    for each in objects:
        script.define(each.__name__, each, user=None)
    text = script.text()
    try:
        copies = vars(UserFile(SCRIPT_FILE, text).module)
    except InputError as error:
        raise _refusal(
            next(iter(script.definitions)), None, f"it fails without its script: {error}"
        ) from None
    changes = [line for name in list(script.definitions) for line in script.changes(name, copies[name])]
    return script.text() + "".join(changes)


class _Script:
    def __init__(self) -> None:
        self.definitions: dict[str, Definition] = {}
        self._values: dict[str, Any] = {}
        self._imports: set[str] = set()
        self._texts: dict[str, str] = {}
        self._uses: dict[str, dict[str, bool]] = {}
        """By name, the names that it uses, each with whether it is needed at once."""

    def text(self) -> str:
        header = FUTURE_HEADER * any(each.defers_annotations for each in self.definitions.values())
        # A class's body may call a helper, so the helper's own needs come first too, unless they lead back here.
        earlier = {
            name: [*first, *(each for each in self._reached(first) if name not in self._reached([each]))]
            for name, uses in self._uses.items()
            for first in [[used for used in uses if uses[used]]]
        }
        try:
            order = list(graphlib.TopologicalSorter(earlier).static_order())
        except graphlib.CycleError as cycle:
            raise _refusal(
                cycle.args[1][0], cycle.args[1][1], "each of the two needs the other first"
            ) from None
        imports = header + "\n".join(
            sorted(self._imports, key=lambda line: (" as " in line or line[0] == "f", line))
        )
        return (
            "\n\n\n".join([imports, *(self._texts[name] for name in order if name in self._texts)]).lstrip()
            + "\n"
        )

    def _reached(self, names: list[str]) -> list[str]:
        reached = list(names)
        for name in reached:
            reached += [used for used in self._uses.get(name, ()) if used not in reached]
        return reached

    def define(self, name: str, value: Any, user: str | None) -> None:
        if not self._is_new(name, value, user):
            return
        if _is_from_namedtuple(value):
            make, defaults = (
                self._expression(each, name, user) for each in (namedtuple, [*value._field_defaults.values()])
            )
            self._texts[name] = f"{name} = {make}({name!r}, {value._fields}, defaults={defaults})"
            return
        if not (definition := definition_of(value)):
            raise _refusal(
                name, user, "Python does not have its text. Write it with def or class, in a file or a cell"
            )
        self.definitions[name], self._texts[name] = definition, definition.text
        self._imports |= {f"import {module}" for module in definition.submodules()}
        for module in filter(_is_users_module, imported_names(definition.text)):
            raise _refusal(module, name, "it is a module of yours. Import from it at the top of the script")
        for used, at_once in definition.names().items():
            if used in definition.scope and used != "__name__":
                self._bind(used, definition.scope[used], name)
                self._uses[name][used] = at_once
            elif not hasattr(builtins, used):
                raise _refusal(used, name, "it is not defined, or only in a function that has returned")

    def _is_new(self, name: str, value: Any, user: str | None) -> bool:
        if name not in self._values:
            self._values[name], self._uses[name] = value, {}
            return True
        if self._values[name] is not value:
            raise _refusal(
                name, user, "two different things have that name. Rename one, or run its users' cells again"
            )
        return False

    def _bind(self, name: str, value: Any, user: str) -> None:
        if _is_users_definition(value) and value.__name__ in (name, "<lambda>"):
            self.define(name, value, user)
        elif not self._is_new(name, value, user):
            return
        elif inspect.ismodule(value):
            if not _is_installed(value):
                raise _refusal(
                    name, user, f"it is a module of yours. Write: from {value.__name__} import ..."
                )
            self._imports.add(f"import {value.__name__}" + f" as {name}" * (name != value.__name__))
        elif not _is_data(value) and (origin := _installed_as(value, name)):
            self._imports.add("from {} import {}".format(*origin) + f" as {name}" * (name != origin[1]))
        else:
            _refuse_secrets({name: value}, name, user)
            self._texts[name] = f"{name} = {self._expression(value, name, user)}"

    def _expression(self, value: Any, name: str, user: str | None, depth: int = 0) -> str:
        def inner(part: Any) -> str:
            return self._expression(part, name, user, depth + 1)

        kind = type(value)
        if depth > 50 or (kind is np.ndarray and value.size > MOST_NUMBERS):
            raise _refusal(name, user, f"it holds itself, or an array of over {MOST_NUMBERS:,} numbers")
        if kind in _LITERALS:
            return repr(value)
        if kind is float:
            return repr(value) if math.isfinite(value) else f"float('{value}')"
        if kind is list:
            return f"[{', '.join(map(inner, value))}]"
        if kind is tuple:
            return f"({', '.join(map(inner, value))}{',' * (len(value) == 1)})"
        if kind in (set, frozenset):
            return f"{kind.__name__}([{', '.join(sorted(map(inner, value)))}])"
        if kind is dict:
            _refuse_secrets(value, name, user)
            return "{" + ", ".join(f"{inner(key)}: {inner(value[key])}" for key in value) + "}"
        if kind is np.ndarray and value.dtype.kind in "biufU":
            return (
                f"{inner(np.array)}({inner(value.ravel().tolist())}, '{value.dtype}').reshape({value.shape})"
            )
        if origin := typing.get_origin(value):
            return (
                f"{inner(typing.Union if origin is UnionType else origin)}[{inner(typing.get_args(value))}]"
            )
        if inspect.ismodule(value) or _is_users_definition(value):
            self._bind(own_name := value.__name__.replace(".", "_"), value, user or name)
            self._uses[name][own_name] = True
            return own_name
        recipe, own_name = recipe_of(value), getattr(value, "__name__", "")
        # Such as torch.float32, which has its name only in its text.
        if (own_name or not recipe) and (
            found := _installed_as(value, own_name or str(value).split(".")[-1])
        ):
            self._bind(top := found[0].partition(".")[0], sys.modules[top], user or name)
            self._imports.add(f"import {found[0]}")
            return ".".join(found)  # in full, since a script may have a `device` of its own
        if recipe:
            make, arguments, keywords = recipe
            listed = [*map(inner, arguments), *([f"**{inner(keywords)}"] if keywords else [])]
            return f"{inner(make)}({', '.join(listed)})"
        raise _refusal(
            name, user, f"a {kind.__name__} is neither plain data nor a definition. Make it where it is used"
        )

    def changes(self, name: str, copy: Any) -> Iterable[str]:
        """Lines that give a class the attributes that it has now, where running its definition again does not."""
        value = self._values[name]
        now, again = (vars(each) if inspect.isclass(each) else {"": each} for each in (value, copy))
        lineages = (_likeness(getattr(each, "__mro__", ())) for each in (value, copy))
        if any(key not in now and key[0] != "_" for key in again) or operator.ne(*lineages):
            raise _refusal(
                name, None, "the script has two classes of that name, or it has changed. Rename one"
            )
        for key, attribute in now.items():
            is_function, whole = function_in(attribute), f"{name}.{key}".rstrip(".")
            is_bookkeeping = key.startswith("_") and key.endswith("_") and not is_function
            if is_bookkeeping or (key in again and _likeness(attribute) == _likeness(again[key])):
                continue
            if is_function:
                raise _refusal(whole, None, "it, or a default value of it, has changed since it was defined")
            self._uses[whole] = {}
            yield f"{whole} = {self._expression(attribute, whole, None)}\n"


def _likeness(value: Any) -> Any:
    """Equal for a value and the same one in a second run of its definition."""
    if function := function_in(value):
        return function.__name__, _likeness([function.__defaults__, function.__kwdefaults__])
    if isinstance(value, np.ndarray):
        return repr(value.tolist())
    if isinstance(value, dict | list | tuple | set | frozenset):
        parts = [repr(_likeness(each)) for each in (value.items() if isinstance(value, dict) else value)]
        return sorted(parts) if isinstance(value, set | frozenset) else parts
    if type(value) in (*_LITERALS, float):
        return repr(value)
    if recipe := recipe_of(value):
        return _likeness(recipe)
    if hasattr(value, "__name__"):
        return value.__name__
    public = (part for key, part in getattr(value, "__dict__", {}).items() if not key.startswith("_"))
    numbers = [part for part in public if isinstance(part, int | float | np.number | np.ndarray)]
    return type(value).__name__, _likeness(numbers)  # such as the size of a Gymnasium space


def _refusal(name: str, user: str | None, cause: str) -> InputError:
    return InputError(
        f"{name}{f', which {user} uses,' if user else ''} cannot be stored with the run: {cause}."
    )


def _refuse_secrets(values: dict[Any, Any], name: str, user: str | None) -> None:
    for key, value in values.items():
        if isinstance(value, str) and len(value) >= _SHORTEST_SECRET and names_secret(str(key)):
            raise _refusal(name, user, f"{key} looks like a secret. Read it from os.environ where it is used")


def _is_from_namedtuple(value: Any) -> bool:
    is_named_tuple = getattr(value, "__bases__", None) == (tuple,) and hasattr(value, "_fields")
    return is_named_tuple and not value.__annotations__


def _is_data(value: Any) -> bool:
    return type(value) in (*_LITERALS, float, list, tuple, set, frozenset, dict, np.ndarray)


def _is_installed(module: Any) -> bool:
    """So a node has it too."""
    place = vars(module).get("__file__") or next(iter(vars(module).get("__path__") or ()), "")
    if (top := module.__name__.partition(".")[0]) == "__main__" or top.startswith(UserFile.MODULE_PREFIX):
        return False
    is_packaged = not place or bool({"site-packages", "dist-packages"} & set(Path(place).parts))
    return is_packaged or top in PACKAGES or top in sys.stdlib_module_names


def _is_users_module(name: str) -> bool:
    spec = None if name in sys.modules else importlib.util.find_spec(name)
    module = importlib.util.module_from_spec(spec) if spec else sys.modules.get(name)
    return module is not None and not _is_installed(module)


def _is_users_definition(value: Any) -> bool:
    if not inspect.isclass(value) and not function_in(value):
        return False
    module = sys.modules.get(value.__module__)
    return module is None or not _is_installed(module)


def _installed_as(value: Any, name: str) -> tuple[str, str] | None:
    """A module that has it, and its name there. The shortest path is the likeliest to be public, and to last."""
    home = getattr(value, "__module__", None) or type(value).__module__
    parents = list(itertools.accumulate(str(home).split("."), "{}.{}".format))
    for module_name in sorted([*parents, *sorted(sys.modules, key=len)], key=lambda path: "._" in f".{path}"):
        module = sys.modules.get(module_name)
        for member in (getattr(value, "__name__", name), name) if inspect.ismodule(module) else ():
            found = getattr(module, member, None) if module_name in parents else vars(module).get(member)
            if found is value and _is_installed(module):
                return module_name, member
    return None
