"""How a game's states become a network's inputs. A run stores its encoding's name, so a name's meaning is fixed."""

from typing import NamedTuple

from selfplay.games.base import Game
from selfplay.games.custom import CustomRules
from selfplay.games.native.game import WithNativeFeatures

ENCODINGS = GYMNASIUM, OBSERVE, OPENSPIEL, STONES = "gymnasium-1", "observe-1", "openspiel-1", "stones-1"


class Encoding(NamedTuple):
    name: str
    description: str


def encoding_of(game: Game) -> Encoding:
    if game.backend == "gymnasium":
        return Encoding(
            GYMNASIUM,
            "gymnasium.spaces.flatten of the observation (a picture has its colours first, divided by 255)",
        )
    played = game.openspiel
    if isinstance(played.rules, CustomRules):
        return Encoding(OBSERVE, "observe(player) for the player to move")
    if isinstance(played, WithNativeFeatures):
        rules = played.native.rules
        bottom = ", with the bottom row first" if rules.stones_fall else ""
        return Encoding(STONES, f"{len(rules.planes)} planes ({'; '.join(rules.planes)}){bottom}")
    tensor = "information_state_tensor" if played.reads_information_state else "observation_tensor"
    return Encoding(
        OPENSPIEL, f"OpenSpiel's {tensor}() for the player to move, in the game's turn-based form"
    )
