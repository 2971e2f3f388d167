import csv
import io
import os

import numpy as np
import psutil
import pytest

from cluster.dashboard.sql import EXAMPLES, Limits, run_query
from cluster.runs.catalog import Catalog
from cluster.runs.results import ResultWriter
from selfplay.errors import InputError
from tests.cluster.dashboard.stored import StoredRun
from tests.cluster.helpers import assert_refused, selfplay
from tests.cluster.local_cluster import BIN, wait_for
from tests.evaluation.history import simulated_match


@pytest.fixture
def storage(tmp_path):
    StoredRun(tmp_path, "=1+1", workers={"count": 2}).train(1.0, 0.05)
    stored = StoredRun(tmp_path, "it's", workers={"count": 2}).train(0.5)
    ResultWriter(stored.run.folder).add_match(
        None, simulated_match(1, 2, np.random.default_rng(0)).as_row("@100", "random")
    )
    return str(tmp_path)


def ask(storage, sql, **limits):
    return run_query(Catalog(storage), sql, Limits(**{"seconds": 60} | limits))


def test_a_query_warns_of_the_runs_that_it_could_not_read(storage, tmp_path):
    StoredRun(tmp_path, "torn").train(1.0).damage("metrics")
    answer = ask(storage, "SELECT DISTINCT run FROM metrics ORDER BY run")
    assert answer.rows == [["=1+1"], ["it's"]]
    (warning,) = answer.warnings
    assert "torn/metrics/" in warning and "is damaged" in warning


def test_the_command_prints_objects(storage):
    sql = "SELECT run, min(value) AS best, sum(step) AS steps FROM results GROUP BY run ORDER BY best"
    assert selfplay("query", sql, "--storage", storage, "--json").json == [
        {"run": "=1+1", "best": 0.05, "steps": 300},
        {"run": "it's", "best": 0.5, "steps": 100},
    ]
    assert_refused(selfplay("query", "SELECT nam FROM runs", "--storage", storage), '"name"')


def test_names_stay_text_in_a_spreadsheet_and_numbers_stay_numbers(storage):
    text = selfplay(
        "query", "SELECT name, -1 AS n FROM runs ORDER BY name", "--storage", storage, "--csv"
    ).out
    assert list(csv.reader(io.StringIO(text))) == [["name", "n"], ["'=1+1", "-1"], ["it's", "-1"]]


@pytest.mark.parametrize("sql", EXAMPLES.values(), ids=EXAMPLES)
def test_every_example_finds_something(storage, sql):
    assert ask(storage, sql).rows


def test_values_that_json_lacks_and_repeated_names(tmp_path):
    sql = "SELECT 'nan'::DOUBLE a, 1.5 a, TIMESTAMPTZ '2030-01-02 03:04:05' t, [{'k': 1}] l, count(*) n FROM metrics"
    assert ask(str(tmp_path), sql).objects() == [
        {"a": None, "a_": 1.5, "t": "2030-01-02 03:04:05+00:00", "l": [{"k": 1}], "n": 0}
    ]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM read_text('{folder}/private.csv')",
        "SELECT * FROM '{folder}/private.csv'",
        "SELECT * FROM glob('{folder}/*')",
        "SELECT * FROM read_csv('http://127.0.0.1:{port}/bucket/private.csv')",
        "COPY runs TO '{folder}/written.csv'",
        "EXPLAIN ANALYZE COPY runs TO '{folder}/written.csv'",
        "ATTACH '{folder}/written.db'",
        "LOAD httpfs",
        "EXPLAIN ANALYZE LOAD httpfs",
        "SELECT 1; SET enable_external_access = true",
        "DROP VIEW runs",
    ],
)
def test_it_sees_nothing_but_the_tables(tmp_path, s3_port, sql):
    (tmp_path / "private.csv").write_text("secret\n1\n")
    with pytest.raises(InputError, match=r"read-only|disabled"):
        ask(str(tmp_path), sql.format(folder=tmp_path, port=s3_port))
    assert [path.name for path in tmp_path.iterdir()] == ["private.csv"]


@pytest.mark.parametrize(
    ("sql", "limits", "message"),
    [
        ("SELECT sum(hash(range)) FROM range(1e15::BIGINT)", {"seconds": 1}, "limit of 1 s"),
        ("SELECT len(list(range)) FROM range(1e9::BIGINT)", {"mebibytes": 64}, "64 MiB of memory"),
        ("SELECT len(repeat('x', 1e9::BIGINT + range)) FROM range(1)", {"mebibytes": 64}, "64 MiB of memory"),
        ("SELECT * FROM range(1e12::BIGINT)", {"rows": 10}, "more than 10 rows"),
        ("SELECT repeat('x', 2000000)", {"answer_mebibytes": 1}, "larger than 1 MiB"),
    ],
)
def test_it_stops_at_its_limits(tmp_path, sql, limits, message):
    with pytest.raises(InputError, match=message):
        ask(str(tmp_path), sql, **limits)


def test_a_killed_query_leaves_no_file_behind(storage, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("temporary")
    endless = "SELECT sum(hash(range)) FROM range(1e15::BIGINT)"
    command = psutil.Popen(
        [BIN / "selfplay", "query", endless, "--storage", storage],
        env=os.environ | {"TMPDIR": str(temporary)},
    )
    try:
        (sandbox,) = wait_for(command.children, "the query's process")
    finally:
        command.kill()
        command.wait()
    sandbox.kill()
    assert not list(temporary.iterdir())
