"""The algorithms by name. A new one is a file here and an entry in `_REGISTERED`."""

import functools
import operator
from typing import Annotated, Any

from pydantic import Field

from learner.algorithm import Algorithm
from learner.algorithms.alphazero import AlphaZero
from learner.algorithms.dqn import DQN
from learner.algorithms.nfsp import NFSP
from learner.algorithms.policy_gradient import PolicyGradient
from selfplay.games.base import Game
from selfplay.networks.settings import NetworkSettings

_REGISTERED: list[type[Algorithm]] = [AlphaZero, DQN, NFSP, PolicyGradient]

ALGORITHMS = {each.settings_type.model_fields["kind"].default: each for each in _REGISTERED}
AlgorithmSettings: Any = Annotated[
    functools.reduce(operator.or_, (each.settings_type for each in _REGISTERED)), Field(discriminator="kind")
]


def default_algorithm(game: Game) -> str:
    if game.spec.hidden:
        return "policy_gradient"
    return "dqn" if game.search_obstacle() else "alphazero"


def suitable_algorithms(game: Game) -> list[str]:
    return [kind for kind, algorithm in ALGORITHMS.items() if not algorithm.obstacle(game)]


def build_algorithm(settings: AlgorithmSettings, network: NetworkSettings, game: Game) -> Algorithm:
    return ALGORITHMS[settings.kind](settings, network, game)
