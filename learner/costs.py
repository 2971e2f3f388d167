"""What playing costs, for defaults to follow. It is estimated from sizes, since a timing would not repeat."""

import math

import numpy as np

from selfplay.games.base import TERMINAL, Game
from selfplay.masks import sample_actions
from selfplay.networks.model import Architecture

_MULTIPLICATIONS_PER_SECOND = 30e9
_SAMPLED_SLOTS, _SAMPLED_ROUNDS = 8, 128


def is_compiled(game: Game) -> bool:
    """Such games yield samples a hundred times faster than the others, which calls for other defaults."""
    return game.backend in ("native", "table")


def step_seconds(game: Game, architecture: Architecture) -> float:
    """A move, its observation and the network's answer, on one core. Right within a factor of a few."""
    numbers = game.spec.features + game.spec.actions
    rules = 1e-6 + 1e-9 * numbers if is_compiled(game) else 30e-6 + 30e-9 * numbers
    return rules + architecture.export.multiplications / _MULTIPLICATIONS_PER_SECOND


def moves_per_game(game: Game) -> float:
    """In random play. A game too long for the sample counts as the sample's length."""
    states, slots, rng = game.states(_SAMPLED_SLOTS), np.arange(_SAMPLED_SLOTS), np.random.default_rng(0)
    states.reset(slots)
    games = 0
    for _ in range(_SAMPLED_ROUNDS):
        step = states.step(slots, sample_actions(states.observe(slots).mask, rng))
        if len(ended := np.flatnonzero((step.player == TERMINAL) | step.truncated)):
            states.reset(ended)
            games += len(ended)
    return _SAMPLED_SLOTS * _SAMPLED_ROUNDS / max(games, _SAMPLED_SLOTS)


def count_within(seconds: float, each: float, least: int, most: int) -> int:
    """How many fit the time, as a power of two between the bounds."""
    return int(min(most, max(least, 2 ** math.floor(math.log2(seconds / each)))))
