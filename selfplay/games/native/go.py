"""Go by OpenSpiel's rules. An action is a point, counted from the bottom left, or one more to pass.

Suicide and retaking a ko at once are illegal. Any other move that repeats a position ends the game as a draw.
Two passes or the move limit end it with Tromp-Taylor's area count, in which every stone is alive.
"""

from typing import Any, NamedTuple

import numpy as np

from selfplay.games.base import TERMINAL, Encoding
from selfplay.games.encodings import GO
from selfplay.games.native.board import board_symmetries, square_symmetries
from selfplay.games.native.game import Definition
from selfplay.kernels import inlined

PLANES = (
    *(
        f"{side} stones whose chain has {liberties}"
        for side in ("the mover's", "the opponent's")
        for liberties in ("one liberty", "two", "three or more")
    ),
    "empty points that ko or suicide forbids the mover",
    "the stone played last",
    "all ones if the last move was a pass",
    "all ones",
)
FORBIDDEN, LAST_STONE, PASSED, ONES = range(6, 10)
# A state remembers every position, so OpenSpiel keeps the games that may be longer.
MOST_MOVES = 2000

EMPTY, BLACK, WHITE, OFF_BOARD = range(4)
MOVES, OVER, KO, LAST_MOVE = range(4)  # the header of a state
_HEADER = 4
NOWHERE = 0xFFFF


class Board(NamedTuple):
    """Views of a state, which is a row of uint16. The last entry of the four tables stands for off the board."""

    header: np.ndarray
    colour: np.ndarray
    chain: np.ndarray  # one stone, the same for all of a chain; off the board for an empty point
    next_stone: np.ndarray  # a ring through the chain
    liberties: np.ndarray  # by chain
    hashes: np.ndarray  # uint64: of the position at the start and after each move


class Go(NamedTuple):
    size: int
    komi: float
    most_moves: int
    neighbours: np.ndarray  # uint16 [points, 4]
    has_side: np.ndarray  # uint8 [2, points]: there is a point to the left, and to the right
    keys: np.ndarray  # uint64 [colours, points], for Zobrist hashing
    marks: np.ndarray  # uint8 [points + 2 * size], scratch; its first and last `size` stay 0
    kinds: np.ndarray  # uint8 [points], scratch
    stack: np.ndarray  # uint16 [points], scratch

    def to_move(self, state: np.ndarray) -> int:
        return TERMINAL if state[OVER] else state[MOVES] & 1

    def play(self, state: np.ndarray, action: int, rewards: np.ndarray) -> None:
        board, passes = board_of(self, state), action == len(self.neighbours)
        moves, over, repeats = state[MOVES] + 1, passes and state[LAST_MOVE] == action, False
        board.hashes[moves] = board.hashes[moves - 1]
        state[MOVES], state[KO], state[LAST_MOVE] = moves, NOWHERE, action
        if not passes:
            _place(self, board, action, WHITE - (moves & 1))
            position = board.hashes[moves]
            for earlier in range(moves):
                repeats |= board.hashes[earlier] == position
        state[OVER] = over or repeats or moves >= self.most_moves
        if state[OVER] and not repeats:
            rewards[0] += np.sign(_mark_area(self, board, BLACK) - _mark_area(self, board, WHITE) - self.komi)
            rewards[1] -= rewards[0]

    def legal_actions(self, state: np.ndarray, mask: np.ndarray) -> None:
        _sort_points(self, board_of(self, state), state[MOVES] & 1)
        _mark_legal(self, state[KO], mask)
        mask[-1] = True

    def observe(self, state: np.ndarray, player: int, tensor: np.ndarray) -> None:
        points, kinds = len(self.neighbours), self.kinds
        _sort_points(self, board_of(self, state), player)
        for plane in range(FORBIDDEN):
            out, kind = tensor[plane * points :], np.uint8(plane + 1)
            for point in range(points):
                out[point] = kinds[point] == kind
        out = tensor[FORBIDDEN * points :]
        _mark_legal(self, state[KO], out)
        for point in range(points):
            out[point] = np.float32(kinds[point] == EMPTY) - out[point]
        for plane, value in ((LAST_STONE, False), (PASSED, state[LAST_MOVE] == points), (ONES, True)):
            out = tensor[plane * points :]
            for point in range(points):
                out[point] = value
        if state[LAST_MOVE] < points:
            tensor[LAST_STONE * points + state[LAST_MOVE]] = 1

    def final_targets(self, state: np.ndarray, player: int, targets: np.ndarray) -> None:
        board, side, lead = board_of(self, state), 1 - 2 * player, -self.komi
        for colour in (BLACK, WHITE):
            sign = 1 if colour == BLACK else -1
            lead += sign * _mark_area(self, board, colour)
            for point in range(len(self.neighbours)):
                targets[point] += side * sign * self.kinds[point]
        targets[-1] = side * lead / (abs(lead) + self.size)


def define(parameters: dict[str, Any], encoding: str | None) -> Definition | None:
    size, points = parameters["board_size"], parameters["board_size"] ** 2
    most_moves = max(2, parameters["max_game_length"])  # OpenSpiel ends no game sooner
    if encoding not in (None, GO) or size < 2 or parameters["handicap"] >= 2 or most_moves > MOST_MOVES:
        return None
    framed = np.pad(np.arange(points).reshape(size, size), 1, constant_values=points)
    sides = np.stack([framed[1:-1, :-2], framed[1:-1, 2:], framed[:-2, 1:-1], framed[2:, 1:-1]]).reshape(
        4, -1
    )
    rules = Go(
        size=size,
        komi=float(np.float32(parameters["komi"])),
        most_moves=most_moves,
        neighbours=sides.T.astype(np.uint16, "C"),
        has_side=(sides[:2] < points).astype(np.uint8),
        keys=np.random.default_rng(0).integers(2**64, size=(3, points), dtype=np.uint64),
        marks=np.zeros(points + 2 * size, np.uint8),
        kinds=np.zeros(points, np.uint8),
        stack=np.zeros(points, np.uint16),
    )
    first_state = np.zeros(_HEADER + 4 * (points + 1) + 4 * (most_moves + 1), np.uint16)
    board = board_of.py_func(rules, first_state)
    board.header[[KO, LAST_MOVE]], board.colour[points], board.chain[:] = NOWHERE, OFF_BOARD, points
    return Definition(
        rules=rules,
        first_state=first_state,
        tensor_shape=(len(PLANES), size, size),
        encoding=Encoding(GO, f"{len(PLANES)} planes ({'; '.join(PLANES)}), with the bottom row first"),
        binary_features=True,
        final_targets={"ownership": points + 1, "score": 1},
        symmetries=board_symmetries(
            len(PLANES), [(moved, np.append(moved, points)) for moved in square_symmetries(size)]
        ),
    )


@inlined
def board_of(rules: Go, state: np.ndarray) -> Board:
    tables, step = state[_HEADER:], len(rules.neighbours) + 1
    return Board(
        state[:_HEADER],
        tables[:step],
        tables[step : 2 * step],
        tables[2 * step : 3 * step],
        tables[3 * step : 4 * step],
        tables[4 * step :].view(np.uint64),
    )


@inlined
def _touches(rules: Go, board: Board, point: int, chain: int) -> bool:
    touches = False
    for side in range(4):
        touches |= board.chain[rules.neighbours[point, side]] == chain
    return touches


@inlined
def _is_first_side(rules: Go, board: Board, point: int, side: int) -> bool:
    """No earlier side of the point touches the chain that this one does."""
    first, chain = True, board.chain[rules.neighbours[point, side]]
    for earlier in range(3):
        first &= (earlier >= side) | (board.chain[rules.neighbours[point, earlier]] != chain)
    return first


@inlined
def _enter(rules: Go, board: Board, stone: int, chain: int) -> None:
    """Make the stone part of the chain, which gains the liberties that it did not have."""
    for side in range(4):
        beside = rules.neighbours[stone, side]
        if board.colour[beside] == EMPTY:
            board.liberties[chain] += not _touches(rules, board, beside, chain)
    board.chain[stone] = chain


@inlined
def _merge(rules: Go, board: Board, other: int, chain: int) -> None:
    stone = other
    while board.chain[stone] == other:
        _enter(rules, board, stone, chain)
        stone = board.next_stone[stone]
    board.next_stone[other], board.next_stone[chain] = board.next_stone[chain], board.next_stone[other]


@inlined
def _capture(rules: Go, board: Board, chain: int) -> int:
    """Take the chain off the board, and return its number of stones."""
    stone, colour, count = chain, board.colour[chain], 0
    while board.colour[stone] == colour:
        for side in range(4):
            beside = rules.neighbours[stone, side]
            if board.colour[beside] == BLACK + WHITE - colour and _is_first_side(rules, board, stone, side):
                board.liberties[board.chain[beside]] += 1
        board.colour[stone], board.chain[stone] = EMPTY, len(rules.neighbours)
        board.hashes[board.header[MOVES]] ^= rules.keys[colour, stone]
        stone, count = board.next_stone[stone], count + 1
    return count


@inlined
def _place(rules: Go, board: Board, point: int, colour: int) -> None:
    enemy, chain, most_liberties, surrounded = BLACK + WHITE - colour, point, -1, True
    for side in range(4):
        beside = rules.neighbours[point, side]
        found, its_chain = board.colour[beside], board.chain[beside]
        surrounded &= (found == enemy) | (found == OFF_BOARD)
        board.liberties[its_chain] -= _is_first_side(rules, board, point, side) & (
            (found == enemy) | (found == colour)
        )
        # The chain with the most liberties is usually the longest, so its stones keep their labels.
        if (found == colour) & (board.liberties[its_chain] > most_liberties):
            chain, most_liberties = int(its_chain), int(board.liberties[its_chain])
    board.colour[point], board.next_stone[point], board.liberties[point] = colour, point, 0
    board.hashes[board.header[MOVES]] ^= rules.keys[colour, point]
    board.next_stone[point], board.next_stone[chain] = board.next_stone[chain], point
    _enter(rules, board, point, chain)
    for side in range(4):
        beside = rules.neighbours[point, side]
        if (board.colour[beside] == colour) & (board.chain[beside] != chain):
            _merge(rules, board, board.chain[beside], chain)
    captured = 0
    for side in range(4):
        beside = rules.neighbours[point, side]
        if (board.colour[beside] == enemy) & (board.liberties[board.chain[beside]] == 0):
            captured += _capture(rules, board, board.chain[beside])
            board.header[KO] = beside if surrounded and captured == 1 else NOWHERE


@inlined
def _sort_points(rules: Go, board: Board, player: int) -> None:
    """Fill `kinds`: 0 for an empty point, else 1 more than its plane."""
    kinds, liberties, enemy = rules.kinds, rules.stack, np.uint16(WHITE - player)
    for point in range(len(kinds)):
        liberties[point] = board.liberties[board.chain[point]]
    # Apart from the lookup this loop is vectorised. With it, `min` becomes a branch that cannot be predicted.
    for point in range(len(kinds)):
        is_enemy = np.uint8(board.colour[point] == enemy)
        kinds[point] = np.uint8(min(liberties[point], np.uint16(3))) + np.uint8(3) * is_enemy


@inlined
def _mark_legal(rules: Go, ko: int, out: np.ndarray) -> None:
    """From `kinds`. A stone lives next to an empty point, an own chain with a liberty to spare, or a capture."""
    kinds, size = rules.kinds, rules.size
    breath = rules.marks[size:]
    for point in range(len(kinds)):
        kind = kinds[point]
        breath[point] = (kind != 1) & (kind <= 4)
    left, right, below, above = rules.marks[size - 1 :], breath[1:], rules.marks, breath[size:]
    has_left, has_right = rules.has_side[0], rules.has_side[1]
    for point in range(len(kinds)):
        lives = (
            (left[point] & has_left[point]) | (right[point] & has_right[point]) | below[point] | above[point]
        )
        out[point] = lives & np.uint8(kinds[point] == EMPTY)
    if ko != NOWHERE:
        out[ko] = 0


@inlined
def _mark_area(rules: Go, board: Board, colour: int) -> int:
    """Mark in `kinds`, and count, the points that reach a stone of this colour through empty ones."""
    stack, reached, count, done = rules.stack, rules.kinds, 0, 0
    for point in range(len(rules.neighbours)):
        reached[point] = board.colour[point] == colour
        stack[count] = point
        count += reached[point]
    while done < count:
        for beside in rules.neighbours[stack[done]]:
            if board.colour[beside] == EMPTY and not reached[beside]:
                reached[beside], stack[count] = True, beside
                count += 1
        done += 1
    return count
