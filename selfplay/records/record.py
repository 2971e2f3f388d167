"""One game, whatever file it came from."""

from typing import Annotated, Literal

import pyspiel
from pydantic import BaseModel, ConfigDict, Field

from selfplay.errors import InputError

Probability = Annotated[float, Field(ge=0, le=1)]


class BadRecord(InputError):
    """The message goes on from the file's name."""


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
