"""Games by name, behind one batched interface."""

from selfplay.games.base import TERMINAL, Game, GameSpec, Observation, States, Step
from selfplay.games.loading import Backend, load_game

__all__ = [
    "TERMINAL",
    "Backend",
    "Game",
    "GameSpec",
    "Observation",
    "States",
    "Step",
    "load_game",
]
