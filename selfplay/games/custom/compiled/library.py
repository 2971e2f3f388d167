"""What translated methods call: stand-ins for Python that Numba lacks, and guards where it would differ silently.

These exist in compiled code only, where each picks its body by the types of its arguments.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import intrinsic, overload

from selfplay.games.base import MAX_OUTCOMES

OPTIONS: Any = {"_nrt": True, "boundscheck": True, "error_model": "python", "fastmath": False}
"""Numba would inherit the calling kernel's, which allow no allocation and check nothing."""

# What "chance" and None become. As an index, either is out of range, and so an error as it is in Python.
CHANCE_MOVES, NOBODY_MOVES = -(2**40), -(2**41)
REMEDY = "[remedy]"
"""Marks our own sentence within Numba's long messages."""


class Fault(Exception):
    """It says nothing: the same call is made again in Python, which finds the line and the cause."""


def _by_types(choose: Callable[..., Any], **options: Any) -> Any:
    def stub(*arguments: Any) -> Any:
        raise NotImplementedError

    stub.__name__ = stub.__qualname__ = choose.__name__
    overload(stub, strict=False, jit_options=OPTIONS | options)(choose)
    return stub


def _unchecked(choose: Callable[..., Any]) -> Any:
    return _by_types(choose, boundscheck=False, forceinline=True)


def _plain(kind: Any) -> Any:
    return types.unliteral(kind.type if isinstance(kind, types.Optional) else kind)


@intrinsic
def as_array(_: Any, field: Any) -> Any:
    """A record's array as an ordinary one, which far more of Numba accepts."""
    array = types.Array(field.dtype, field.ndim, "C")
    return array(field), lambda context, builder, signature, arguments: arguments[0]


@_unchecked
def fitting(old: Any, new: Any) -> Any:
    """`new`, if it can be stored in the place of `old`. Numba would cut it to fit."""
    new = _plain(new)
    if isinstance(new, types.NoneType):
        raise TypingError(f"{REMEDY}An attribute cannot be None. Use -1 for 'none'.")
    if not isinstance(new, types.Number | types.Boolean | types.IntEnumMember):
        raise TypingError(f"{REMEDY}An attribute that starts as a number must stay one.")
    _refuse_narrowing(old, new, "attribute")
    return lambda old, new: new


@_unchecked
def fitting_item(items: Any, new: Any) -> Any:
    if isinstance(items, types.List):
        _refuse_narrowing(items.dtype, _plain(new), "list")
    return lambda items, new: new


def _refuse_narrowing(old: Any, new: Any, what: str) -> None:
    if isinstance(new, types.Float) and isinstance(old, types.Integer | types.Boolean):
        raise TypingError(f"{REMEDY}This {what} holds whole numbers, and gets a fraction. Start it with 0.0.")
    if isinstance(new, types.Integer) and isinstance(old, types.Boolean):
        raise TypingError(f"{REMEDY}This {what} holds True or False, and gets a number. Start it with 0.")


@_by_types
def replace(field: Any, new: Any) -> Any:
    if not isinstance(new, types.Array) or new.ndim != field.ndim:
        raise TypingError(f"{REMEDY}An attribute that starts as an array must stay one, of the same shape.")
    if isinstance(new.dtype, types.Float):
        _refuse_narrowing(field.dtype, new.dtype, "array")

    def body(field: Any, new: Any) -> None:
        if new.shape != field.shape:
            raise Fault
        items, flat = new.flatten(), field.reshape(-1)  # a copy, since it may be a view of the field
        for index in range(len(flat)):
            flat[index] = items[index]

    return body


@_unchecked
def as_player(answer: Any) -> Any:
    if isinstance(answer, types.NoneType):
        return lambda answer: NOBODY_MOVES
    if isinstance(answer, types.Optional):
        return lambda answer: NOBODY_MOVES if answer is None else as_player(answer + 0)
    if not isinstance(answer, types.Integer | types.Boolean | types.IntEnumMember):
        raise TypingError(f"{REMEDY}to_move() must give a player's number, 'chance' or None.")
    return lambda answer: np.int64(answer + 0)


@_unchecked
def write(value: Any, out: Any, at: Any) -> Any:
    """Flatten numbers into `out` from `at` on, or mark actions if `out` is a mask. Gives the next place."""

    def action(value: Any, out: Any, at: int) -> int:
        if not 0 <= value < len(out):
            raise Fault
        out[value] = True
        return at + 1

    def number(value: Any, out: Any, at: int) -> int:
        if at >= len(out):
            raise Fault
        out[at] = value
        return at + 1

    def numbers(value: Any, out: Any, at: int) -> int:
        room = out[at : at + value.size]
        if len(room) < value.size:
            raise Fault
        for index, item in enumerate(value.flat):
            room[index] = item
        return at + value.size

    def each(value: Any, out: Any, at: int) -> int:
        for item in value:
            at = write(item, out, at)
        return at

    marks = out.dtype == types.boolean
    if isinstance(value, types.Optional):
        return None  # Numba tries again with the type inside
    if isinstance(value, types.Number | types.Boolean):
        if marks and not isinstance(value, types.Integer):
            raise TypingError(f"{REMEDY}legal_actions() must give the actions' whole numbers.")
        return action if marks else number
    if isinstance(value, types.IntEnumMember):
        return lambda value, out, at: write(value.value, out, at)
    if isinstance(value, types.Array) and not marks:
        return numbers
    if isinstance(value, types.BaseTuple) and not len(value):
        return lambda value, out, at: at
    if isinstance(value, types.Tuple):
        return lambda value, out, at: write(value[1:], out, write(value[0], out, at))
    if isinstance(value, types.IterableType) and not isinstance(value, types.UnicodeType):
        return each
    raise TypingError(f"{REMEDY}Give a list, a range or an array of numbers.")


@_unchecked
def write_outcome(outcome: Any, probability: Any, out: Any, at: Any) -> Any:
    """Keeps the outcomes in order, and as in a dictionary, the last of two equal ones counts."""

    def body(outcome: Any, probability: Any, out: Any, at: int) -> int:
        outcomes, probabilities = out
        if not 0 <= outcome < MAX_OUTCOMES:
            raise Fault
        place = at
        while place and outcomes[place - 1] >= outcome:
            place -= 1
        if place == at or outcomes[place] != outcome:
            for later in range(at, place, -1):
                outcomes[later], probabilities[later] = outcomes[later - 1], probabilities[later - 1]
            at += 1
        outcomes[place], probabilities[place] = outcome, probability
        return at

    if not isinstance(outcome, types.Integer):
        raise TypingError(f"{REMEDY}Chance's outcomes must be whole numbers.")
    return body


@_by_types
def any_of(items: Any) -> Any:
    def body(items: Any) -> bool:
        for item in items:  # noqa: SIM110
            if item:
                return True
        return False

    return body


@_by_types
def all_of(items: Any) -> Any:
    def body(items: Any) -> bool:
        for item in items:  # noqa: SIM110
            if not item:
                return False
        return True

    return body


@_by_types
def backwards(items: Any) -> Any:
    if isinstance(items, types.RangeType):
        return lambda items: range(
            items.start + (len(items) - 1) * items.step, items.start - items.step, -items.step
        )
    return lambda items: items[::-1]


@_by_types
def to_list(array: Any) -> Any:
    return lambda array: [item for item in array]  # noqa: C416


@_by_types
def stack(items: Any) -> Any:
    """`np.array` and `np.stack`, which Numba has for numbers and for a tuple of arrays alone."""

    def list_of_arrays(items: Any) -> np.ndarray:
        stacked = np.empty((len(items),) + items[0].shape, items[0].dtype)  # noqa: RUF005
        for index, item in enumerate(items):
            replace(stacked[index], item)
        return stacked

    if isinstance(items, types.Array):
        return lambda items: items.copy()
    if isinstance(items, types.RangeType):
        return lambda items: np.arange(items.start, items.stop, items.step)
    if isinstance(items, types.Tuple | types.UniTuple) and any(
        isinstance(item, types.Array) for item in items.types
    ):
        return lambda items: np.stack(items)
    if isinstance(items, types.List) and isinstance(items.dtype, types.Array):
        return list_of_arrays
    return lambda items: np.array(items)


@_by_types
def masked(array: Any, mask: Any) -> Any:
    """The array as `flat_mask(mask)` indexes it. Numba takes only masks of one dimension."""

    def flattened(array: Any, mask: Any) -> np.ndarray:
        if array.shape != mask.shape:
            raise Fault
        return array.reshape(-1)

    if not _is_deep_mask(mask):
        return lambda array, mask: array
    if not isinstance(array, types.Array) or (array.ndim, array.layout) != (mask.ndim, "C"):
        raise TypingError(f"{REMEDY}This mask can index only a whole array of its own shape. Use a loop.")
    return flattened


@_by_types
def flat_mask(mask: Any) -> Any:
    if isinstance(mask, types.Boolean):  # as in `[loss, win][mine > theirs]`
        return lambda mask: int(mask)
    return (lambda mask: mask.ravel()) if _is_deep_mask(mask) else lambda mask: mask


def _is_deep_mask(index: Any) -> bool:
    return isinstance(index, types.Array) and index.dtype == types.boolean and index.ndim > 1


@_by_types
def row(items: Any, bounds: Any, index: Any) -> Any:
    return lambda items, bounds, index: items[bounds[index, 0] : bounds[index, 1]]


STAND_INS = {any: any_of, all: all_of, reversed: backwards}
