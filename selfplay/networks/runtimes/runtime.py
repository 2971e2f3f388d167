"""What every way of running a network offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from selfplay.networks.definition import Arrays
from selfplay.networks.model import Architecture

Forward = Callable[[np.ndarray], Arrays]
"""From contiguous float32 features [n, features], with n > 0, to each of the network's outputs [n, size]."""


@dataclass(frozen=True)
class Runtime(ABC):
    """Making one loads nothing, so that the chooser can ask each in turn."""

    architecture: Architecture
    precision: str = "fp32"
    device: str = "cpu"
    repeatable: bool = False
    """No timing may decide how the network runs."""
    server: Forward | None = None
    """Another process that runs the network."""
    needs_torch: ClassVar[bool] = False

    @abstractmethod
    def serves(self) -> bool:
        """Whether it can do what the fields ask, given that no runtime before it in the chooser's list does."""

    @abstractmethod
    def load(self, weights: Arrays) -> Forward:
        """The result is valid until the next `load`."""
