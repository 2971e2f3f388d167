"""High Roll, a small bluffing game: chance, hidden information and two players in one class.

Each player antes a coin and rolls a die in secret. Then they take turns. A player may raise by a coin,
twice in a game at most; call, which matches the stake and shows the dice, unless it is the opening move; or
fold when behind. The higher die takes the stake.

    selfplay check examples/high_roll.yaml
    selfplay train examples/high_roll.yaml
"""

FOLD, CALL, RAISE = range(3)
NAMES = ["fold", "call", "raise"]
FACES = 6
MOST_RAISES = 2


class HighRoll:
    players = 2
    actions = 3
    max_moves = 4
    return_range = (-3, 3)
    hidden_information = True
    zero_sum = True

    def __init__(self):
        self.dice = []
        self.bets = []
        self.stakes = [1, 1]

    def to_move(self):
        if len(self.dice) < 2:
            return "chance"
        over = len(self.bets) > 1 and self.bets[-1] != RAISE
        return None if over else len(self.bets) % 2

    def chance_outcomes(self):
        return dict.fromkeys(range(1, FACES + 1), 1 / FACES)

    def legal_actions(self):
        legal = [CALL]
        if self.stakes[0] != self.stakes[1]:
            legal.append(FOLD)
        if self.bets.count(RAISE) < MOST_RAISES:
            legal.append(RAISE)
        return legal

    def play(self, action):
        player = self.to_move()
        if player == "chance":
            self.dice.append(action)
            return
        if action != FOLD:
            self.stakes[player] = max(self.stakes) + (action == RAISE)
        self.bets.append(action)

    def returns(self):
        if self.to_move() is not None:
            return [0, 0]
        first, second = self.stakes if self.bets[-1] == FOLD else self.dice
        won = min(self.stakes) * ((first > second) - (first < second))
        return [won, -won]

    def observe(self, player):
        """The player's own die and every bet so far, never the other die."""
        seen = [0] * (FACES + self.max_moves * self.actions)
        if player < len(self.dice):
            seen[self.dice[player] - 1] = 1
        for turn, bet in enumerate(self.bets):
            seen[FACES + turn * self.actions + bet] = 1
        return seen

    def describe(self, player):
        die = self.dice[player] if player < len(self.dice) else "not rolled"
        return f"Your die: {die}. Bets: {', '.join(NAMES[bet] for bet in self.bets) or 'none'}."

    def action_name(self, action):
        return NAMES[action]
