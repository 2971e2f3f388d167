"""Whether a game's tensor shows what a move did before chance follows it. Other algorithms never look there."""

from collections import defaultdict

import numpy as np

from selfplay.acting.openings import start_games
from selfplay.errors import InputError
from selfplay.games.base import CHANCE, TERMINAL, Game
from selfplay.games.nodes import Nodes, nodes_of

_DECISIONS, _MOST_MOVES, _MOST_PAIRS = 32, 40, 64


def check_afterstates(game: Game, instead: str = "alphazero") -> None:
    """Refuses a game in which two moves look the same to the network, and then turn out differently."""
    states, slots = game.states(_DECISIONS), np.arange(_DECISIONS)
    start_games(states, slots, _MOST_MOVES, np.random.default_rng(0))
    nodes = nodes_of(states, slots)
    parent, action = nodes.moves()
    result, rewards = nodes.after(parent, action)
    moves, mover, keys = np.flatnonzero(result.player == CHANCE), nodes.player[parent], result.keys()
    first_alike: dict[tuple[int, bytes, bytes], int] = {}
    pairs = []
    for move, features in zip(moves.tolist(), result.features(moves, mover[moves]), strict=True):
        first = first_alike.setdefault((parent[move], features.tobytes(), rewards[move].tobytes()), move)
        if keys[first] != keys[move]:
            pairs.append((first, move))
    for first, move in pairs[:_MOST_PAIRS]:
        if _prospects(result, first, mover[move]) != _prospects(result, move, mover[move]):
            raise InputError(
                f"A network cannot tell actions {action[first]} and {action[move]} of {game.spec.name} apart: "
                "before chance moves, the observation is the same after both. Let it show what the move chose, "
                f"or use {instead}."
            )


def _prospects(nodes: Nodes, row: int, viewer: int) -> dict[tuple[int, bytes, bytes], float]:
    """The probability of all that can be seen after chance's next move."""
    node = nodes.take(np.array([row]))
    parent, outcome, probability = node.outcomes()
    result, rewards = node.after(parent, outcome)
    live = np.flatnonzero(result.player != TERMINAL)
    features = result.features(live, np.where(result.player >= 0, result.player, viewer)[live])
    views = dict(zip(live.tolist(), map(np.ndarray.tobytes, features), strict=True))
    odds: dict[tuple[int, bytes, bytes], float] = defaultdict(float)
    for index, player in enumerate(result.player):
        odds[player, views.get(index, b""), rewards[index].tobytes()] += probability[index]
    return {seen: round(total, 6) for seen, total in odds.items()}
