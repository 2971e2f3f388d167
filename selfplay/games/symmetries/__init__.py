"""Finding a board's symmetries by testing them against the rules."""

from selfplay.games.symmetries.finding import count_symmetries, symmetries_of
from selfplay.games.symmetries.guesses import board_shape

__all__ = ["board_shape", "count_symmetries", "symmetries_of"]
