from pydantic import TypeAdapter

from learner.algorithms import AlgorithmSection, build_algorithm
from learner.training.local import LocalTraining
from selfplay.acting.experience import PlayerSettings
from selfplay.games import load_game
from selfplay.networks.settings import NetworkSettings
from selfplay.search.policy import network_policy


def algorithm_for(game, kind, backend="auto", network=None, **settings):
    settings = TypeAdapter(AlgorithmSection).validate_python({"kind": kind, **settings})
    return build_algorithm(settings, NetworkSettings(**(network or {"width": 64})), load_game(game, backend))


def training(game, kind, batch=None, lag=0, seed=0, **settings):
    return LocalTraining(
        algorithm_for(game, kind, **settings), seed, PlayerSettings(batch=batch, precision="fp32"), lag
    )


def policy_of(trainer, greedy=None):
    algorithm = trainer.algorithm
    return network_policy(
        algorithm.game, trainer.model(), algorithm.headline == "greedy" if greedy is None else greedy
    )
