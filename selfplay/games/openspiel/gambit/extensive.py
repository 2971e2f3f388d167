"""Extensive games (.efg).

OpenSpiel wants every node described in full, payoffs only at the ends, each player's information sets numbered from 1,
and different labels for the actions of one node, because it makes a label into an action id.
"""

import math
from collections import Counter
from typing import NamedTuple

from selfplay.games.openspiel.gambit.tokens import Tokens, plain_header

CHANCE = 0
"""Gambit numbers players from 1."""
MAX_DEPTH = 5000
"""OpenSpiel's reader recurses, and would overflow its stack."""
ROUNDING = 1e-5
"""Gambit once wrote 1/3 as 0.333333."""
MOST_LABELLED_CELLS = 2**25
"""Information sets × different labels. Past this a policy's table would not fit, so actions go by position."""


class _InformationSet(NamedTuple):
    player: int
    number: int
    name: str
    labels: list[str]
    probabilities: list[float]  # chance's only


class _Node(NamedTuple):
    name: str
    information_set: _InformationSet | None  # None at an end
    payoffs: list[float]  # of all outcomes on the way here, its own included
    possible: bool  # chance can lead here


def plain_efg(path: str, text: str) -> str:
    reader = _Reader(Tokens(path, text))
    nodes, sets = reader.tree(), reader.information_sets
    if not any(node.possible and node.information_set and node.information_set.player for node in nodes):
        # Nobody ever chooses. A forced first move changes no figure, and gives a policy one row.
        sets[1, -1] = start = _InformationSet(1, -1, "", ["start"], [])
        nodes.insert(0, _Node("", start, [], True))

    described = _describe(sets)
    lines = [plain_header("EFG", reader.players)]
    for name, information_set, payoffs, _ in nodes:
        if information_set is None:
            lines.append(f't "{name}" {len(lines)} "" {{ {" ".join(map(repr, payoffs))} }}')
        else:
            kind = "c" if information_set.player == CHANCE else "p"
            lines.append(f'{kind} "{name}" {described[information_set[:2]]} 0')
    return "\n".join(lines)


def _describe(sets: dict[tuple[int, int], _InformationSet]) -> dict[tuple[int, int], str]:
    """What follows a node's name, for each player and number of an information set."""
    decisions = [each for each in sets.values() if each.player != CHANCE]
    columns = len({label for each in decisions for label in each.labels})
    by_position = len(decisions) * columns > MOST_LABELLED_CELLS
    counts: Counter[int] = Counter()
    described = {}
    for key in sorted(sets):
        player, _, name, labels, probabilities = sets[key]
        if by_position or len(set(labels)) < len(labels):
            labels = [
                f"{'' if by_position else label} #{rank}".lstrip() for rank, label in enumerate(labels, 1)
            ]
        counts[player] += 1
        if player == CHANCE:
            total = math.fsum(probabilities)
            actions = [
                f'"{label}" {odds / total!r}' for label, odds in zip(labels, probabilities, strict=True)
            ]
        else:
            actions = [f'"{label}"' for label in labels]
        described[key] = f'{player or ""} {counts[player]} "{name}" {{ {" ".join(actions)} }}'
    return described


class _Reader:
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self.players = tokens.header("EFG")
        tokens.optional_text("a comment")
        self.information_sets: dict[tuple[int, int], _InformationSet] = {}
        self._nothing = [0.0] * self.players
        self._outcomes: dict[int, list[float]] = {}
        self._never_described: set[int] = set()
        # Numbers that were given several meanings, so that the number alone says nothing.
        self._reused_outcomes: set[int] = set()
        self._reused_chances: set[int] = set()

    def tree(self) -> list[_Node]:
        """Each node comes before its subtrees."""
        tokens, nodes = self._tokens, []
        awaited = [(0, self._nothing, True)]
        while awaited:
            depth, earlier, possible = awaited.pop()
            kind = tokens.one_of(("c", "p", "t"), "a node (c, p or t), as every action leads to one")
            if depth > MAX_DEPTH:
                raise tokens.fault(f"the tree is past the limit of {MAX_DEPTH:,} moves in a row")
            name = tokens.text("the node's name")
            moves = None if kind == "t" else self._information_set(CHANCE if kind == "c" else self._player())
            payoffs = [
                before + now for before, now in zip(earlier, self._outcome(moves is None), strict=True)
            ]
            nodes.append(_Node(name, moves, payoffs, possible))
            if moves:
                odds = moves.probabilities or [1.0] * len(moves.labels)
                awaited += [(depth + 1, payoffs, possible and each > 0) for each in reversed(odds)]
        tokens.end("the tree, which is complete")
        return nodes

    def _player(self) -> int:
        player = self._tokens.whole("the player's number")
        if not 1 <= player <= self.players:
            raise self._tokens.fault(f"there is no player {player}: they are numbered 1 to {self.players}")
        return player

    def _information_set(self, player: int) -> _InformationSet:
        tokens = self._tokens
        number = tokens.whole("the information set's number")
        name = tokens.optional_text("the information set's name")
        subject = f"information set {number} of {f'player {player}' if player else 'chance'}"
        if tokens.next != "{":
            if (player, number) not in self.information_sets:
                raise tokens.fault(f"{subject} is new here, so it needs its actions in braces")
            if player == CHANCE and number in self._reused_chances:
                raise tokens.fault(f"{subject} has had several meanings, so it needs its actions in braces")
            return self.information_sets[player, number]

        labels, probabilities = [], []

        def action() -> None:
            labels.append(tokens.text("'}' or an action's label"))
            if player == CHANCE:
                probabilities.append(tokens.number("the action's probability"))

        if not tokens.listed(action, "the actions"):
            raise tokens.fault(f"{subject} has no actions")
        if player == CHANCE and min(probabilities) < 0:
            raise tokens.fault(f"chance has the negative probability {min(probabilities):g}")
        if player == CHANCE and abs(sum(probabilities) - 1) > ROUNDING:
            raise tokens.fault(
                f"chance's probabilities sum to {sum(probabilities):.10g}, not 1. Fractions such as 1/3 are exact"
            )
        first = self.information_sets.setdefault(
            (player, number), _InformationSet(player, number, name, labels, probabilities)
        )
        if (first.labels, first.probabilities) == (labels, probabilities):
            return first
        if player != CHANCE:
            raise tokens.fault(f"{subject} had other actions before. Repeat those, or give it a new number")
        # Chance has nothing to know, so this node can be a set of its own, under a number that no file has.
        self._reused_chances.add(number)
        own = _InformationSet(CHANCE, -len(self.information_sets), name, labels, probabilities)
        self.information_sets[own[:2]] = own
        return own

    def _outcome(self, at_end: bool) -> list[float]:
        """Payoffs given in place win, whatever their number meant before."""
        tokens = self._tokens
        number = tokens.whole("the outcome's number, or 0 for none", signed=True)
        tokens.optional_text("the outcome's name")
        if tokens.next == "{":
            tokens.one_of(("{",), "the payoffs")
            payoffs = tokens.payoffs(self.players)
            if number in self._never_described:
                raise tokens.fault(f"outcome {number} was used before it had payoffs. Give them there too")
            if self._outcomes.setdefault(number, payoffs) != payoffs:
                self._reused_outcomes.add(number)
            return payoffs
        if number == 0:
            return self._nothing
        if number in self._reused_outcomes:
            raise tokens.fault(
                f"outcome {number} has had several meanings, so it needs its payoffs in braces"
            )
        if number not in self._outcomes:
            if at_end:
                raise tokens.fault(f"outcome {number} is new here, so it needs its payoffs in braces")
            self._never_described.add(number)
        return self._outcomes.get(number, self._nothing)
