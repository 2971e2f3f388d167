"""Browsing a checkpoint's whole strategy in a small game, with what each decision costs."""

from functools import cached_property

import numpy as np

from evaluation import Explanation, GameTree
from evaluation.explanation import Decision
from selfplay.errors import InputError
from selfplay.games.encodings import STONES, encoding_of
from selfplay.policy import NetworkPolicy

# The evaluator solves larger boards, but in more memory than a dashboard should take.
_MOST_CELLS = 16
_MOST_ROWS_SEARCHED = 50_000


class Strategy:
    def __init__(self, policy: NetworkPolicy) -> None:
        game = policy.game
        if (
            encoding_of(game).name == STONES
            and game.backend == "native"
            and game.spec.max_length > _MOST_CELLS
        ):
            raise InputError(f"{game.spec.name} has too many positions to browse.")
        self.tree = GameTree.for_networks(game)
        self.explanation = Explanation(self.tree, self.tree.tabulate(policy))
        self.searchable = len(self.tree) <= _MOST_ROWS_SEARCHED
        self._by_cost = np.argsort(-self.explanation.costs.round(12), kind="stable")

    @cached_property
    def _names(self) -> np.ndarray:
        return np.array(
            [self.tree.name(row).lower() for row in range(len(self.tree))], np.dtypes.StringDType()
        )

    def rows(self, costliest_first: bool, player: int | None, containing: str) -> np.ndarray:
        rows = self._by_cost if costliest_first else np.arange(len(self.tree))
        if player is not None:
            rows = rows[self.tree.player[rows] == player]
        if containing and self.searchable:
            rows = rows[np.strings.find(self._names[rows], containing.lower()) >= 0]
        return rows

    def decisions(self, rows: np.ndarray) -> list[Decision]:
        return [self.explanation.decision(row) for row in rows.tolist()]
