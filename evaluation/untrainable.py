"""OpenSpiel games with no tensor: no network can play them, but anyone else's policy can be judged."""

from collections.abc import Callable
from typing import Any

import pyspiel

from selfplay.games import Game, load_game
from selfplay.games.openspiel import NoTensor, OpenSpielGame
from selfplay.games.openspiel_names import load_rules


class _WithoutTensor(OpenSpielGame):
    needs_tensor = False

    @property
    def _tensor_of(self) -> Callable[[pyspiel.State, int], Any]:
        return lambda state, player: ()


def load_any_game(name: str) -> Game:
    try:
        return load_game(name)
    except NoTensor:
        return _WithoutTensor(*load_rules(name))
