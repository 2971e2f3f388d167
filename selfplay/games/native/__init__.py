"""Compiled rules for the popular board games. A new one is a file here and a line below."""

from selfplay.games.base import OpenSpielForm
from selfplay.games.native import connect_four, hex, othello, tic_tac_toe
from selfplay.games.native.game import NativeGame

_RULES = {
    "connect_four": connect_four.rules,
    "hex": hex.rules,
    "othello": othello.rules,
    "tic_tac_toe": tic_tac_toe.rules,
}


def native_game(game: OpenSpielForm) -> NativeGame | None:
    """The compiled twin of an OpenSpiel game, if there is one for these parameters."""
    make_rules = _RULES.get(game.rules.get_type().short_name)
    rules = make_rules and make_rules(game.rules.get_parameters())
    return NativeGame(game, rules) if rules else None
