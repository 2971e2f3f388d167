"""Who beats whom among a run's checkpoints, and where that goes round in a cycle."""

import graphlib
import itertools
import math
from collections import Counter, defaultdict
from typing import NamedTuple

from cluster.runs.results import Row

_MOST_PLAYERS = 16
_CLEAR = 3.0  # standard errors, since some of many pairs differ by two by luck


class Pair(NamedTuple):
    text: str
    games: int
    verdict: str
    in_cycle: bool


class HeadToHead(NamedTuple):
    unit: str
    players: list[str]
    pairs: dict[tuple[str, str], Pair]
    cycle: list[str]
    """Each clearly beats the next, and the last is the first again."""


def head_to_head(matches: list[Row], best: Row | None) -> HeadToHead | None:
    """Of the best, the players in a cycle, those that the best has met, and those that have played most."""
    if not matches:
        return None
    sides = defaultdict(list)
    for row in matches:
        sides[row["player"], row["opponent"]].append((1, row))
        sides[row["opponent"], row["player"]].append((-1, row))
    games = {pair: sum(row["played"] for _, row in rows) for pair, rows in sides.items()}

    def mean(pair: tuple[str, str], column: str, even: float = 0) -> float:
        return (
            even + sum(sign * row["played"] * (row[column] - even) for sign, row in sides[pair]) / games[pair]
        )

    beaten_by = defaultdict(list)
    for pair, rows in sides.items():
        error = math.hypot(*(row["played"] * row["lead_error"] for _, row in rows)) / games[pair]
        if mean(pair, "lead") > _CLEAR * error:
            beaten_by[pair[1]].append(pair[0])
    cycle = _cycle(beaten_by)
    links = {frozenset(link) for link in itertools.pairwise(cycle)}
    busiest = Counter(row[side] for row in matches[::-1] for side in ("player", "opponent"))
    leader = best and f"@{best['step']}"
    # The sort is stable, so the busiest come first within each kind.
    shown = sorted(
        dict(busiest.most_common()),
        key=lambda name: (name != leader, name not in cycle, (leader, name) not in sides),
    )
    players = sorted(
        shown[:_MOST_PLAYERS], key=lambda name: int(name[1:].split()[0]) if name[0] == "@" else -1
    )
    in_stakes = best and best["metric"] == "stakes"
    pairs = {
        pair: Pair(
            f"{mean(pair, 'lead'):+.3g}" if in_stakes else f"{mean(pair, 'score', 0.5):.0%}",
            games[pair],
            "won" if pair[0] in beaten_by[pair[1]] else "lost" if pair[1] in beaten_by[pair[0]] else "",
            frozenset(pair) in links,
        )
        for pair in itertools.permutations(players, 2)
        if pair in sides
    }
    return HeadToHead("winnings per game" if in_stakes else "score", players, pairs, cycle)


def _cycle(beaten_by: dict[str, list[str]]) -> list[str]:
    try:
        graphlib.TopologicalSorter(beaten_by).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []
