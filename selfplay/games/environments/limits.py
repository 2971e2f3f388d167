"""How long an environment's episodes may last. Few state that through their library, so it is looked for."""

import inspect
import re
from numbers import Real
from typing import Any

_LIMIT_NAME = re.compile("limit|horizon|step|cycle|iter|round|turn|move|frame|length|duration", re.IGNORECASE)
_LARGEST_LIMIT = 10**7


def stated_limit(environment: Any, arguments: dict[str, Any]) -> int:
    """The largest number that looks like a limit of steps, or 0. One too large only lets an endless episode run longer.

    It is an argument, an attribute or a constant with a name such as `max_cycles`, or a whole number in `step` itself.
    """
    inner = environment.unwrapped
    named = [*arguments.items(), *inspect.getmembers_static(inner)]
    numbers: list[Any] = []
    if inspect.isfunction(step := inspect.unwrap(type(inner).step)):
        named += [(name, step.__globals__.get(name)) for name in step.__code__.co_names]
        numbers += [each for each in step.__code__.co_consts if isinstance(each, int)]
    numbers += [value for name, value in named if isinstance(value, Real) and _LIMIT_NAME.search(name)]
    return int(max((number for number in numbers if number <= _LARGEST_LIMIT), default=0))
