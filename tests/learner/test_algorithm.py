"""The base class, as a user subclasses it."""

import pytest

from learner.algorithms import OwnAlgorithmSettings, build_algorithm
from selfplay.errors import InputError
from selfplay.games import load_game
from selfplay.networks.settings import NetworkSettings

OWN = """
from learner import DQN


class Method(DQN):
    def obstacle(self, game):
        return "Nothing may be hidden." if game.spec.hidden else None


class Static(DQN):
    @staticmethod
    def obstacle(game):
        return "Nothing may be hidden." if game.spec.hidden else None
"""


@pytest.mark.parametrize("name", ["Method", "Static"])
def test_an_obstacle_may_be_a_method_or_static(name):
    given = OwnAlgorithmSettings(kind=f"./own.py:{name}"), NetworkSettings(width=64)
    assert build_algorithm(*given, load_game("tic_tac_toe"), OWN).settings.batch_size
    with pytest.raises(InputError, match="Nothing may be hidden"):
        build_algorithm(*given, load_game("kuhn_poker"), OWN)
