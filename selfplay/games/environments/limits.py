"""How long an environment's episodes may last. Few state that through their library, so it is looked for."""

import dis
import inspect
import re
from itertools import pairwise
from numbers import Real
from typing import Any

_LIMIT_NAME = re.compile(
    "limit|horizon|step|cycle|iter|round|turn|move|frame|tick|time|day|period|len$|length|duration",
    re.IGNORECASE,
)
_SETTINGS_NAME = re.compile("conf|cfg|param|setting|option|args", re.IGNORECASE)
_LARGEST_LIMIT = 10**7


def stated_limit(environment: Any, arguments: dict[str, Any]) -> int:
    """The largest number that looks like a limit of steps, or 0. One too large only lets an endless episode run longer.

    It is an argument, an attribute, a setting or a constant with a name such as `max_cycles`, or a number that `step`
    itself compares with.
    """
    inner = environment.unwrapped
    named = [*arguments.items(), *inspect.getmembers_static(inner)]
    for settings in [value for name, value in named if _SETTINGS_NAME.search(name)]:
        named += settings.items() if isinstance(settings, dict) else inspect.getmembers_static(settings)
    numbers = []
    if inspect.isfunction(step := inspect.unwrap(type(inner).step)):
        named += [(name, step.__globals__.get(name)) for name in step.__code__.co_names]
        numbers = [
            each.argval
            for each, then in pairwise(dis.get_instructions(step))
            if (each.opname, then.opname) == ("LOAD_CONST", "COMPARE_OP")
        ]
    numbers += [value for name, value in named if _LIMIT_NAME.search(str(name))]
    limits: list[Any] = [each for each in numbers if isinstance(each, Real) and each <= _LARGEST_LIMIT]
    return int(max(limits, default=0))
