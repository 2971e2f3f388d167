"""An environment's name: what it points to, and the keyword arguments in brackets after that."""

import ast
import re
from typing import Any, NamedTuple

from selfplay.errors import InputError

_NAME = re.compile(r"\s*(?P<scheme>\w+):\s*(?P<target>[^()]+?)\s*(?:\((?P<arguments>.*)\))?\s*", re.DOTALL)
_WORDS = {"true": True, "false": False, "none": None, "null": None}


class Name(NamedTuple):
    scheme: str
    target: str
    arguments: dict[str, Any]

    def __str__(self) -> str:
        arguments = ",".join(f"{key}={value!r}" for key, value in sorted(self.arguments.items()))
        return f"{self.scheme}:{self.target}" + (f"({arguments})" if arguments else "")


def parse_name(name: str, forms: str) -> Name:
    parts = _NAME.fullmatch(name)
    if not parts:
        raise InputError(f"'{name}' is not of the form {forms}.")
    if file := re.search(r"(\w+)\.py(:.*)?$", parts["target"]):
        raise InputError(
            f"Name the module and not its file, as in {parts['scheme']}:{file[1]}{file[2] or ''}. "
            "It is looked for in the current folder, and beside the job file."
        )
    return Name(parts["scheme"], parts["target"], _parse_arguments(parts["arguments"] or ""))


def _parse_arguments(text: str) -> dict[str, Any]:
    """Python literals. A bare word is text, but for true, false and none in any letter case."""
    try:
        call: Any = ast.parse(f"make({text})", mode="eval").body
        if call.args or not all(keyword.arg for keyword in call.keywords):
            raise ValueError
        return {
            keyword.arg: _WORDS.get(keyword.value.id.lower(), keyword.value.id)
            if isinstance(keyword.value, ast.Name)
            else ast.literal_eval(keyword.value)
            for keyword in call.keywords
        }
    except (SyntaxError, ValueError, AttributeError, TypeError) as error:
        raise InputError(
            f"Cannot read the arguments ({text}). Write them as in (is_slippery=False, map_name='8x8')."
        ) from error
