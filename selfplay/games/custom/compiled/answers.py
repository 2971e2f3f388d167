"""Rewriting the `return`s of the protocol's methods, whose answers need not have one type and need no allocation."""

import ast
from collections.abc import Callable
from typing import Any

from selfplay.games.custom.compiled.syntax import expression, loops, statements

OUT = "selfplay_out"
_DISPLAYS = ast.List | ast.Tuple | ast.Set
_COMPREHENSIONS = ast.ListComp | ast.GeneratorExp | ast.SetComp
# These change the container or the shape, and neither the numbers nor their order.
_WRAPPERS = {"list", "tuple", "array", "asarray", "stack", "concatenate"}
_CONVERSIONS = {"tolist", "flatten", "ravel", "reshape", "copy", "astype"}


class _Returns(ast.NodeTransformer):
    def rewrite(self, function: ast.FunctionDef) -> None:
        function.body += statements("return", function)
        self.generic_visit(function)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        return node

    def visit_Return(self, node: ast.Return) -> Any:
        return self.returning(node.value or ast.copy_location(ast.Constant(None), node))

    def returning(self, value: ast.expr) -> list[ast.stmt]:
        raise NotImplementedError


class PlayerAnswer(_Returns):
    """`to_move` gives a number whatever happens."""

    def returning(self, value: ast.expr) -> list[ast.stmt]:
        if isinstance(value, ast.IfExp):
            return _branches(value, self.returning)
        return statements("return selfplay.as_player(VALUE)", value, VALUE=value)


class WrittenAnswer(_Returns):
    """The method takes one more argument, writes its answer there, and gives how much it wrote."""

    def __init__(self, method: str, numpy: set[str]) -> None:
        """`numpy` has the names under which the file imports it."""
        self._method, self._numpy = method, numpy

    def returning(self, value: ast.expr) -> list[ast.stmt]:
        if isinstance(value, ast.Constant) and value.value is None:
            return statements("return -1", value)
        body = self._outcomes(value) if self._method == "chance_outcomes" else self._whole(value)
        return statements("selfplay_at = 0\nBODY\nreturn selfplay_at", value, BODY=body)

    def _whole(self, value: ast.expr) -> list[ast.stmt]:
        if isinstance(value, ast.BoolOp) and isinstance(value.op, ast.Or):
            options = [self._numbers(option) for option in value.values]
            return [
                line for body in options for line in statements("if not selfplay_at: BODY", value, BODY=body)
            ]
        return self._numbers(value)

    def _numbers(self, value: ast.expr) -> list[ast.stmt]:
        if inner := self._unwrapped(value):
            return self._numbers(inner)
        if isinstance(value, ast.IfExp):
            return _branches(value, self._numbers)
        if isinstance(value, _DISPLAYS):
            return [line for item in value.elts for line in self._numbers(item)] or statements("pass", value)
        if isinstance(value, _COMPREHENSIONS):
            return loops(value.generators, self._numbers(value.elt))
        if isinstance(value, ast.BinOp) and isinstance(value.op, ast.Add) and _is_list(value):
            return self._numbers(value.left) + self._numbers(value.right)
        return statements(f"selfplay_at = selfplay.write(VALUE, {OUT}, selfplay_at)", value, VALUE=value)

    def _unwrapped(self, value: ast.expr) -> ast.expr | None:
        if isinstance(value, ast.Starred):
            return value.value
        if not isinstance(value, ast.Call):
            return None
        owner, _, name = ast.unparse(value.func).rpartition(".")
        options = [*value.args, *value.keywords]
        if value.args and (not owner or owner in self._numpy):
            wraps = name in _WRAPPERS or (name == "sorted" and self._method == "legal_actions")
            return value.args[0] if wraps and all(map(_asks_for_floats, options[1:])) else None
        if isinstance(value.func, ast.Attribute) and name in _CONVERSIONS:
            harmless = not value.keywords if name == "reshape" else all(map(_asks_for_floats, options))
            return value.func.value if harmless else None
        return None

    def _outcomes(self, value: ast.expr) -> list[ast.stmt]:
        def one(key: Any, probability: ast.expr) -> list[ast.stmt]:
            template = f"selfplay_at = selfplay.write_outcome(KEY, ODDS, {OUT}, selfplay_at)"
            return statements(template, value, KEY=key, ODDS=probability)

        key, odds = expression("selfplay_key", value), expression("selfplay_odds", value)
        match value:
            case ast.IfExp():
                return _branches(value, self._outcomes)
            case ast.Dict(keys, values) if keys and all(keys):
                return [line for pair in zip(keys, values, strict=True) for line in one(*pair)]
            case ast.DictComp():
                return loops(value.generators, one(value.key, value.value))
            case ast.Call(ast.Attribute(ast.Name("dict"), "fromkeys"), [outcomes, probability]):
                template = "selfplay_odds = ODDS\nfor selfplay_key in KEYS: BODY"
                return statements(template, value, ODDS=probability, KEYS=outcomes, BODY=one(key, odds))
            case ast.Call(ast.Name("dict"), [pairs]):
                items = pairs
            case _:
                items = expression("VALUE.items()", value, VALUE=value)
        return statements(
            "for selfplay_key, selfplay_odds in ITEMS: BODY", value, ITEMS=items, BODY=one(key, odds)
        )


def _branches(value: ast.IfExp, rewrite: Callable[[ast.expr], list[ast.stmt]]) -> list[ast.stmt]:
    first, second = rewrite(value.body), rewrite(value.orelse)
    return statements("if TEST: FIRST\nelse: SECOND", value, TEST=value.test, FIRST=first, SECOND=second)


def _asks_for_floats(option: ast.AST) -> bool:
    return "float" in ast.unparse(option)


def _is_list(value: ast.expr) -> bool:
    """Then `+` joins it to another, where it would add arrays."""
    match value:
        case ast.BinOp(left, ast.Add(), right):
            return _is_list(left) and _is_list(right)
        case ast.BinOp(ast.List(), ast.Mult()) | ast.Call(ast.Name("list") | ast.Attribute(attr="tolist")):
            return True
    return isinstance(value, ast.List | ast.ListComp)
