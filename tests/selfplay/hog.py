"""Hog: choose how many dice to throw, and score their sum unless one shows 1. One free point is on offer."""

import numpy as np

GOAL = 4


class Hog:
    players = 2
    actions = 4
    max_moves = 40
    return_range = (0, 20)
    hidden_information = False

    def __init__(self):
        self.scores = np.zeros(self.players, np.int64)
        self.taken = 0
        self.player = 0
        self.dice = 0
        self.total = 0

    def to_move(self):
        if self.scores.max() >= GOAL:
            return None
        return "chance" if self.dice else self.player

    def chance_outcomes(self):
        return {1: 0.25, 2: 0.25, 3: 0.5}

    def legal_actions(self):
        return range(self.taken, 4)

    def play(self, action):
        if self.dice:
            self.dice -= 1
            self.total += action
            if action == 1 or not self.dice:
                self.scores[self.player] += 1 if action == 1 else self.total
                self.player = (self.player + 1) % self.players
                self.dice = 0
                self.total = 0
        elif action:
            self.dice = action
        else:
            self.taken = 1
            self.scores[self.player] += 1

    def returns(self):
        """The winner gets 10, and each point pays a little at once."""
        return [10 * (score >= GOAL) + 0.25 * score for score in self.scores]

    def observe(self, player):
        seen = np.zeros((self.players + 1, 6))
        for seat in range(self.players):
            seen[seat, min(self.scores[(player + seat) % self.players], 5)] = 1
        seen[self.players, self.dice] = 1
        seen[self.players, 5] = self.taken
        return seen
