"""Backgammon without the cube, with OpenSpiel's actions: two checkers at a time, so a double takes two.

An action is first + 26 * second, plus 676 if the lower die comes first. Each is where a checker starts: 0 to 23 in the
first player's direction, 24 for the bar, or 25 for no move.

Here a side counts its own points, as players do: 1 to 24 on its way home, 25 for the bar and 0 for borne off.
A set of points is a number with those bits.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from selfplay.games.base import CHANCE, TERMINAL, Encoding
from selfplay.games.encodings import CHECKERS
from selfplay.games.native.game import Definition
from selfplay.kernels import inlined

OFF, HOME, BAR, CHECKERS_EACH = 0, 6, 25, 15
BOARD = (1 << BAR) - 2  # the set of all 24 points
BAR_DIGIT, NO_MOVE, DIGITS = 24, 25, 26
LOW_FIRST = DIGITS**2
# By chance outcome, the lower die first. The opening roll is no double, and an odd one is the second player's.
ROLLS = np.array(
    [
        *(pair for pair in itertools.combinations(range(1, 7), 2) for _ in range(2)),
        *((n, n) for n in range(1, 7)),
    ]
)
OPENING_ROLLS = 30
OPENING = -1
MOST_STAKES = {"winloss_scoring": 1, "enable_gammons": 2, "full_scoring": 3}

STATE = np.dtype(
    [
        ("checkers", np.int8, (2, BAR + 1)),
        ("turns", np.int32),  # begun so far, or OPENING
        ("to_move", np.int8),
        ("on_roll", np.int8),  # who has the dice, or gets them next
        ("low", np.int8),  # 0 before the roll
        ("high", np.int8),
        ("second_half", np.bool_),  # of a double
    ],
    align=True,
)

# Every input is 0 or 1, which spares a network its scaling of inputs, and suits int8. A number is given by the
# thresholds that it reaches.
_STACKS = 5
_BORNE_OFF, _HOME_POINTS, _PRIME = np.arange(1, 15), np.arange(1, 7), np.arange(2, 7)
_LEAD = np.array([-60, -45, -32, -24, -18, -12, -8, -4, 0, 4, 8, 12, 18, 24, 32, 45, 60])
_SHOTS = np.array([1, 3, 6, 10, 12, 14, 16, 19, 22, 26])
_PIPS = np.array([6, 10, 15, 21, 28, 36, 46, 60, 80, 105, 135, 170])
_REARMOST, _ANCHOR = np.array([7, 13, 19, 21, 23, 25]), np.array([18, 20, 22, 24])
_ESCAPES = np.array([2, 5, 9, 13, 17, 22, 28])
_BEHIND, _SPARE = np.array([3, 8, 15, 25, 40, 65, 100]), np.array([3, 8, 15, 25, 40, 60])
_RACE = np.array([-3.0, -2.2, -1.6, -1.1, -0.7, -0.3, 0.0, 0.3, 0.6, 0.9, 1.3, 1.7, 2.2, 2.8, 3.6])
_REACH = 12  # of a roll, counting a double as two moves
_OWN = BAR * _STACKS + len(_BORNE_OFF) + len(_HOME_POINTS) + len(_PRIME)
_SIDE = _OWN + sum(map(len, (_PIPS, _REARMOST, _ANCHOR, _ESCAPES, _ESCAPES, _BEHIND, _SPARE)))
FEATURES = 2 * _SIDE + len(_LEAD) + len(_RACE) + 2 * len(_SHOTS) + 14
_DESCRIPTION = (
    "for the mover and then the opponent, each counting from its own ace point: which of 24 points and the bar hold "
    "exactly 1 checker; which hold at least 2, 3, 4 and 5; whether at least 1 to 14 are borne off; whether it holds "
    "at least 1 to 6 home points; and at least 2 to 6 points in a row; whether these reach each of their thresholds: "
    f"its pips, {_PIPS.tolist()}; its rearmost checker's point, {_REARMOST.tolist()}; its rearmost point of two or "
    f"more, {_ANCHOR.tolist()}; the rolls of 36 whose two dice that checker could play, {_ESCAPES.tolist()}; the "
    "fewest such rolls from any of points 16 to 25, likewise; the pips to pass the other side's rearmost checker, "
    f"{_BEHIND.tolist()}; and the pips that bring its checkers on points 7 to 17 home, {_SPARE.tolist()}. "
    f"Then whether the mover's lead in pips is at least each of {_LEAD.tolist()}; that lead over the root of both "
    f"sides' pips, {_RACE.tolist()}; "
    f"whether at least {_SHOTS.tolist()} of the opponent's 36 rolls could hit a blot; "
    "the same for blots on the mover's points 1 to 12; whether the sides have passed each other; "
    "the lower and the higher die, each one-hot; and whether half of a double has been played"
)


def _count_escapes() -> np.ndarray:
    """By the set of blocked points within reach, the nearest in the highest bit: the rolls that a checker can play."""
    is_open = np.arange(1 << _REACH)[:, None] >> (_REACH - np.arange(_REACH + 1)) & 1 == 0
    rolls = itertools.product(range(1, 7), repeat=2)
    playable = np.array([is_open[:, a + b] & (is_open[:, a] | is_open[:, b]) for a, b in rolls])
    return playable.sum(axis=0).astype(np.int8)


_ESCAPING_ROLLS = _count_escapes()


class Backgammon(NamedTuple):
    most_stakes: int
    most_turns: int

    def to_move(self, state: Any) -> int:
        return state.to_move

    def chance_outcomes(self, state: Any, outcomes: np.ndarray, probabilities: np.ndarray) -> int:
        count = OPENING_ROLLS if state.turns == OPENING else len(ROLLS)
        for roll in range(count):
            outcomes[roll], probabilities[roll] = roll, 1 / count
        return count

    def play(self, state: Any, action: int, rewards: np.ndarray) -> None:
        if state.to_move == CHANCE:
            if state.turns == OPENING:
                state.turns, state.on_roll = 0, action & 1
            state.low, state.high, state.to_move = ROLLS[action, 0], ROLLS[action, 1], state.on_roll
            return
        player, low_first = state.to_move, action >= LOW_FIRST
        second, first = divmod(action - LOW_FIRST * low_first, DIGITS)
        _move(state, first, state.low if low_first else state.high)
        _move(state, second, state.high if low_first else state.low)
        state.turns += not state.second_half
        state.second_half = state.low == state.high and second != NO_MOVE and not state.second_half
        if not state.second_half:
            state.to_move, state.on_roll, state.low, state.high = CHANCE, 1 - player, 0, 0
        won = state.checkers[player, OFF] == CHECKERS_EACH
        if won:
            stakes = min(self.most_stakes, _stakes_lost(state.checkers[1 - player]))
            rewards[player] += stakes
            rewards[1 - player] -= stakes
        if won or state.turns > self.most_turns:
            state.to_move = TERMINAL

    def legal_actions(self, state: Any, mask: np.ndarray) -> None:
        """Both dice if they can be played, else the higher if it can."""
        for action in range(len(mask)):
            mask[action] = False
        player, both = state.to_move, False
        own = state.checkers[player]
        held, blocked = _points(own, 1), _mirrored(_points(state.checkers[1 - player], 2))
        for order in range(1 if state.low == state.high else 2):
            die, other_die = (state.low, state.high) if order else (state.high, state.low)
            firsts = _starts(held, blocked, die)
            while firsts:
                first, firsts = _lowest(firsts), firsts & (firsts - 1)
                after = (held ^ ((own[first] == 1) << first) | (1 << first) >> die) & ~(1 << OFF)
                seconds = _starts(after, blocked, other_die)
                while seconds:
                    second, seconds = _lowest(seconds), seconds & (seconds - 1)
                    mask[LOW_FIRST * order + _digit(player, first) + DIGITS * _digit(player, second)] = (
                        both
                    ) = True
        if both:
            return
        only, offset = _starts(held, blocked, state.high), DIGITS * NO_MOVE
        if not only:
            only, offset = _starts(held, blocked, state.low), offset + LOW_FIRST
        mask[offset + NO_MOVE] = not only
        while only:
            mask[offset + _digit(player, _lowest(only))] = True
            only &= only - 1

    def observe(self, state: Any, player: int, tensor: np.ndarray) -> None:
        own, other = state.checkers[player], state.checkers[1 - player]
        _write_side(own, tensor)
        _write_side(other, tensor[_SIDE:])
        _write_prospects(own, other, tensor[_OWN:])
        _write_prospects(other, own, tensor[_SIDE + _OWN :])
        held, made, theirs = _mirrored(_points(own, 1)), _mirrored(_points(own, 2)), _points(other, 1)
        passed = own[BAR] == 0 and theirs < held & -held
        shots, costly = (0, 0) if passed else _shots(theirs, other[BAR], made, held & ~made)
        lead, pips = _pips(other, 0) - _pips(own, 0), _pips(other, 0) + _pips(own, 0)
        at = _write_number(lead, _LEAD, tensor, 2 * _SIDE)
        at = _write_number(lead / math.sqrt(pips), _RACE, tensor, at)
        at = _write_number(shots, _SHOTS, tensor, at)
        at = _write_number(costly, _SHOTS, tensor, at)
        tensor[at], dice = passed, tensor[at + 1 :]
        for face in range(6):
            dice[face], dice[6 + face] = state.low == face + 1, state.high == face + 1
        dice[12] = state.second_half


def define(parameters: dict[str, Any], encoding: str | None) -> Definition | None:
    if encoding not in (None, CHECKERS) or parameters["hyper_backgammon"]:
        return None
    first_state = np.zeros((), STATE)
    first_state["checkers"][:, [24, 13, 8, 6]] = 2, 5, 3, 5
    first_state["turns"], first_state["to_move"] = OPENING, CHANCE
    return Definition(
        rules=Backgammon(MOST_STAKES[parameters["scoring_type"]], parameters["max_player_turns"]),
        first_state=first_state,
        tensor_shape=(FEATURES,),
        encoding=Encoding(CHECKERS, _DESCRIPTION),
        binary_features=True,
    )


@inlined
def _points(checkers: np.ndarray, fewest: int) -> int:
    """Those with at least so many checkers, the bar included."""
    points = 0
    for point in range(1, BAR + 1):
        points |= (checkers[point] >= fewest) << point
    return points


@inlined
def _lowest(points: int) -> int:
    return trailing_zeros(points)  # type: ignore[call-arg]  # Numba passes the first


@inlined
def _highest(points: int) -> int:
    """0 if there is none."""
    return 63 - leading_zeros(points | 1)  # type: ignore[call-arg]


@inlined
def _mirrored(points: int) -> int:
    """As the other side counts them, without the bar."""
    mirrored = 0
    for point in range(1, BAR):
        mirrored |= (points >> point & 1) << (BAR - point)
    return mirrored


@inlined
def _digit(player: int, point: int) -> int:
    return point - 1 if player or point == BAR else 24 - point


@inlined
def _move(state: Any, digit: int, die: int) -> None:
    if digit == NO_MOVE:
        return
    player = state.to_move
    own, other = state.checkers[player], state.checkers[1 - player]
    start = digit + 1 if player or digit == BAR_DIGIT else 24 - digit
    end = max(start - die, OFF)
    own[start] -= 1
    own[end] += 1
    hit = (end != OFF) & (other[BAR - end] == 1)
    other[BAR - end] -= hit
    other[BAR] += hit


@inlined
def _starts(held: int, blocked: int, die: int) -> int:
    """The points from which a checker can move by this die."""
    if held >> BAR:
        return (1 << BAR) & ~(blocked << die)
    starts = held & ~(blocked << die) & -(2 << die)
    if held >> (HOME + 1):
        return starts
    # Bearing off: by the exact number, or by a higher one from the last point held.
    while held and not held >> die:
        die -= 1
    return starts | held & (1 << die)


@inlined
def _stakes_lost(checkers: np.ndarray) -> int:
    """1, or 2 for a gammon, or 3 for a backgammon."""
    if checkers[OFF]:
        return 1
    return 3 if checkers[BAR - HOME :].any() else 2


@inlined
def _pips(checkers: np.ndarray, goal: int) -> int:
    """To bring them all as far as this point."""
    pips = 0
    for point in range(len(checkers)):
        pips += max(point - goal, 0) * checkers[point]
    return pips


@inlined
def _landings(held: int, on_bar: int, blocked: int, first: int, second: int) -> int:
    """Where a checker can land, with the dice played in this order."""
    landings, held = 0, held & BOARD
    for move in range(4 if first == second else 2):
        entering = move < on_bar
        reached = (
            (1 << BAR if entering else held | landings) >> (second if move else first) & BOARD & ~blocked
        )
        if entering and not reached:
            break
        landings |= reached
    return landings


@inlined
def _shots(held: int, on_bar: int, blocked: int, blots: int) -> tuple[int, int]:
    """How many of 36 rolls land on a blot, and how many on one in the first half of the shooter's way."""
    shots = costly = 0
    for high in range(1, 7):
        for low in range(1, high + 1):
            landings = _landings(held, on_bar, blocked, high, low) | _landings(
                held, on_bar, blocked, low, high
            )
            rolls = 1 + (low != high)
            shots += rolls * (landings & blots != 0)
            costly += rolls * ((landings & blots) >> 13 != 0)
    return shots, costly


@inlined
def _write_number(number: float, thresholds: np.ndarray, tensor: np.ndarray, start: int) -> int:
    """Returns where it ends."""
    out = tensor[start:]
    for index in range(len(thresholds)):
        out[index] = number >= thresholds[index]
    return start + len(thresholds)


@inlined
def _write_side(checkers: np.ndarray, tensor: np.ndarray) -> None:
    for point in range(BAR):
        tensor[point] = checkers[point + 1] == 1
    for fewest in range(2, _STACKS + 1):
        out = tensor[BAR * (fewest - 1) :]
        for point in range(BAR):
            out[point] = checkers[point + 1] >= fewest
    made, home, prime = _points(checkers, 2) & BOARD, 0, 0
    for point in range(1, HOME + 1):
        home += made >> point & 1
    while made:
        made, prime = made & (made >> 1), prime + 1
    at = _write_number(checkers[OFF], _BORNE_OFF, tensor, BAR * _STACKS)
    at = _write_number(home, _HOME_POINTS, tensor, at)
    _write_number(prime, _PRIME, tensor, at)


@inlined
def _escapes(blocked: int, point: int) -> int:
    return _ESCAPING_ROLLS[(blocked << _REACH >> point) & ((1 << _REACH) - 1)]


@inlined
def _write_prospects(own: np.ndarray, other: np.ndarray, tensor: np.ndarray) -> None:
    """How a side stands in the race, and against the other's blockade."""
    blocked, rearmost, fewest = _mirrored(_points(other, 2)), _highest(_points(own, 1)), 36
    for point in range(16, BAR + 1):
        fewest = min(fewest, _escapes(blocked, point))
    at = _write_number(_pips(own, 0), _PIPS, tensor, 0)
    at = _write_number(rearmost, _REARMOST, tensor, at)
    at = _write_number(_highest(_points(own, 2) & BOARD), _ANCHOR, tensor, at)
    at = _write_number(_escapes(blocked, rearmost), _ESCAPES, tensor, at)
    at = _write_number(fewest, _ESCAPES, tensor, at)
    at = _write_number(_pips(own, BAR - 1 - _highest(_points(other, 1))), _BEHIND, tensor, at)
    _write_number(_pips(own[:18], HOME), _SPARE, tensor, at)
