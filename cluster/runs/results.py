"""A run's results: their one writer, ratings as all the matches now give them, and which checkpoint is best."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from cluster.runs import upgrade
from cluster.runs.status import Progress
from cluster.runs.tables import TableWriter
from cluster.storage import Folder

if TYPE_CHECKING:
    from evaluation.results import Result
    from evaluation.sampled.ratings import Ratings

Row = dict[str, Any]

RATINGS = ("elo", "stakes")
LEAGUE_RATINGS = [pa.field(f"{side}_rating", pa.float64()) for side in ("player", "opponent")]
_TARGETS = ("nash_conv", "return")


def _counters(progress: Progress | None) -> Row:
    return progress.model_dump(include=set(Progress.model_fields)) if progress else {}


class ResultWriter:
    def __init__(self, run_folder: Folder) -> None:
        self._results, self._matches = TableWriter(run_folder, "results"), TableWriter(run_folder, "matches")

    def add(self, progress: Progress, results: Iterable[Result]) -> None:
        """Those that the checkpoint does not have already."""
        stored = self._results.read().filter(pc.field("step") == progress.step).to_pylist()
        if rows := [
            row for result in results if (row := _counters(progress) | result.as_row()) not in stored
        ]:
            self._results.append(rows)

    def add_match(self, progress: Progress | None, row: Mapping[str, Any]) -> None:
        """`progress` is the player's, if it is a checkpoint of the run."""
        self._matches.append([{**_counters(progress), "time": time.time(), **row}])


def current_matches(table: pa.Table) -> pa.Table:
    """A learner that goes back passes a step again, with other weights. Matches of the earlier ones are left out."""
    table = table.sort_by("time")
    players, opponents = table["player"].to_pylist(), table["opponent"].to_pylist()
    trained: dict[str, float] = {}
    first_row: dict[str, int] = {}
    for row, (player, seconds) in enumerate(zip(players, table["seconds"].to_pylist(), strict=True)):
        if seconds is not None and trained.setdefault(player, seconds) != seconds:
            trained[player], first_row[player] = seconds, row
    if not first_row:
        return table
    pairs = enumerate(zip(players, opponents, strict=True))
    return table.filter([all(row >= first_row.get(name, 0) for name in pair) for row, pair in pairs])


class Standings:
    """How good each evaluated checkpoint is, by the run's headline figure.

    A rating is stored as it first stood, and read from one fit of all the run's matches.
    """

    def __init__(self, stored: pa.Table, matches: pa.Table, policy: str, cooperative: bool) -> None:
        self.stored = stored, matches
        rows = stored.to_pylist()
        marked = {row["step"] for row in rows if row["headline"]}  # formats 1 and 2 marked none
        if stored["headline"].null_count:
            rows = upgrade.results(rows, policy, cooperative)
        headlines = [row for row in rows if row["headline"]]
        # Figures of two metrics cannot be compared, so the last checkpoint's decides.
        self.metric: str | None = headlines[-1]["metric"] if headlines else None
        self.rows = {row["step"]: row for row in headlines if row["metric"] == self.metric}
        """By step, in order. A figure that was measured beside the headline is there under its metric's name."""
        for row in rows:
            headline = self.rows.get(row["step"], row)
            if row["metric"] in {*_TARGETS} - {headline["metric"]} and row["policy"] == headline["policy"]:
                headline[row["metric"]] = row["value"]
        self.rated: dict[int, Row] = {}
        """Those in the fit. A rating that was stored without its matches cannot be compared with theirs."""
        self._ratings: Ratings | None = None
        if self.metric in RATINGS and matches.num_rows:
            self._revise(self.metric, matches, marked)
        self.results = pa.Table.from_pylist(rows, stored.schema)
        self.is_superseded = [
            bool(self.rated and row["headline"] and row is not self.rated.get(row["step"]))
            and row["metric"] == self.metric
            for row in rows
        ]
        """For each of `results`: whether it is a rating on another scale than the fit's."""

    def _revise(self, metric: str, matches: pa.Table, steps: Collection[int]) -> None:
        from evaluation.sampled.ratings import RANDOM, Ratings

        self._ratings = ratings = Ratings(matches.to_pylist(), metric)
        self.rated = {step: row for step, row in self.rows.items() if step in steps and f"@{step}" in ratings}
        names = sorted((f"@{step}" for step in self.rated), key=ratings.__getitem__)
        *_, second, best = RANDOM, RANDOM, *names
        for step, row in self.rated.items():
            name = f"@{step}"
            low, high = ratings.interval(name, second if name == best else best)
            row.update(value=ratings[name], low=low, high=high)

    @property
    def comparable(self) -> dict[int, Row]:
        """Those of `rows` that are on the scale of the best."""
        return self.rated or self.rows

    def with_ratings(self, league: pa.Table) -> pa.Table:
        """A league's rows, with each side's rating in the fit, where it has one."""
        ratings = self._ratings
        for column in LEAGUE_RATINGS:
            names = league[column.name.removesuffix("_rating")].to_pylist()
            values = [ratings[name] if ratings and name in ratings else None for name in names]
            league = league.append_column(column, pa.array(values, column.type))
        return league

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
