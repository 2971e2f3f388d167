"""8 by 8 stone games for `compiled_games.py`, written plainly, each in its own style."""

import numpy as np

N = 8
DIRECTIONS = [(dr, dc) for dr in (-1, 0, 1) for dc in (-1, 0, 1) if dr or dc]


class TwoPlayers:
    players = 2
    return_range = (-1, 1)
    hidden_information = False
    zero_sum = True
    rewards_at_end = True
    compiled = True


class Reversi(TwoPlayers):
    """Each empty cell is tried in each direction."""

    actions = N * N + 1
    max_moves = 2 * N * N
    PASS = N * N

    def __init__(self):
        self.board = np.zeros((N, N), dtype=int)
        self.board[3, 4] = self.board[4, 3] = 1
        self.board[3, 3] = self.board[4, 4] = -1
        self.colour = 1
        self.passes = 0

    def to_move(self):
        if self.passes == 2:
            return None
        return 0 if self.colour == 1 else 1

    def bracketed(self, row, col, dr, dc):
        count, r, c = 0, row + dr, col + dc
        while 0 <= r < N and 0 <= c < N and self.board[r][c] == -self.colour:
            count, r, c = count + 1, r + dr, c + dc
        return count if 0 <= r < N and 0 <= c < N and self.board[r][c] == self.colour else 0

    def captures(self, row, col):
        return any(self.bracketed(row, col, dr, dc) for dr, dc in DIRECTIONS)

    def legal_actions(self):
        moves = [
            r * N + c for r in range(N) for c in range(N) if self.board[r][c] == 0 and self.captures(r, c)
        ]
        return moves or [self.PASS]

    def play(self, action):
        if action == self.PASS:
            self.passes += 1
        else:
            row, col = divmod(action, N)
            for dr, dc in DIRECTIONS:
                for step in range(1, self.bracketed(row, col, dr, dc) + 1):
                    self.board[row + step * dr][col + step * dc] = self.colour
            self.board[row][col] = self.colour
            self.passes = 0
        self.colour = -self.colour

    def returns(self):
        lead = np.sign(self.board.sum())
        return [lead, -lead]

    def observe(self, player):
        mine = 1 if player == 0 else -1
        return np.stack([self.board == mine, self.board == -mine]).astype(np.float32)


class ReversiWithLists(Reversi):
    """The same, with a new list for each cell and direction."""

    def captures(self, row, col):
        flipped = []
        for dr, dc in DIRECTIONS:
            line = []
            r, c = row + dr, col + dc
            while 0 <= r < N and 0 <= c < N and self.board[r][c] == -self.colour:
                line.append((r, c))
                r, c = r + dr, c + dc
            if 0 <= r < N and 0 <= c < N and self.board[r][c] == self.colour:
                flipped.extend(line)
        return flipped


def neighbours(cell):
    row, col = divmod(cell, N)
    around = [(row + dr, col + dc) for dr, dc in DIRECTIONS if dr != dc]
    return [r * N + c for r, c in around if 0 <= r < N and 0 <= c < N]


class Hex(TwoPlayers):
    """A flat board, a table of neighbours, and a flood fill with a set after every move."""

    actions = max_moves = N * N
    NEIGHBOURS = [neighbours(cell) for cell in range(N * N)]  # noqa: RUF012

    def __init__(self):
        self.cells = np.zeros(N * N, np.int8)
        self.player = 0
        self.won = False

    def to_move(self):
        return None if self.won else self.player

    def legal_actions(self):
        return [cell for cell, stone in enumerate(self.cells) if stone == 0]

    def group(self, start):
        seen, stack = {start}, [start]
        while stack:
            for other in self.NEIGHBOURS[stack.pop()]:
                if self.cells[other] == self.cells[start] and other not in seen:
                    seen.add(other)
                    stack.append(other)
        return seen

    def play(self, action):
        self.cells[action] = self.player + 1
        lines = [cell // N if self.player == 0 else cell % N for cell in self.group(action)]
        if min(lines) == 0 and max(lines) == N - 1:
            self.won = True
        else:
            self.player = 1 - self.player

    def returns(self):
        if not self.won:
            return [0.0, 0.0]
        return [1.0 if player == self.player else -1.0 for player in range(2)]

    def observe(self, player):
        planes = np.zeros((2, N, N), np.float32)
        for cell in range(N * N):
            if self.cells[cell]:
                planes[int(self.cells[cell] != player + 1), cell // N, cell % N] = 1
        return planes


class Gomoku(TwoPlayers):
    """The winner is not remembered: the whole board is scanned each time that it is asked for."""

    actions = max_moves = N * N

    def __init__(self):
        self.board = np.zeros((N, N), dtype=np.int8)
        self.turn = 0

    def winner(self):
        for r in range(N):
            for c in range(N):
                stone = self.board[r, c]
                for dr, dc in ((0, 1), (1, 0), (1, 1), (1, -1)):
                    fits = stone and 0 <= r + 4 * dr < N and 0 <= c + 4 * dc < N
                    if fits and all(self.board[r + i * dr, c + i * dc] == stone for i in range(5)):
                        return stone - 1
        return None

    def to_move(self):
        if self.winner() is not None or self.board.all():
            return None
        return self.turn % 2

    def legal_actions(self):
        return [N * r + c for r, c in zip(*np.where(self.board == 0), strict=True)]

    def play(self, action):
        self.board[action // N, action % N] = self.turn % 2 + 1
        self.turn += 1

    def returns(self):
        winner = self.winner()
        if winner is None:
            return 0, 0
        return (1, -1) if winner == 0 else (-1, 1)

    def observe(self, player):
        return np.array([self.board == player + 1, self.board == 2 - player], dtype=float)
