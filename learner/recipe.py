"""The sections `algorithm` and `network` of a new job: what the user gave, and what is chosen for the rest."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

from learner.budget import Budget
from selfplay.games.base import Game


class Choice(NamedTuple):
    values: dict[str, Any]
    why: str


class Recipe:
    """Keys are dotted, as in `algorithm.search.c_scale`. What is given or chosen first is never replaced."""

    def __init__(self, game: Game, budget: Budget, given: Mapping[str, Any]) -> None:
        self.game, self.budget = game, budget
        self.sections: dict[str, Any] = copy.deepcopy(dict(given))
        self.choices: list[Choice] = []

    def has(self, key: str) -> bool:
        section, name = self._place(key)
        return name in section

    def get(self, key: str, otherwise: Any = None) -> Any:
        section, name = self._place(key)
        return section.get(name, otherwise)

    def choose(self, values: Mapping[str, Any], why: str) -> None:
        """`why` is a sentence for `check`."""
        if chosen := {key: value for key, value in values.items() if not self.has(key)}:
            self.choices.append(Choice(chosen, why))
        for key, value in chosen.items():
            section, name = self._place(key)
            section[name] = value

    def _place(self, key: str) -> tuple[dict[str, Any], str]:
        *parents, name = key.split(".")
        section = self.sections
        for parent in parents:
            section = section.setdefault(parent, {})
        return section, name
