"""Browsing a checkpoint's whole strategy in a small game, with what each decision costs."""

from functools import cached_property

import numpy as np

from evaluation import Explanation, GameTree
from evaluation.exact.explanation import Decision
from selfplay.errors import InputError
from selfplay.games import Game
from selfplay.games.custom.compiled.enumeration import seems_larger
from selfplay.games.custom.compiled.game import CompiledClassGame
from selfplay.games.encodings import STONES, TRIES
from selfplay.games.enumeration import MAX_ROW_BYTES
from selfplay.policies.policy import NetworkPolicy

# The evaluator solves larger games, but in more memory than a dashboard should take.
_MOST_CELLS = 16
_MOST_ROWS_SEARCHED = 50_000


def _small_tree(game: Game) -> GameTree:
    too_large = InputError(f"{game.spec.name} has too many positions to browse.")
    if game.encoding.name == TRIES:
        raise too_large
    if game.encoding.name == STONES and game.backend == "native":
        if game.spec.max_length > _MOST_CELLS:
            raise too_large
        return GameTree.for_networks(game)
    # A compiled class is held to the size of other games' tables: by an estimate first, since enumerating takes memory.
    most_rows = MAX_ROW_BYTES // (4 * game.spec.features + 8 * game.spec.actions)
    if isinstance(game, CompiledClassGame) and seems_larger(game, not game.spec.hidden, most_rows):
        raise too_large
    if len(tree := GameTree.for_networks(game)) > most_rows:
        raise too_large
    return tree


class Strategy:
    def __init__(self, policy: NetworkPolicy) -> None:
        self.tree = _small_tree(policy.game)
        self.explanation = Explanation(self.tree, self.tree.tabulate(policy))
        self.searchable = len(self.tree) <= _MOST_ROWS_SEARCHED
        self._by_cost = np.argsort(-self.explanation.costs.round(12), kind="stable")

    @cached_property
    def _names(self) -> np.ndarray:
        names = (
            f"{self.explanation.situation(row)} {self.tree.describe(row)}" for row in range(len(self.tree))
        )
        return np.array([name.lower() for name in names], np.dtypes.StringDType())

    def rows(self, costliest_first: bool, player: int | None, containing: str) -> np.ndarray:
        rows = self._by_cost if costliest_first else np.arange(len(self.tree))
        if player is not None:
            rows = rows[self.tree.player[rows] == player]
        for word in containing.lower().split() if self.searchable else ():
            rows = rows[np.strings.find(self._names[rows], word) >= 0]
        return rows

    def decisions(self, rows: np.ndarray) -> list[Decision]:
        return [self.explanation.decision(row) for row in rows.tolist()]
