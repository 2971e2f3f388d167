"""What a measure is, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from evaluation.results import Result
from selfplay.policies.policy import Policy


class History(Protocol):
    """The run that a checkpoint belongs to. Its checkpoints are named `@STEP`."""

    def rated(self) -> list[str]:
        """The stored checkpoints that have a headline result, oldest first."""

    def policy(self, name: str) -> Policy: ...

    def matches(self) -> Sequence[Mapping[str, Any]]: ...

    def add_match(self, row: Mapping[str, Any]) -> None: ...

    def return_to_beat(self) -> float:
        """A mean return this high would be the run's best, or would stop it."""


class Checkpoint(NamedTuple):
    policy: Policy
    label: str
    """The policy's name in results."""
    seed: int = 0
    name: str = ""
    history: History | None = None


class Measure(ABC):
    name: str
    direction: int | None
    """1 if higher is better, and -1 if lower is."""

    @abstractmethod
    def measure(self, checkpoint: Checkpoint) -> list[Result]:
        """Its main figure comes first."""

    def results(self, checkpoint: Checkpoint) -> list[Result]:
        return [replace(result, direction=self.direction) for result in self.measure(checkpoint)]
