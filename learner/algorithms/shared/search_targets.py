"""Training targets from moves that were searched."""

from typing import NamedTuple

import numpy as np

from learner.algorithms.shared.lookahead import lambda_returns
from selfplay.networks.definition import Arrays
from selfplay.search.planners.afterstates import BeforeChance, rolled
from selfplay.search.tree.searcher import SearchResult


class Move(NamedTuple):
    """One move in each of a worker's games."""

    search: SearchResult
    action: np.ndarray  # int64 [batch]
    rewards: np.ndarray  # [batch, players], over the utility scale
    over: np.ndarray  # bool [batch]
    final: Arrays | None = None  # the final targets [games that are over, players, size], if known
    before_chance: BeforeChance | None = None  # with `search.afterstates`
    result: np.ndarray | None = None  # [batch]: unless NaN, the first player's return is taken to be this
    copies: np.ndarray = np.ones(1, np.int64)  # [batch]: how many samples the move gives


def value_targets(moves: list[Move], outcome_weight: float) -> np.ndarray:
    """λ-returns [moves, batch, players]. A game still going at the last move is taken at its search value."""
    values = np.stack([move.search.value for move in moves])
    rewards = np.stack([move.rewards for move in moves])
    over = np.stack([move.over for move in moves])
    if moves[0].result is not None:
        result = np.array([move.result for move in moves])
        is_taken = ~(over | np.isnan(result))
        rewards[is_taken], over[is_taken] = np.outer(result[is_taken], [1, -1]), True
    return lambda_returns(values, rewards, ~over, np.full(over.shape, outcome_weight, np.float32))


def afterstate_columns(moves: list[Move], count: int, targets: np.ndarray, like: np.ndarray) -> Arrays:
    """For the first `count` moves: their afterstates, whose values follow from the next moves' `targets`.

    `like` has the shape and type of the features.
    """
    batch, players = targets.shape[1:]
    features, values = np.zeros_like(like), np.zeros((len(like), players), np.float32)
    known = np.zeros(len(like), np.float32)
    for index, (move, later) in enumerate(zip(moves[:count], targets[1:], strict=False)):
        if before := move.before_chance:
            rows, onwards = index * batch + before.rows, move.rewards + np.where(move.over[:, None], 0, later)
            features[rows], known[rows] = before.features, 1
            values[rows] = rolled(onwards[before.rows] - before.rewards, before.mover)
    return {"afterstate": features, "afterstate_value": values, "has_afterstate": known}


def final_columns(moves: list[Move], count: int, sizes: dict[str, int], players: int) -> Arrays:
    """For the first `count` moves: how their games ended, as the movers see it, and whether that is known."""
    if not sizes:
        return {}
    games = np.arange(len(moves[0].over))
    ends = {name: np.zeros((len(games), players, size), np.float32) for name, size in sizes.items()}
    ended, rows = np.zeros(len(games), np.float32), []
    for index in reversed(range(len(moves))):
        move = moves[index]
        ended[move.over] = move.final is not None
        if move.final:
            for name, end in ends.items():
                end[move.over] = move.final[name]
        if index < count:
            mover = move.search.seen.player
            rows.append({name: end[games, mover] for name, end in ends.items()} | {"ended": ended.copy()})
    return {name: np.concatenate([row[name] for row in reversed(rows)]) for name in rows[0]}
