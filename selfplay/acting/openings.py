"""Starting games from varied positions, so that training also sees those that good play never reaches."""

import numpy as np

from selfplay.games.base import TERMINAL, Game, States
from selfplay.masks import sample_actions

_SAMPLED_GAMES, _SAMPLED_MOVES = 16, 8


def start_games(states: States, slots: np.ndarray, most_moves: int, rng: np.random.Generator) -> None:
    """Reset the slots and play 0 to `most_moves` random moves in each. A game that ends meanwhile starts over."""
    states.reset(slots)
    left = rng.integers(most_moves + 1, size=len(slots))
    for move in range(most_moves):
        if not len(playing := slots[left > move]):
            break
        step = states.step(playing, sample_actions(states.masks(playing), rng))
        if len(ended := playing[(step.player == TERMINAL) | step.truncated]):
            states.reset(ended)


def sample_features(game: Game, rows: int) -> np.ndarray:
    """float32 [rows, features] from the first moves of a few random games."""
    slots = np.arange(_SAMPLED_GAMES)
    states = game.states(len(slots))
    start_games(states, slots, _SAMPLED_MOVES, np.random.default_rng(0))
    return states.observe(slots).features[np.arange(rows) % len(slots)]
