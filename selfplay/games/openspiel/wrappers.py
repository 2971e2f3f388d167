"""What OpenSpiel's wrappers need of the game inside. They check it with bare assertions, or crash."""

from collections.abc import Callable

import pyspiel

from selfplay.errors import InputError

_Type = pyspiel.GameType


def _is_simultaneous(rules: pyspiel.Game) -> bool:
    return rules.get_type().dynamics == _Type.Dynamics.SIMULTANEOUS


def _deals_once_to_each(rules: pyspiel.Game) -> bool:
    if rules.get_type().dynamics != _Type.Dynamics.SEQUENTIAL:
        return False
    state, deals = rules.new_initial_state(), 0
    while state.is_chance_node():
        state.apply_action(state.legal_actions()[0])
        deals += 1
    return deals == rules.num_players()


_NEEDS: dict[str, tuple[str, Callable[[pyspiel.Game], bool]]] = {
    "add_noise": (
        "two players, with rewards only at the end",
        lambda rules: (
            rules.num_players() == 2 and rules.get_type().reward_model == _Type.RewardModel.TERMINAL
        ),
    ),
    "cached_tree": ("turns", lambda rules: rules.get_type().dynamics == _Type.Dynamics.SEQUENTIAL),
    "coop_to_1p": ("turns that starts with one deal to each player, like tiny_hanabi", _deals_once_to_each),
    "repeated_game": (
        "one simultaneous move",
        lambda rules: _is_simultaneous(rules) and rules.max_game_length() == 1,
    ),
    "turn_based_simultaneous_game": ("simultaneous moves", _is_simultaneous),
}


def check_wrapped(wrapper: str, name: str, load: Callable[[], pyspiel.Game]) -> None:
    """`load` gives the game inside, which is called `name`."""
    if wrapper in _NEEDS:
        needed, fits = _NEEDS[wrapper]
        if not fits(load()):
            raise InputError(f"{wrapper} needs a game of {needed}, and {name} is not one.")
