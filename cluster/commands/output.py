"""Printing for people and for programs. Users' text is never read as markup."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from selfplay.errors import InputError


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Aligned columns, one line a row however narrow the terminal, so that the output can be searched."""
    lines = [list(headers), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip())


def print_rows(rows: Sequence[dict[str, Any]], as_json: bool, columns: Sequence[str]) -> None:
    """Whole as JSON, or else a table of these columns."""
    if as_json:
        print_json(rows)
    else:
        print_table(columns, ([row[column] for column in columns] for row in rows))


def print_fields(fields: Iterable[tuple[str, Any]]) -> None:
    """A label and a value on each line. Fields without a value are left out."""
    shown = [(label, cell(value)) for label, value in fields if value is not None]
    width = max(len(label) for label, _ in shown)
    for label, text in shown:
        print(f"{label:<{width}}  {text}")


def as_csv(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_csv_cell, row) for row in [headers, *rows])
    return text.getvalue()


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value)
    # A spreadsheet would run these as formulas.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def check_can_write(path: Path, force: bool) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: it must name a file in a folder that exists.")
    if path.exists() and not force:
        raise InputError(f"{path} exists. Choose another name, or add --force.")
