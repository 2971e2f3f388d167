"""Solving a small game, as a yardstick: by discounted CFR (Brown and Sandholm 2019), or by backward induction."""

import itertools
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evaluation.exact.arrays import NumPy
from evaluation.exact.figures import best_response, nash_conv
from evaluation.exact.forms.sequence_form import SequenceForm
from evaluation.exact.tree import GameTree
from selfplay.kernels import kernel

# Measuring costs about one iteration, so it waits until there have been this many times as many.
_GROWTH = 1.1


class Solution(NamedTuple):
    table: np.ndarray
    nash_conv: float
    iterations: int


def solve(tree: GameTree, precision: float = 1e-3, seconds: float = 600.0) -> Solution:
    """A table whose NashConv is at most `precision`, or else the best one after about so many seconds.

    With hidden information, only a zero-sum game of two players is sure to get there.
    """
    deadline, best = time.monotonic() + seconds, None
    form = tree.form
    rounds = _cfr(tree, form, deadline) if isinstance(form, SequenceForm) else _induction(tree)
    for iterations, table in rounds:
        gap = float(nash_conv(tree, table))
        if best is None or gap < best.nash_conv:
            best = Solution(table, gap, iterations)
        if gap <= precision or time.monotonic() > deadline:
            break
    assert best
    return best


def _induction(tree: GameTree) -> Iterator[tuple[int, np.ndarray]]:
    """Each round of best responses settles one more level, from the end of the game back."""
    table = tree.uniform_policy()
    for iteration in itertools.count(1):
        earlier, table = table, best_response(tree, table).policy
        yield iteration, table
        if np.array_equal(earlier, table):
            return


class _Decisions(NamedTuple):
    """The information states, each after those that lead to it."""

    first: np.ndarray  # [rows + 1]: its first sequence
    parent: np.ndarray  # [rows]: the sequence that leads there
    mover: np.ndarray  # [rows]


class _Iterate(NamedTuple):
    """Every column is [sequences]."""

    regrets: np.ndarray
    policy: np.ndarray  # of the last move
    plan: np.ndarray  # of all the player's moves
    total: np.ndarray  # the plans so far, weighted


def _cfr(tree: GameTree, form: SequenceForm, deadline: float) -> Iterator[tuple[int, np.ndarray]]:
    levels, count = form.levels, len(form.owners)
    first = np.concatenate([*(level.span.start + level.options[0] for level in levels), [count]])
    starts = [0, *(level.span.start for level in levels)]
    parent = np.concatenate([start + level.row_parents for start, level in zip(starts, levels, strict=False)])
    decisions = _Decisions(first, parent, form.owners[first[:-1]])
    now = _Iterate(np.zeros(count), np.ones(count), np.ones(count), np.zeros(count))
    for player in range(form.players):
        _match_regrets(decisions, now, player)
    library, due = NumPy(now.plan), 1.0
    for iteration in itertools.count(1):
        for player in range(form.players):
            _add_regrets(decisions, now, player, form.payoffs(library, now.plan), iteration)
            _match_regrets(decisions, now, player)
        np.add(now.total, iteration**2 * now.plan, out=now.total)
        if iteration >= due or time.monotonic() > deadline:
            due = iteration * _GROWTH
            # A state that a player's own moves never reach gets uniform play.
            table = np.where(tree.mask, now.total[form.sequences] + 1e-300, 0.0)
            yield iteration, table / table.sum(axis=1, keepdims=True)


@kernel
def _add_regrets(
    decisions: _Decisions, now: _Iterate, player: int, values: np.ndarray, iteration: int
) -> None:
    """`values` holds each sequence's payoffs, and gains those of what follows it."""
    kept_if_positive = iteration**1.5 / (iteration**1.5 + 1)
    for row in range(len(decisions.mover) - 1, -1, -1):
        if decisions.mover[row] != player:
            continue
        mean = 0.0
        for sequence in range(decisions.first[row], decisions.first[row + 1]):
            mean += now.policy[sequence] * values[sequence]
        values[decisions.parent[row]] += mean
        for sequence in range(decisions.first[row], decisions.first[row + 1]):
            regret = now.regrets[sequence] + values[sequence] - mean
            now.regrets[sequence] = regret * (kept_if_positive if regret > 0 else 0.5)


@kernel
def _match_regrets(decisions: _Decisions, now: _Iterate, player: int) -> None:
    for row in range(len(decisions.mover)):
        if decisions.mover[row] != player:
            continue
        first, last, total = decisions.first[row], decisions.first[row + 1], 0.0
        for sequence in range(first, last):
            total += max(now.regrets[sequence], 0.0)
        for sequence in range(first, last):
            share = max(now.regrets[sequence], 0.0) / total if total > 1e-200 else 1 / (last - first)
            now.policy[sequence], now.plan[sequence] = share, share * now.plan[decisions.parent[row]]
