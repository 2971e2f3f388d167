"""Hit or Stand: three players, hidden cards and a die, compiled.

Each player is dealt one of the cards 1 to 5, face down. In turn, each may roll a four-sided die for all to see,
up to twice, and adds the pips to their card. The highest total of at most 9 takes a coin from each player, and a
tie shares the coins.

    selfplay check examples/hit_or_stand.yaml
    selfplay train examples/hit_or_stand.yaml
"""

import numpy as np

STAND, HIT = range(2)
CARDS, FACES, MOST_ROLLS, LIMIT = 5, 4, 2, 9


class HitOrStand:
    players = 3
    actions = 2
    max_moves = players * MOST_ROLLS
    return_range = (-1, 2)
    hidden_information = True
    zero_sum = True
    rewards_at_end = True
    compiled = True

    def __init__(self):
        self.cards = np.zeros(self.players, np.int8)  # 0 until dealt
        self.rolls = np.zeros((self.players, MOST_ROLLS), np.int8)  # 0 until rolled
        self.player = 0
        self.rolling = False

    def to_move(self):
        if self.rolling or not self.cards.all():
            return "chance"
        return self.player if self.player < self.players else None

    def chance_outcomes(self):
        if self.rolling:
            return dict.fromkeys(range(1, FACES + 1), 1 / FACES)
        left = [card for card in range(1, CARDS + 1) if card not in self.cards]
        return {card: 1 / len(left) for card in left}

    def legal_actions(self):
        return [STAND, HIT]

    def play(self, action):
        if self.rolling:
            rolled = np.count_nonzero(self.rolls[self.player])
            self.rolls[self.player, rolled] = action
            self.rolling = False
            if rolled + 1 == MOST_ROLLS:
                self.player += 1
        elif self.to_move() == "chance":
            self.cards[np.count_nonzero(self.cards)] = action
        elif action == HIT:
            self.rolling = True
        else:
            self.player += 1

    def score(self, player):
        total = self.cards[player] + self.rolls[player].sum()
        return total if total <= LIMIT else 0

    def returns(self):
        scores = np.array([self.score(player) for player in range(self.players)])
        winners = scores == scores.max()
        return winners * self.players / winners.sum() - 1

    def observe(self, player):
        """The player's own card and every roll so far, never another's card."""
        card = [self.cards[player] == card for card in range(1, CARDS + 1)]
        return card + [roll == pips for roll in self.rolls.ravel() for pips in range(1, FACES + 1)]

    def describe(self, player):
        rolls = "; ".join(" ".join(str(pips) for pips in row if pips) or "none" for row in self.rolls)
        return f"Your card: {self.cards[player] or 'not dealt'}. Rolls: {rolls}."

    def action_name(self, action):
        return ["stand", "hit"][action]
