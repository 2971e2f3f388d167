"""A user's function from a policy to `{name: number}`."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from evaluation.measures.base import Checkpoint, Measure
from evaluation.results import Result
from selfplay.errors import InputError
from selfplay.policies.policy import Policy
from selfplay.user_code import blaming_users_lines

OwnFunction = Callable[[Policy], Mapping[str, float]]

_BUILT_IN = re.compile(r"(nash_conv|nash_conv_lower_bound|return|elo|stakes|error_rate)(/.*)?|score/.*")


class OwnMeasure(Measure):
    direction = None

    def __init__(self, name: str, function: OwnFunction) -> None:
        self.name, self._function = name, function

    def measure(self, checkpoint: Checkpoint) -> list[Result]:
        with blaming_users_lines():
            figures = self._function(checkpoint.policy)
        if not isinstance(figures, Mapping) or not all(map(_is_figure, figures, figures.values())):
            raise InputError(f"{self.name} must return {{name: finite number}}, not {figures!r:.80}.")
        if taken := next(filter(_BUILT_IN.fullmatch, figures), None):
            raise InputError(f"{self.name} returns '{taken}', which is the name of a built-in figure.")
        return [Result(name, checkpoint.label, float(value), False) for name, value in figures.items()]


def _is_figure(name: Any, value: Any) -> bool:
    try:
        return isinstance(name, str) and name != "" and math.isfinite(value)
    except (TypeError, ValueError, RuntimeError):  # PyTorch raises the last for a tensor of many numbers
        return False
