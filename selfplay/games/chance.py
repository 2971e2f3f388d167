"""Whether chance plays a part in a game."""

import numpy as np

from selfplay.games.base import TERMINAL, Game
from selfplay.masks import sample_actions

_SLOTS = np.arange(8)
_MOST_MOVES = 200


def length_without_chance(game: Game) -> int:
    """About how long a game lasts, or 0 if chance plays a part in it.

    An environment states neither, so it is given the same random moves under several seeds.
    """
    if not game.spec.environment:
        return 0 if game.spec.chance else game.spec.max_length
    states, rng = game.states(len(_SLOTS)), np.random.default_rng(0)
    states.reset(_SLOTS)
    for moves in range(1, _MOST_MOVES):
        if _differ(seen := states.observe(_SLOTS)):
            return 0
        if _differ(step := states.step(_SLOTS, sample_actions(seen.mask[:1], rng).repeat(len(_SLOTS)))):
            return 0
        if step.player[0] == TERMINAL or step.truncated[0]:
            return moves
    return _MOST_MOVES


def _differ(columns: tuple[np.ndarray, ...]) -> bool:
    return any((column != column[0]).any() for column in columns)
