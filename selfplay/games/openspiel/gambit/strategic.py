"""Strategic games (.nfg). OpenSpiel reads only the payoff version, with no comment and no names of strategies."""

import math

from selfplay.games.openspiel.gambit.tokens import Tokens, plain_header


def plain_nfg(path: str, text: str) -> str:
    tokens = Tokens(path, text)
    players = tokens.header("NFG")
    counts = tokens.listed(lambda: _count_strategies(tokens), "the players' strategies")
    if len(counts) != players:
        raise tokens.fault(f"the game has {players} players, but strategies for {len(counts)}")
    if 0 in counts:
        raise tokens.fault(f"player {counts.index(0) + 1} has no strategy")
    tokens.optional_text("a comment")

    profiles = math.prod(counts)
    if tokens.next == "{":
        payoffs = _payoffs_by_outcome(tokens, players, profiles)
    else:
        total = profiles * players
        payoffs = [tokens.number(f"payoff {index + 1} of {total}") for index in range(total)]
    tokens.end(f"all {profiles} strategy profiles")
    return " ".join([plain_header("NFG", players), "{", *map(str, counts), "}", *map(repr, payoffs), ""])


def _count_strategies(tokens: Tokens) -> int:
    if tokens.next == "{":
        return len(tokens.listed(lambda: tokens.text("'}' or a strategy's name"), "a player's strategies"))
    return tokens.whole("a player's strategies: their number, or their names in braces")


def _payoffs_by_outcome(tokens: Tokens, players: int, profiles: int) -> list[float]:
    def outcome() -> list[float]:
        tokens.one_of(("{",), "an outcome in braces, or '}' after the last")
        tokens.optional_text("the outcome's name")
        return tokens.payoffs(players)

    outcomes = [[0.0] * players, *tokens.listed(outcome, "the outcomes")]
    payoffs = []
    for profile in range(profiles):
        number = tokens.whole(f"the outcome's number for strategy profile {profile + 1} of {profiles}")
        if number >= len(outcomes):
            raise tokens.fault(f"there is no outcome {number}: the file lists {len(outcomes) - 1}")
        payoffs += outcomes[number]
    return payoffs
