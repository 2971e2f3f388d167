"""A class's translation as Numba functions, and what to tell the user when they do not compile."""

import ast
import functools
import re
import sys
import warnings
from types import ModuleType
from typing import Any

import numba

from selfplay import kernels
from selfplay.cache import cache_folder
from selfplay.errors import InputError
from selfplay.games.custom.compiled import library, protocol
from selfplay.games.custom.compiled.compiler import RulesCompiler
from selfplay.games.custom.compiled.record import Layout, WrongAttribute
from selfplay.games.custom.compiled.translation import Translation, Untranslatable
from selfplay.games.custom.game import REQUIRED_METHODS, CustomRules
from selfplay.games.native.rules import Function, named_for
from selfplay.kernels.fingerprint import fingerprint

_REMEDIES = {
    r"Can(not|'t) unify": "Give each variable, list and result one type throughout.",
    r"readonly array|setitem\((Uni)?Tuple": "A constant or a tuple cannot change. Use an array, set in __init__.",
    r"Cannot infer the type|imprecise type": "Nothing is ever put in this list. Leave it out.",
    r"Unknown attribute '(\w+)'": r"Numba does not have .\1 here. Write it as a loop.",
    r"Untyped global name '(\w+?)(_\d+_)?'": r"Numba does not know \1. Write it with numbers, arrays and loops.",
    r"function [gs]etitem>": "Index with whole numbers, slices or a flat array. Or use a loop.",
    r"Variable '(\w+)' is not defined": r"Give \1 a value before this line.",
    r"function (?:npy?_)?([a-z]\w*?)(?<!_)(?: at|>)": r"Numba does not have \1 for these arguments. Use a loop.",
}


class Program:
    def __init__(self, rules: CustomRules) -> None:
        self._file, self._lines = rules.file.name, rules.source.split("\n")
        tree = ast.parse(rules.source)
        try:
            self.layout = Layout(rules.new_initial_state().position, rules.facts.players)
            translation = Translation(tree, rules.file.module, self.layout)
            names = [*REQUIRED_METHODS, *["chance_outcomes"] * rules.has_chance]
            entries = {name: translation.entry(name) for name in names}
        except WrongAttribute as error:
            raise self._refusal(_line_that_sets(tree, error.name), f"{error}.") from None
        except Untranslatable as error:
            raise self._refusal(error.line, str(error)) from None

        name = f"{rules.position_class.__name__}_{_digest(rules, translation)}"
        self._module = sys.modules.get(f"selfplay_compiled_{name}") or _build(
            name, translation, entries, rules
        )
        self.rules_class = self._module.rules_class

    def kernel(self, function: Function) -> Function:
        return _kernel(self._module, function)

    def refuse_what_does_not_compile(self) -> None:
        """Method by method, since a kernel's error buries the cause."""
        state, number = numba.from_dtype(self.layout.first_state.dtype), numba.int64
        arguments = {
            "to_move": (state,),
            "play": (state, number),
            "legal_actions": (numba.boolean[::1], state),
            "returns": (numba.float64[::1], state),
            "observe": (numba.float32[::1], state, number),
            "chance_outcomes": (numba.types.Tuple((number[::1], numba.float64[::1])), state),
        }
        for name, method in self._module.methods.items():
            try:
                with warnings.catch_warnings(action="ignore"):
                    method.compile(arguments[name])
            except Exception as error:
                place = re.search(r'<compiled>(?:", line | \()(\d+)', str(error))
                line = int(place[1]) if place else method.py_func.__code__.co_firstlineno
                raise self._refusal(line, _remedy(str(error))) from error

    def _refusal(self, line: int, remedy: str) -> InputError:
        place = f", line {line} cannot be compiled:\n    {self._lines[line - 1].strip()}\n" if line else ": "
        return InputError(f"{self._file}{place}{remedy} Without compiled = True, the class runs as it is.")


def _remedy(message: str) -> str:
    if ours := re.search(f"{re.escape(library.REMEDY)}(.*)", message):
        return ours[1]
    for pattern, remedy in _REMEDIES.items():
        if found := re.search(pattern, message):
            return found.expand(remedy)
    return "Write it with numbers, NumPy arrays, lists of one type and loops."


def _line_that_sets(tree: ast.Module, attribute: str) -> int:
    """In `__init__`, or as a dataclass's field."""
    starts = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and "init__" in node.name]
    for node in (each for start in [*starts, tree] for each in ast.walk(start)):
        name = getattr(node, "attr", getattr(node, "id", None))
        if (
            name == attribute
            and isinstance(node, ast.Attribute | ast.Name)
            and isinstance(node.ctx, ast.Store)
        ):
            return node.lineno
    return 0


def _digest(rules: CustomRules, translation: Translation) -> str:
    """Of all that is compiled in. A constant may have been read from a file, so the text is not enough."""
    functions = _define(translation, {})
    return fingerprint(
        rules.file.digest,
        rules.facts.model_dump(),
        translation.layout.first_state.dtype,
        [functions[function.name] for function in translation.functions],
        (protocol.rules_class, RulesCompiler),
    )


def _define(translation: Translation, names: dict[str, Any]) -> dict[str, Any]:
    names |= translation.constants | {"selfplay": library}
    tree = ast.fix_missing_locations(ast.Module(list(translation.functions), []))
    exec(compile(tree, "<compiled>", "exec", dont_inherit=True), names)
    return names


def _build(name: str, translation: Translation, entries: dict[str, str], rules: CustomRules) -> ModuleType:
    module = ModuleType(f"selfplay_compiled_{name}")
    names = _define(translation, vars(module))
    options = library.OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    for function in translation.functions:
        names[function.name] = numba.njit(pipeline_class=RulesCompiler, **options)(names[function.name])
    names["methods"] = {method: names[function] for method, function in entries.items()}
    # Numba's cache finds the class again by its module and name.
    names[name] = names["rules_class"] = protocol.rules_class(name, names["methods"], rules.facts)
    names[name].__module__ = module.__name__
    names["recurses"] = translation.recurses
    sys.modules[module.__name__] = module
    return module


@functools.cache
def _kernel(module: ModuleType, function: Function) -> Function:
    twin = named_for(module.rules_class, function)
    if module.recurses:  # Numba cannot load a recursive function from a file
        return numba.njit(**kernels.OPTIONS)(twin)
    return kernels.kernel(twin, cache_folder() / module.__name__.replace("selfplay_compiled_", "rules-"))
