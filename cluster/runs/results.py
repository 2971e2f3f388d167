"""A run's results: their one writer, ratings as all the matches now give them, and which checkpoint is best."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from cluster.runs import upgrade
from cluster.runs.status import Progress
from cluster.runs.tables import TableWriter
from cluster.storage import Folder

if TYPE_CHECKING:
    from evaluation.results import Result

Row = dict[str, Any]

RATINGS = ("elo", "stakes")
_TARGETS = ("nash_conv", "return")


class Evaluated(NamedTuple):
    rows: list[Row]
    notes: list[str]
    """On measures that failed."""


def _counters(progress: Progress | None) -> Row:
    return progress.model_dump(include=set(Progress.model_fields)) if progress else {}


class ResultWriter:
    def __init__(self, run_folder: Folder) -> None:
        self._results, self._matches = TableWriter(run_folder, "results"), TableWriter(run_folder, "matches")

    def add(self, progress: Progress, results: Iterable[Result]) -> None:
        """Those that the checkpoint does not have already."""
        stored = [row for row in self._results.read().to_pylist() if row["step"] == progress.step]
        if rows := [
            row for result in results if (row := _counters(progress) | result.as_row()) not in stored
        ]:
            self._results.append(rows)

    def add_match(self, progress: Progress | None, row: Mapping[str, Any]) -> None:
        """`progress` is the player's, if it is one of the run's own."""
        self._matches.append([{**_counters(progress), "time": time.time(), **row}])


def current_matches(table: pa.Table) -> pa.Table:
    """A learner that goes back passes a step again, with other weights. Matches of the earlier ones are left out."""
    table = table.sort_by("time")
    players, opponents = table["player"].to_pylist(), table["opponent"].to_pylist()
    trained: dict[str, float | None] = {}
    first_row: dict[str, int] = {}
    for row, (player, seconds) in enumerate(zip(players, table["seconds"].to_pylist(), strict=True)):
        if trained.setdefault(player, seconds) != seconds:
            trained[player], first_row[player] = seconds, row
    if not first_row:
        return table
    pairs = enumerate(zip(players, opponents, strict=True))
    return table.filter([all(row >= first_row.get(name, 0) for name in pair) for row, pair in pairs])


def revised_results(table: pa.Table, matches: pa.Table, policy: str, cooperative: bool) -> pa.Table:
    """Each rating is stored as it first stood, and read from one fit of all the run's matches."""
    rows = table.to_pylist()
    if table["headline"].null_count:
        rows = upgrade.results(rows, policy, cooperative)
    if rated := _rated(_headline_rows(rows), matches):
        from evaluation.sampled.ratings import RANDOM, Ratings

        ratings = Ratings(matches.to_pylist(), next(iter(rated.values()))["metric"])
        best, second, *_ = [*sorted((f"@{step}" for step in rated), key=ratings.__getitem__)[::-1], RANDOM]
        for step, row in rated.items():
            name = f"@{step}"
            low, high = ratings.interval(name, second if name == best else best)
            row.update(value=ratings[name], low=low, high=high)
    return pa.Table.from_pylist(rows, table.schema)


def _headline_rows(rows: list[Row]) -> dict[int, Row]:
    """Figures of two metrics cannot be compared, so the last checkpoint's decides."""
    marked = [row for row in rows if row["headline"]]
    return {row["step"]: row for row in marked if row["metric"] == marked[-1]["metric"]}


def _rated(headline: dict[int, Row], matches: pa.Table) -> dict[int, Row]:
    players = set(matches["player"].unique().to_pylist())
    return {step: row for step, row in headline.items() if row["metric"] in RATINGS and f"@{step}" in players}


class Standings:
    """How good each evaluated checkpoint is, by the run's headline figure."""

    def __init__(self, results: pa.Table, matches: pa.Table) -> None:
        rows = results.to_pylist()
        self.rows = _headline_rows(rows)
        """By step, in order. A figure that was measured beside the headline is there under its metric's name."""
        for row in rows:
            headline = self.rows.get(row["step"], row)
            if row["metric"] in {*_TARGETS} - {headline["metric"]} and row["policy"] == headline["policy"]:
                headline[row["metric"]] = row["value"]
        self.rated = _rated(self.rows, matches)
        """Those in the fit. A rating that was stored without its matches cannot be compared with theirs."""

    @property
    def metric(self) -> str | None:
        return next((row["metric"] for row in self.rows.values()), None)

    def ranking(self, steps: Collection[int]) -> list[int]:
        """Of those that are evaluated, best first. The later of equals is the better."""

        def merit(step: int) -> tuple[bool, float, int]:
            return step in self.rated, self.rows[step]["direction"] * self.rows[step]["value"], step

        return sorted(self.rows.keys() & steps, key=merit, reverse=True)

    def best(self, steps: Collection[int]) -> Row | None:
        return next((self.rows[step] for step in self.ranking(steps)), None)


def figures(headline_result: Row) -> dict[str, float]:
    """By metric: the headline figure, and any measured beside it."""
    others = {metric: headline_result[metric] for metric in _TARGETS if metric in headline_result}
    return {headline_result["metric"]: headline_result["value"], **others}
