"""OpenSpiel games with no tensor: no network can play them, but anyone else's policy can be judged."""

from selfplay.games import Game, load_game
from selfplay.games.loading import load_openspiel
from selfplay.games.openspiel.game import NoTensor


def load_any_game(name: str) -> Game:
    try:
        return load_game(name)
    except NoTensor:
        return load_openspiel(name, tensor=False)
