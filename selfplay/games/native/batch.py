"""Loops over a batch of states, for any rules. `compiled_for` makes each a kernel."""

from typing import NamedTuple

import numpy as np

from selfplay.games.base import CHANCE, Observation, Step
from selfplay.games.native.rules import (
    Rules,
    chance_outcomes,
    copy_state,
    final_targets,
    legal_actions,
    observe,
    play,
    resample,
    to_move,
)
from selfplay.kernels import AHEAD, inlined, prefetch_row, uniform

NO_ACTION = -1
"""Leaves a step to chance alone."""
MOST_DRAWS = 100_000
_MIXER = 0x5851F42D4C957F2D


class EndlessChance(Exception):
    pass


class Dice(NamedTuple):
    """Room for listing chance's outcomes, and the stream that picks one."""

    outcomes: np.ndarray  # int64 [MAX_OUTCOMES]
    probabilities: np.ndarray  # float64 [MAX_OUTCOMES]
    random: np.ndarray  # uint64 [1]


@inlined
def _draw(dice: Dice, count: int) -> int:
    left = uniform(dice.random, 0)
    for index in range(count - 1):
        left -= dice.probabilities[index]
        if left < 0:
            return dice.outcomes[index]
    return dice.outcomes[count - 1]


def step(
    rules: Rules,
    states: np.ndarray,
    slots: np.ndarray,
    actions: np.ndarray,
    into: np.ndarray,
    dice: Dice | None,
    draw: bool,
    out: Step,
) -> None:
    """Rows are played in order, so a slot may come up many times. A game without chance has no dice."""
    for row in range(len(slots)):
        soon = min(row + AHEAD, len(slots) - 1)
        prefetch_row(states, slots[soon], 2)
        prefetch_row(states, into[soon], 2)
        if into[row] != slots[row]:
            copy_state(rules, states, slots[row], into[row])
        state, action, drawn, draws = states[into[row]], actions[row], 0, 0
        while True:
            if action != NO_ACTION:
                play(rules, state, action, out.rewards[row])
            out.player[row] = to_move(rules, state)
            if dice is None:
                break
            if out.player[row] != CHANCE or not draw:
                break
            if draws == MOST_DRAWS:
                raise EndlessChance
            action = _draw(dice, chance_outcomes(rules, state, dice.outcomes, dice.probabilities))
            drawn, draws = drawn * _MIXER + action + 1, draws + 1
        out.outcome[row] = drawn


def look(
    rules: Rules, states: np.ndarray, slots: np.ndarray, players: int, movers: bool, out: Observation
) -> None:
    """The movers' view, or else that of the players in `out`."""
    size = out.features.shape[1] - players
    for row, slot in enumerate(slots):
        state, features = states[slot], out.features[row]
        mover = to_move(rules, state)
        player = out.player[row] = mover if movers else out.player[row]
        observe(rules, state, player, features[:size])
        for seat in range(players):
            features[size + seat] = seat == player
        if mover >= 0:
            legal_actions(rules, state, out.mask[row])
        else:
            out.mask[row] = False


def list_legal(rules: Rules, states: np.ndarray, slots: np.ndarray, masks: np.ndarray) -> None:
    for row, slot in enumerate(slots):
        if to_move(rules, states[slot]) >= 0:
            legal_actions(rules, states[slot], masks[row])


def list_final_targets(rules: Rules, states: np.ndarray, slots: np.ndarray, targets: np.ndarray) -> None:
    for row, slot in enumerate(slots):
        for player in range(targets.shape[1]):
            final_targets(rules, states[slot], player, targets[row, player])


def list_outcomes(
    rules: Rules, states: np.ndarray, slots: np.ndarray, first: np.ndarray, dice: Dice, counts: np.ndarray
) -> None:
    """Each slot's outcomes are written to `dice` from its `first` place on."""
    for row, slot in enumerate(slots):
        start = first[row]
        counts[row] = chance_outcomes(rules, states[slot], dice.outcomes[start:], dice.probabilities[start:])


def redraw(rules: Rules, states: np.ndarray, slots: np.ndarray, into: np.ndarray, random: np.ndarray) -> None:
    for row, slot in enumerate(slots):
        copy_state(rules, states, slot, into[row])
        resample(rules, states[into[row]], random)
