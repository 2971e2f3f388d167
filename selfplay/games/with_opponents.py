"""Games in which the caller plays one seat, and opponents play the others."""

from collections.abc import Callable

import numpy as np

from selfplay.errors import InputError
from selfplay.games.base import MOST_DEALS, TERMINAL, States, Step

EVERY_SEAT = -1


class WithOpponents:
    """`seat` [slots] is the caller's in each game, or EVERY_SEAT. `choose` gives the opponents' actions in slots."""

    def __init__(self, states: States, seat: np.ndarray, choose: Callable[[np.ndarray], np.ndarray]) -> None:
        self.states, self.seat, self._choose = states, seat, choose

    def reset(self, slots: np.ndarray) -> np.ndarray:
        """New games, dealt again until the caller has a move in each. Gives the rewards [n, players] up to it."""
        rewards, rows = (
            np.zeros((len(slots), self.states.game.spec.players), np.float32),
            np.arange(len(slots)),
        )
        for _ in range(MOST_DEALS):
            if not len(rows):
                return rewards
            self.states.reset(slots[rows])
            step = self.open(slots[rows])
            rewards[rows], rows = step.rewards, rows[(step.player == TERMINAL) | step.truncated]
        raise InputError(f"{self.states.game.spec.name} ends before seat {self.seat[slots[0]]} has a move.")

    def open(self, slots: np.ndarray) -> Step:
        """The opponents' moves before the caller's first."""
        player, nothing = self.states.observe(slots).player, np.zeros(len(slots), np.int64)
        rewards = np.zeros((len(slots), self.states.game.spec.players), np.float32)
        return self._reply(slots, Step(rewards, player, nothing, nothing > 0))

    def step(self, slots: np.ndarray, actions: np.ndarray, into: np.ndarray | None = None) -> Step:
        """These moves, and the opponents' that follow, with the rewards of all."""
        return self._reply(slots if into is None else into, self.states.step(slots, actions, into))

    def _reply(self, slots: np.ndarray, step: Step) -> Step:
        step, seat = Step(*map(np.copy, step)), self.seat[slots]
        while True:
            goes_on = (step.player != TERMINAL) & ~step.truncated
            if not len(rows := np.flatnonzero(goes_on & (seat != EVERY_SEAT) & (step.player != seat))):
                return step
            later = self.states.step(slots[rows], self._choose(slots[rows]))
            step.rewards[rows] += later.rewards
            step.player[rows], step.truncated[rows] = later.player, later.truncated
