"""What a game's turns are like, and whether TD is the algorithm for it. All of it is from seeded random play."""

import functools

import numpy as np

from learner.costs import is_compiled
from selfplay.acting.openings import start_games
from selfplay.games.base import CHANCE, TERMINAL, Game
from selfplay.games.nodes import Nodes, nodes_of
from selfplay.masks import sample_actions
from selfplay.networks.runtimes.inference import Prediction
from selfplay.search.planners.afterstate_check import check_afterstates
from selfplay.search.planners.afterstates import Afterstates, afterstate_obstacle, best_of_each

_DECISIONS, _MOST_MOVES = 64, 40
_GAMES, _MOST_GAME_MOVES = 16, 200
# With less chance than this, as where it only deals, a tree search sees far ahead and one turn is too little.
_LEAST_CHANCE = 0.1
# Through pyspiel, a move with more results costs as much as many searches.
_MOST_SLOW_AFTERSTATES = 256
_ENOUGH_AFTERSTATES = 2000


def suits_td(game: Game) -> bool:
    """Whether it is the default: chance keeps following moves, and the game shows what they did."""
    if afterstate_obstacle(game) or not game.spec.chance:
        return False
    try:
        if chance_share(game) < _LEAST_CHANCE:
            return False
        check_afterstates(game)
        looks_the_same_to_all(game)  # `design` asks for every player's view
        return afterstates_per_move(game) <= _MOST_SLOW_AFTERSTATES or is_compiled(game)
    except Exception:  # only TD looks at a game while chance is to move, and rules may fail there in any way
        return False


def chance_share(game: Game) -> float:
    """Of the moves, those that chance follows."""
    nodes = _decisions(game)
    parent, action = nodes.moves()
    played = best_of_each(parent, np.random.default_rng(0).random(len(parent)))
    return float(np.mean(nodes.after(parent[played], action[played])[0].player == CHANCE))


@functools.lru_cache(2)
def afterstates_per_move(game: Game) -> float:
    """How many the network values to choose one move, and at least 1."""
    valued = 0

    def count(features: np.ndarray) -> Prediction:
        nonlocal valued
        valued += len(features)
        return Prediction(features[:, :0], np.zeros((len(features), game.spec.players), np.float32))

    afterstates, nodes = Afterstates(game, count), _decisions(game)
    for row in range(len(nodes)):
        afterstates.options(nodes.take(np.array([row])))
        if valued > _ENOUGH_AFTERSTATES:
            break
    return max(1.0, valued / (row + 1))


def looks_the_same_to_all(game: Game) -> bool:
    """Whether the tensor names players by their seats, and not as the viewer and the others."""
    nodes, players = _decisions(game), game.spec.players
    results, _ = nodes.after(*nodes.moves())
    rows = np.flatnonzero(results.player == CHANCE)[:_ENOUGH_AFTERSTATES]
    if players == 1 or not len(rows):
        return False
    first, second = (results.features(rows, np.full(len(rows), seat))[:, :-players] for seat in (0, 1))
    return np.array_equal(first, second)


def usual_return(game: Game) -> float:
    """The size of a return other than 0, over the utility scale. 1 where none is met."""
    states, slots, rng = game.states(_GAMES), np.arange(_GAMES), np.random.default_rng(0)
    returns = np.zeros((_GAMES, game.spec.players))
    states.reset(slots)
    for _ in range(_MOST_GAME_MOVES):
        step = states.step(slots, sample_actions(states.masks(slots), rng))
        returns[slots] += step.rewards
        if not len(slots := slots[step.player != TERMINAL]):
            break
    sizes = np.abs(returns[returns != 0])
    return float(sizes.mean()) / game.spec.utility_scale if len(sizes) else 1.0


def _decisions(game: Game) -> Nodes:
    states, slots = game.states(_DECISIONS), np.arange(_DECISIONS)
    start_games(states, slots, _MOST_MOVES, np.random.default_rng(0))
    return nodes_of(states, slots)
