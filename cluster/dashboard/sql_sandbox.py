"""The process that answers one query. The request on standard input names open files: the tables, and the reply."""

import decimal
import json
import math
import mmap
import signal
import sys
from typing import Any

import duckdb
import pyarrow as pa

# PIVOT is parsed as several statements in one.
_READING = (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN, duckdb.StatementType.MULTI)


def locked_connection(tables: dict[str, int], mebibytes: int) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "max_memory": f"{mebibytes}MiB",
            "temp_directory": "",
            "threads": 2,
        }
    )
    for name, descriptor in tables.items():
        mapped = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
        connection.register(name, pa.ipc.open_file(pa.py_buffer(mapped)).read_all())
    connection.execute(
        """
        SET TimeZone = 'UTC';
        SET enable_progress_bar = false;
        SET enable_external_access = false;
        SET disabled_filesystems = 'LocalFileSystem';
        SET lock_configuration = true;
        """
    )
    return connection


def answer(sql: str, tables: dict[str, int], rows: int, mebibytes: int, **_: Any) -> dict[str, Any]:
    connection = locked_connection(tables, mebibytes)
    statements = connection.extract_statements(sql)
    if len(statements) != 1 or statements[0].type not in _READING:
        return {"error": "Give one SELECT statement. The tables are read-only."}
    reader = connection.sql(sql).to_arrow_reader(10_000)
    found: list[Any] = []
    for batch in reader:
        found += zip(*(map(plain, column.to_pylist()) for column in batch.columns), strict=True)
        if len(found) > rows:
            return {"error": f"The answer has more than {rows:,} rows. Add a LIMIT, or aggregate."}
    return {"columns": distinct(reader.schema.names), "rows": found}


def distinct(names: list[str]) -> list[str]:
    """Column names become the keys of objects, so a repeated one must not hide another."""
    kept: list[str] = []
    for name in names:
        while name in kept:
            name += "_"
        kept.append(name)
    return kept


def plain(value: Any) -> Any:
    """What Python's JSON can hold."""
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, decimal.Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return str(value)


def main() -> None:
    request = json.load(sys.stdin)
    signal.alarm(math.ceil(request["seconds"]) + 5)  # in case the process that watches this one is killed
    try:
        reply = json.dumps(answer(**request))
    except (duckdb.Error, pa.ArrowException, OSError, OverflowError, ValueError) as error:
        message = str(error)
        if "Out of Memory" in message:
            message = f"The query needs more than its limit of {request['mebibytes']} MiB of memory."
        reply = json.dumps({"error": message[:2000]})
    if len(reply) > request["answer_mebibytes"] * 2**20:
        reply = json.dumps({"error": f"The answer is larger than {request['answer_mebibytes']} MiB."})
    with open(request["reply"], "w") as file:
        file.write(reply)


if __name__ == "__main__":
    main()
