import numpy as np

N = 4


class Reversi:
    """4 x 4, with a pass as the last action. The rules are the same after any turn or mirroring of the board."""

    players, actions, max_moves, return_range = 2, N * N + 1, 2 * N * N, (-1, 1)
    hidden_information = False
    zero_sum = rewards_at_end = True

    def __init__(self):
        self.discs, self.mover = {(1, 2): 0, (2, 1): 0, (1, 1): 1, (2, 2): 1}, 0

    def turned_by(self, cell, player):
        turned = []
        for down, right in np.ndindex(3, 3):
            line = [(cell[0] + k * (down - 1), cell[1] + k * (right - 1)) for k in range(1, N + 1)]
            end = next((k for k, each in enumerate(line) if self.discs.get(each) != 1 - player), 0)
            turned += line[:end] if self.discs.get(line[end]) == player else []
        return turned

    def places(self, player):
        return [
            a for a in range(N * N) if divmod(a, N) not in self.discs and self.turned_by(divmod(a, N), player)
        ]

    def to_move(self):
        return self.mover if self.places(0) or self.places(1) else None

    def legal_actions(self):
        return self.places(self.mover) or [N * N]

    def play(self, action):
        if action < N * N:
            cell = divmod(action, N)
            self.discs.update(dict.fromkeys([cell, *self.turned_by(cell, self.mover)], self.mover))
        self.mover = 1 - self.mover

    def returns(self):
        lead = 0 if self.to_move() is not None else int(np.sign(sum(1 - 2 * p for p in self.discs.values())))
        return [lead, -lead]

    def observe(self, player):
        return [
            [[self.discs.get((r, c)) == p for c in range(N)] for r in range(N)] for p in (player, 1 - player)
        ]

    def symmetries(self, observation, policy):
        cells = np.arange(N * N).reshape(N, N)
        for order in (np.rot90(each, k).ravel() for each in (cells, cells.T) for k in range(4)):
            yield observation.reshape(2, -1)[:, order].reshape(2, N, N), policy[[*order, N * N]]
