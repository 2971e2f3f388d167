"""Whether a player may be unable to see something that matters. No environment says so, so it is judged from play."""

import numpy as np

from selfplay.games.base import TERMINAL, Game
from selfplay.games.chance import length_without_chance

_SLOTS, _ROUNDS = 32, 128


def may_hide_information(game: Game) -> bool:
    """An environment of several players is cleared only if it has turns, no chance, and no surprises."""
    spec = game.spec
    if spec.simultaneous or not (spec.hidden and spec.environment):
        return spec.hidden
    length = length_without_chance(game)
    return not length or _has_surprises(game, length)


def _has_surprises(game: Game, length: int) -> bool:
    """Whether one move, made from one observation, had two results. They then depend on what the mover did not see.

    Independent games would seldom meet the same observation, so all follow one line of play, and leave it now and then.
    """
    states, rng = game.states(_SLOTS), np.random.default_rng(0)
    leaves_line = np.geomspace(0.5, 0.5 / length, _SLOTS)
    results: dict[int, int] = {}
    slots = np.arange(0)
    for _ in range(_ROUNDS):
        if len(slots) < 2:
            states.reset(slots := np.arange(_SLOTS))
        seen = states.observe(slots)
        liking = rng.random(seen.mask.shape)
        liking[rng.random(len(slots)) > leaves_line[slots]] = rng.random(game.spec.actions)
        actions = (seen.mask * (1 + liking)).argmax(axis=1)
        step = states.step(slots, actions)
        goes_on = (step.player != TERMINAL) & ~step.truncated
        slots, after = slots[goes_on], np.zeros_like(seen.features)
        after[goes_on] = states.observe(slots).features
        for row in np.flatnonzero(~step.truncated):
            result = _digest(after[row], step.rewards[row])
            if (
                results.setdefault(_digest(seen.features[row], seen.mask[row], actions[row]), result)
                != result
            ):
                return True
    return False


def _digest(*arrays: np.ndarray) -> int:
    return hash(tuple(array.tobytes() for array in arrays))
