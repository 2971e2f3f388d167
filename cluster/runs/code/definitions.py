"""Where a class or a function of a running script or notebook was written, and the names that it uses."""

import __future__

import ast
import contextlib
import inspect
import linecache
import symtable
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

_RUN_AT_ONCE = ("listcomp", "setcomp", "dictcomp", "genexpr")
FUTURE_HEADER = "from __future__ import annotations\n"

_first_read: dict[int, tuple[CodeType, str]] = {}
"""By the id of a function's code, its file's text. A script may be edited while its trials go on."""


@dataclass(frozen=True)
class Definition:
    node: ast.ClassDef | ast.FunctionDef
    text: str
    scope: dict[str, Any]
    """What each name means where it was written."""

    @property
    def defers_annotations(self) -> bool:
        return self.scope.get("annotations") is __future__.annotations

    def names(self) -> dict[str, bool]:
        """Those that it takes from its scope, each with whether it is needed as soon as the definition runs."""
        # Deferred annotations are never evaluated, but dataclasses and pydantic look their names up.
        annotations = [getattr(each, "annotation", None) for each in ast.walk(self.node)]
        mentioned = {
            each.id
            for whole in filter(None, annotations)
            for each in ast.walk(whole)
            if type(each) is ast.Name
        }
        names = dict.fromkeys(sorted(mentioned & self.scope.keys()), False)
        table = symtable.symtable(FUTURE_HEADER * self.defers_annotations + self.text, "", "exec")
        for name, at_once in _global_names(table, at_once=True):
            names[name] = names.get(name) or at_once
        return names

    def submodules(self) -> Iterator[str]:
        """`scipy.special` needs an import of its own, beside that of `scipy`."""
        for each in ast.walk(self.node):
            if isinstance(each, ast.Attribute):
                first, _, rest = ast.unparse(each).partition(".")
                if (
                    inspect.ismodule(module := self.scope.get(first))
                    and f"{module.__name__}.{rest}" in sys.modules
                ):
                    yield f"{module.__name__}.{rest}"


def _global_names(table: symtable.SymbolTable, at_once: bool) -> Iterator[tuple[str, bool]]:
    for symbol in table.get_symbols():
        if symbol.is_global() and (symbol.is_referenced() or symbol.is_declared_global()):
            yield symbol.get_name(), at_once
    for inner in table.get_children():
        yield from _global_names(
            inner, at_once and (inner.get_type() == "class" or inner.get_name() in _RUN_AT_ONCE)
        )


def function_in(value: Any) -> FunctionType | None:
    """The plain function behind any decorators."""
    value = value.fget if isinstance(value, property) else value
    value = inspect.unwrap(value) if callable(value) or isinstance(value, classmethod) else value
    return value if isinstance(value, FunctionType) else None


def definition_of(value: Any) -> Definition | None:
    """None if Python has not kept its text, as at the plain prompt, or if no `def` or `class` made it."""
    is_class = inspect.isclass(value)
    functions = list(filter(None, map(function_in, vars(value).values() if is_class else [value])))
    if is_class:
        functions = [
            each for each in functions if each.__code__.co_qualname.startswith(f"{value.__qualname__}.")
        ]
    if functions:
        scope, code = functions[0].__globals__, functions[0].__code__
        _, text = _first_read.setdefault(
            id(code), (code, "".join(linecache.getlines(code.co_filename, scope)))
        )
        texts, line = [text], code.co_firstlineno
    elif is_class and value.__module__ in sys.modules:  # with no method, only its name leads to it
        scope, line = vars(sys.modules[value.__module__]), None
        cells = scope.get("_ih")  # IPython's
        texts = cells or ["".join(linecache.getlines(scope.get("__file__", "")))]
    else:
        return None
    for text in reversed(texts):
        if (node := _last_named(text, value.__qualname__, line)) and node.name == value.__name__:
            if not is_class and value is not functions[0] and not node.decorator_list:
                return None  # wrapped by a call, which the text does not show
            own = (
                ast.unparse(node)
                if node.col_offset
                else "\n".join(text.split("\n")[_start(node) - 1 : node.end_lineno])
            )
            return Definition(node, own, scope | _enclosed(value, node, functions, scope))
    return None


def _start(node: Any) -> int:
    return min(each.lineno for each in [node, *node.decorator_list])


def _named_within(outer: ast.AST, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each definition, with its `__qualname__`."""
    for node in ast.iter_child_nodes(outer):
        if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            yield (name := prefix + node.name), node
            yield from _named_within(node, name + ("." if isinstance(node, ast.ClassDef) else ".<locals>."))
        elif not isinstance(node, ast.expr):
            yield from _named_within(node, prefix)


def _last_named(text: str, qualname: str, line: int | None) -> Any:
    try:
        nodes = [node for name, node in _named_within(ast.parse(text)) if name == qualname]
    except SyntaxError:  # a cell that failed
        return None
    around = (each for each in nodes if line is None or _start(each) <= line <= each.end_lineno)
    return max(around, key=_start, default=None)


def _enclosed(value: Any, node: Any, functions: list[FunctionType], module: dict[str, Any]) -> dict[str, Any]:
    """Its real base classes, and the variables of a function that it was written in."""
    names: dict[str, Any] = {}
    outer, frame = value.__qualname__.rpartition(".<locals>.")[0], inspect.currentframe()
    while outer and frame and (frame.f_code.co_qualname != outer or frame.f_globals is not module):
        frame = frame.f_back
    if outer and frame:
        names |= frame.f_locals
    written = list(map(ast.unparse, getattr(node, "bases", ())))
    names |= {base.__name__: base for base in getattr(value, "__bases__", ()) if base.__name__ in written}
    for function in functions:
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # it has no value yet
                names[name] = cell.cell_contents
    return names
