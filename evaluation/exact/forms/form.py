"""What exact evaluation needs of a compiled game."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from evaluation.exact.arrays import Array, NumPy


class Response(NamedTuple):
    returns: Array  # [players]: when everyone follows the table
    values: Array  # [players]: when that player alone answers it as well as possible
    action_values: Callable[[], Array]  # [rows, actions]: to the mover, who answers best from then on


class Form(Protocol):
    def respond(self, library: NumPy) -> Response:
        """Best responses to the library's table. Branches on no value, and loops only over depth."""

    def row_weights(self, table: np.ndarray) -> np.ndarray:
        """float64 [rows]: times a difference in action values, what the mover loses there per game."""
