"""Files with checksums stay ordinary files, and no damage gets past a reader."""

import json
import random
from dataclasses import replace
from unittest import mock

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy

from cluster.runs.files import whole_lines
from cluster.runs.tables import SCHEMAS, Table
from cluster.storage import DamagedFile, Folder
from tests.cluster.runs.harm import HARMS

ROWS = pa.Table.from_pylist([{"step": 3, "metric": "loss", "value": 0.25}], SCHEMAS["metrics"])
WEIGHTS = np.arange(1, 5, dtype=np.float32)


def as_parquet(table):
    pq.write_table(table, sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


FILES = {
    "a.json": (b'{"step": 12, "games": 345}', json.loads),
    "a.jsonl": (b'{"history": [1]}\n{"history": [2]}\n', whole_lines),
    "positions": (b"history,best\n0 3,1\n", bytes),
    "a.safetensors": (
        safetensors.numpy.save({"w": WEIGHTS}),
        lambda data: safetensors.numpy.load(data)["w"].tolist(),
    ),
    "a.parquet": (as_parquet(ROWS), Table(Folder.open("."), "metrics").decode),
}


@pytest.fixture
def folder(tmp_path):
    folder = Folder.open(tmp_path)
    for name, (content, _) in FILES.items():
        folder.write(name, content)
    return folder


def test_other_programs_read_the_files(folder, tmp_path):
    assert json.loads((tmp_path / "a.json").read_text())["games"] == 345
    np.testing.assert_array_equal(safetensors.numpy.load_file(tmp_path / "a.safetensors")["w"], WEIGHTS)
    assert pq.read_table(tmp_path / "a.parquet") == ROWS
    assert duckdb.read_parquet(str(tmp_path / "a.parquet")).select("step, value").fetchall() == [(3, 0.25)]
    for name in ("a.jsonl", "positions"):
        assert (tmp_path / name).read_bytes() == FILES[name][0]


def test_parquets_footer_keeps_its_bytes_and_the_checksum_follows_it(folder, tmp_path):
    """Readers pass over what follows, as they do a signature. fastparquet misreads an extension field."""
    assert (tmp_path / "a.parquet").read_bytes().startswith(FILES["a.parquet"][0][:-8])


@pytest.mark.parametrize("place", ["folder", "s3"])
def test_a_file_reads_as_it_was_written_and_its_checksum_goes_with_it(place, tmp_path, request):
    folder = Folder.open(tmp_path if place == "folder" else request.getfixturevalue("s3_storage"))
    folder = replace(folder / "run", requires_checksums=True)
    for name, (content, _) in FILES.items():
        folder.write(name, content)
        assert (folder.read(name), folder.files()) == (content, [name])
        folder.delete(name)
    assert folder.all_files() == []


@pytest.mark.parametrize("place", ["folder", "s3"])
def test_a_writer_killed_between_a_checksum_and_its_file_leaves_no_file(place, tmp_path, request):
    folder = Folder.open(tmp_path if place == "folder" else request.getfixturevalue("s3_storage"))
    folder, store = replace(folder, requires_checksums=True), Folder._store
    with mock.patch.object(Folder, "_store", autospec=True) as calls:
        folder.write("a.jsonl", b"[1]\n")
    store(*calls.mock_calls[0].args)
    assert (folder.files(), folder.load_if_intact("a.jsonl", bytes), folder.damage()) == ([], None, {})
    folder.write("a.jsonl", b"[2]\n")
    assert folder.read("a.jsonl") == b"[2]\n"


def harmed(stored):
    """Changed bytes, cuts and stretches of zeros that reach the checksum's field, and some at random."""
    field = stored.find(b"crc32")
    for at in range(len(stored) - 1, -1, -1 - len(stored) // 150):
        yield stored[:at] + bytes([stored[at] ^ 1]) + stored[at + 1 :]
        yield stored[:at]
        start, end = sorted([at, min(field + 14, len(stored))])
        yield stored[:start] + bytes(end - start) + stored[end:] if field > 0 else b""
    rng = random.Random(0)
    yield from (harm(stored, rng) for harm in [*HARMS.values()] * 30)


@pytest.mark.parametrize("name", FILES)
def test_no_damage_passes_even_among_the_unchecked_files_of_an_old_run(folder, tmp_path, name):
    (content, decode), stored = FILES[name], (tmp_path / name).read_bytes()
    for damaged in set(harmed(stored)) - {stored}:
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(DamagedFile, match=name):
            replace(folder, requires_checksums=True).read(name)
        try:
            found = folder.load(name, decode)
        except DamagedFile:
            continue
        assert found == decode(content)  # only the checksum itself was wiped


@pytest.mark.parametrize("name", FILES)
def test_a_file_without_a_checksum_passes_only_where_none_is_required(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name][0])
    assert Folder.open(tmp_path).read(name) == FILES[name][0]
    with pytest.raises(DamagedFile, match="checksum is gone"):
        replace(Folder.open(tmp_path), requires_checksums=True).read(name)
