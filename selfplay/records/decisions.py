"""A record's chosen moves, as arrays to learn from."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyspiel

from selfplay.games.base import Game, Observation
from selfplay.records.record import Record


class RecordedDecisions(NamedTuple):
    seen: Observation
    action: np.ndarray  # int64 [n]
    policy: np.ndarray  # float32 [n, actions]: the search's, or else all on the move played
    rewards: np.ndarray  # float32 [n, players]: up to the next decision, or to the recorded result
    value: np.ndarray  # float32 [n, players]: the search's, or else the return that was still to come


def count_decisions(record: Record, game: Game) -> int:
    if not game.spec.chance:
        return len(record.history) - record.opening
    return sum(1 for _ in _decision_states(record, game))


def decisions_of(record: Record, game: Game) -> RecordedDecisions:
    """Of a record with a result and a chosen move."""
    indices, states = zip(*_decision_states(record, game), strict=True)
    action = np.array(record.history)[list(indices)]
    returns = np.array([*(state.returns() for state in states), record.returns], np.float32)
    policy, value = np.zeros((len(states), game.spec.actions), np.float32), returns[-1] - returns[:-1]
    for row, index in enumerate(indices):
        shares = (record.policies and record.policies[index]) or {action[row]: 1.0}
        policy[row, list(shares)] = list(shares.values())
        if record.values and record.values[index]:
            value[row] = record.values[index]
    seen = game.hold(states).observe(np.arange(len(states)))
    policy /= policy.sum(axis=1, keepdims=True)
    return RecordedDecisions(seen, action, policy, np.diff(returns, axis=0), value)


def _decision_states(record: Record, game: Game) -> Iterator[tuple[int, pyspiel.State]]:
    state = record.first_state(game.openspiel.rules)
    for index, action in enumerate(record.history):
        if index >= record.opening and not state.is_chance_node():
            yield index, state
        state = state.child(action)
