"""The rows of the runs page: filtered, sorted, each with a sparkline of its headline result."""

from contextlib import suppress

import numpy as np

from cluster.runs.catalog import DAMAGE, Catalog
from cluster.runs.reader import Row

_SPARKLINE_POINTS = 24
_SEARCHED = ("name", "game", "algorithm", "state", "sweep")


def _sparkline(results: list[Row]) -> str:
    """The points of an SVG line in a box of 100 by 20."""
    values = np.array([row["value"] for row in results], float)
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return ""
    values = values[np.linspace(0, len(values) - 1, min(len(values), _SPARKLINE_POINTS)).round().astype(int)]
    heights = 20 * (values.max() - values) / (np.ptp(values) or 1)
    return " ".join(
        f"{x:.0f},{y:.1f}" for x, y in zip(np.linspace(0, 100, len(values)), heights, strict=True)
    )


def with_curve(catalog: Catalog, row: Row) -> Row:
    """Only the rows that are shown have their results read. A run's own page says why they cannot be."""
    with suppress(*DAMAGE):
        standings = catalog.run(row["name"]).standings()
        return row | {
            "sparkline": _sparkline([*standings.comparable.values()]),
            "best": standings.best(standings.rows),
        }
    return row


def arrange(rows: list[Row], words: str, state: str, column: str, descending: bool) -> list[Row]:
    """The rows that hold every word. Those with nothing in the sorted column come last either way."""

    def matches(row: Row) -> bool:
        text = " ".join(row.get(key) or "" for key in _SEARCHED).lower()
        return state in ("", row["state"]) and all(word in text for word in words.lower().split())

    def key(row: Row) -> tuple:
        return (row["metric"], row["value"]) if column == "value" else (row[column],)

    rows = list(filter(matches, rows))
    ranked = sorted((row for row in rows if row.get(column) is not None), key=key, reverse=descending)
    return ranked + [row for row in rows if row.get(column) is None]
