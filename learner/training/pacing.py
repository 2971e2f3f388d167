"""Counts what has been played, and the updates that the replay ratio allows. Several learners pool their counts."""

import numpy as np


class Pacing:
    def __init__(self, learners: int) -> None:
        self.games = self.moves = 0
        self.updates_due = 0.0
        self._learners = learners
        self._last_earned = self._usually_earned = 0.0
        self._others_are_cold = False
        self._unpooled = np.zeros(3)

    @property
    def can_update(self) -> bool:
        return self.updates_due >= 1 and not self._others_are_cold

    @property
    def has_room(self) -> bool:
        """False while workers are more than one batch ahead."""
        return self.updates_due < 1 + self._usually_earned

    def add(self, games: int, moves: int, earned: float | None) -> None:
        """`earned` is in updates of this learner's share of a batch. None while it warms up."""
        share = (earned or 0.0) / self._learners
        self.games, self.moves, self.updates_due = (
            self.games + games,
            self.moves + moves,
            self.updates_due + share,
        )
        self._unpooled += games, moves, share
        if earned is not None:
            self._last_earned = share
            if self._learners == 1:
                self._usually_earned = share

    def spend(self) -> None:
        self.updates_due = max(0.0, self.updates_due - 1)

    def contribution(self, leads: bool, is_cold: bool) -> list[float]:
        """The leader gives its totals and the others what is new, so that the sums are the same for all."""
        counts = [self.games, self.moves, self.updates_due] if leads else self._unpooled.tolist()
        return [*counts, self._last_earned / self._learners, is_cold]

    def take_sums(self, sums: list[float]) -> None:
        games, moves, self.updates_due, self._usually_earned, cold = sums
        self.games, self.moves, self._others_are_cold = round(games), round(moves), cold > 0
        self._unpooled[:] = 0
