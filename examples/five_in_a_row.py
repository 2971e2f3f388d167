"""Five in a row on an 8 by 8 board, compiled, with the board's eight symmetries.

selfplay check examples/five_in_a_row.yaml
selfplay train examples/five_in_a_row.yaml
"""

import numpy as np

SIZE, LINE = 8, 5
EMPTY = NOBODY = -1


class FiveInARow:
    players = 2
    actions = SIZE * SIZE
    max_moves = SIZE * SIZE
    return_range = (-1, 1)
    hidden_information = False
    zero_sum = True
    rewards_at_end = True
    compiled = True

    def __init__(self):
        self.board = np.full((SIZE, SIZE), EMPTY, np.int8)
        self.stones = 0
        self.winner = NOBODY

    def to_move(self):
        over = self.winner != NOBODY or self.stones == self.max_moves
        return None if over else self.stones % 2

    def legal_actions(self):
        return np.flatnonzero(self.board == EMPTY)

    def play(self, action):
        player, (row, column) = self.to_move(), divmod(action, SIZE)
        self.board[row, column] = player
        self.stones += 1
        for down, right in [(0, 1), (1, 0), (1, 1), (1, -1)]:
            if self.run(row, column, down, right) + self.run(row, column, -down, -right) + 1 >= LINE:
                self.winner = player

    def run(self, row, column, down, right):
        """How many more stones of this cell's colour follow it in one direction."""
        stone, length = self.board[row, column], 0
        while 0 <= (row := row + down) < SIZE and 0 <= (column := column + right) < SIZE:
            if self.board[row, column] != stone:
                break
            length += 1
        return length

    def returns(self):
        if self.winner == NOBODY:
            return [0, 0]
        return [1, -1] if self.winner == 0 else [-1, 1]

    def observe(self, player):
        return [self.board == player, self.board == 1 - player]

    def symmetries(self, observation, policy):
        policy = policy.reshape(SIZE, SIZE)
        for planes, cells in [(observation, policy), (observation[:, ::-1], policy[::-1])]:
            for turns in range(4):
                yield np.rot90(planes, turns, axes=(1, 2)), np.rot90(cells, turns)

    def describe(self, player):
        rows = [
            f"{number} {' '.join('xo.'[stone] for stone in row)}" for number, row in enumerate(self.board, 1)
        ]
        return "\n".join(["  " + " ".join("abcdefgh"), *rows])

    def action_name(self, action):
        return f"{'abcdefgh'[action % SIZE]}{action // SIZE + 1}"
