"""The algorithms by name. A new one is a file here, with a line in each of the two lists below."""

from typing import Annotated

from pydantic import Field

from learner.algorithm import Algorithm
from learner.algorithms.alphazero import AlphaZero, AlphaZeroSettings
from learner.algorithms.dqn import DQN, DQNSettings
from learner.algorithms.nfsp import NFSP, NFSPSettings
from learner.algorithms.policy_gradient import PolicyGradient, PolicyGradientSettings
from selfplay.games.base import Game
from selfplay.network_settings import NetworkSettings

ALGORITHMS: dict[str, type[Algorithm]] = {
    "alphazero": AlphaZero,
    "dqn": DQN,
    "nfsp": NFSP,
    "policy_gradient": PolicyGradient,
}
AlgorithmSettings = Annotated[
    AlphaZeroSettings | DQNSettings | NFSPSettings | PolicyGradientSettings, Field(discriminator="kind")
]


def default_algorithm(game: Game) -> str:
    if game.spec.hidden:
        return "policy_gradient"
    return "dqn" if game.search_obstacle() else "alphazero"


def suitable_algorithms(game: Game) -> list[str]:
    return [kind for kind, algorithm in ALGORITHMS.items() if not algorithm.obstacle(game)]


def build_algorithm(settings: AlgorithmSettings, network: NetworkSettings, game: Game) -> Algorithm:
    return ALGORITHMS[settings.kind](settings, network, game)
