"""Where SOAP is worth its cost."""

from selfplay.games.base import GameSpec

_MOST_FEATURES = 256


def suits_soap(spec: GameSpec) -> bool:
    """For an MLP. The cost of a step grows with the square of the features."""
    return spec.features <= _MOST_FEATURES
