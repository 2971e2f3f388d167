"""One game, whatever file it came from."""

import json
from collections.abc import Callable
from typing import Annotated, Literal

import pyspiel
from pydantic import BaseModel, ConfigDict, Field

from selfplay.errors import InputError

Probability = Annotated[float, Field(ge=0, le=1)]

_MOVES_IN_A_COMMENT = 5


class BadRecord(InputError):
    """The message goes on from the names of the file and the game."""


class Record(BaseModel):
    """Its fields are the keys of a line of JSON Lines."""

    model_config = ConfigDict(allow_inf_nan=False)

    game: str | None = None
    players: list[str] = []
    """Who sat in each seat."""
    returns: list[float] | None = None
    ending: Literal["rules", "resignation", "adjudication"] | None = None
    start: str | None = None
    """In chess, a FEN in place of the usual start."""
    history: list[int]
    """OpenSpiel's action ids, chance's included."""
    opening: int = Field(0, ge=0)
    """How many of the first of those were random or set the board up, and were not chosen."""
    policies: list[dict[int, Probability] | None] | None = None
    values: list[list[float] | None] | None = None
    """For each entry of the history: the search's policy, and its estimate of the returns still to come."""

    def first_state(self, rules: pyspiel.Game) -> pyspiel.State:
        return rules.new_initial_state(self.start) if self.start else rules.new_initial_state()

    def comment(self, index: int, mover: int, name: Callable[[int], str]) -> str:
        """For people, on this entry of the history. `name` spells an action there."""
        parts = ["Opening."] if index < self.opening else []
        if self.values and (value := self.values[index]):
            parts.append(f"Value for the mover: {value[mover]:+.2f}.")
        if self.policies and (policy := self.policies[index]):
            likeliest = sorted(policy, key=lambda action: -policy[action])[:_MOVES_IN_A_COMMENT]
            parts.append(f"Policy: {', '.join(f'{name(each)} {policy[each]:.0%}' for each in likeliest)}.")
        return " ".join(parts)


def as_text(data: bytes) -> str:
    """UTF-8 or UTF-16. Moves are ASCII, so names and comments in another encoding do no harm."""
    return data.decode(json.detect_encoding(data), "replace")
