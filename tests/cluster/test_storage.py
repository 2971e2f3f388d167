import errno
import threading
import time
from dataclasses import replace

import pytest
from pyarrow import fs

from cluster.runs.control import exclusive
from cluster.runs.tables import Table, TableWriter
from cluster.storage import Folder, StorageError, absolute_location
from selfplay.errors import InputError


@pytest.fixture(params=["folder", "s3"])
def folder(request, tmp_path):
    location = tmp_path if request.param == "folder" else request.getfixturevalue("s3_storage")
    return Folder.open(location) / "a run, 100% #1"


class Failing(fs.LocalFileSystem):
    """Its first writes leave half a file and raise."""

    def __init__(self, failures, number):
        super().__init__()
        self.failures, self.number = failures, number

    def open_output_stream(self, path, **options):
        stream = super().open_output_stream(path, **options)
        if self.failures:
            self.failures -= 1
            stream.write(b"half")
            stream.close()
            raise OSError(self.number, "planted")
        return stream


def rows(*steps):
    return [{"step": step, "games": 0, "seconds": 0.0, "metric": "loss", "value": 1.0} for step in steps]


def test_files_are_written_listed_replaced_and_deleted(folder):
    assert folder.files() == []
    folder.write("a.gz", b"first")
    folder.write("a.gz", b"second")
    (folder / "inner").write("b", b"")
    assert (folder.files(), folder.folders()) == (["a.gz"], ["inner"])
    assert Folder.open(folder.location).read("a.gz") == b"second"
    folder.delete("a.gz")
    folder.delete("a.gz")
    with pytest.raises(FileNotFoundError):
        folder.read("a.gz")


@pytest.mark.parametrize(
    "spelling",
    [
        "s3://b/p/run?region=x&scheme=http",
        "s3://b/p?region=x&scheme=http/run",
        "s3://b/p/run/?region=x&scheme=http",
    ],
)
def test_a_runs_name_may_come_before_or_after_the_options(spelling):
    assert absolute_location(spelling) == "s3://b/p/run?region=x&scheme=http"


def test_an_endpoint_with_slashes_is_not_taken_for_a_name():
    location = "s3://b/p?endpoint_override=http://127.0.0.1:9"
    assert absolute_location(location) == location
    assert absolute_location(f"{location}/run") == location.replace("/p?", "/p/run?")


def test_keys_in_an_address_are_refused_without_being_repeated():
    with pytest.raises(InputError, match="AWS_SECRET_ACCESS_KEY") as refusal:
        absolute_location("s3://AKID:very/secret@bucket/runs")
    assert "very/secret" not in str(refusal.value)


def test_a_brief_error_is_retried(tmp_path):
    folder = Folder(Failing(2, errno.EIO), str(tmp_path), patience=60)
    folder.write("file", b"whole")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"whole"]


def test_a_full_disk_is_named_and_leaves_the_old_file(tmp_path):
    folder = Folder.open(tmp_path)
    folder.write("file", b"old")
    with pytest.raises(StorageError, match="No space left"):
        replace(folder, filesystem=Failing(1, errno.ENOSPC), patience=60).write("file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_one_contender_at_a_time_holds_the_lock(tmp_path):
    visits = []

    def visit():
        with exclusive(Folder.open(tmp_path)):
            visits.append("in")
            time.sleep(0.02)
            visits.append("out")

    threads = [threading.Thread(target=visit) for _ in range(5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert visits == ["in", "out"] * 5


def test_a_table_keeps_every_row_once_in_few_files(folder):
    first, second = TableWriter(folder, "metrics"), TableWriter(folder, "metrics")
    for step in range(21):
        first.append(rows(step))
    second.append(rows(21, 22))
    table = Table(folder, "metrics")
    assert sorted(table.read()["step"].to_pylist()) == list(range(23))
    assert len(table.folder.files()) == 4


def test_a_writer_killed_in_a_merge_doubles_no_row(tmp_path, monkeypatch):
    monkeypatch.setattr(Folder, "delete", lambda self, name: None)
    writer = TableWriter(Folder.open(tmp_path), "metrics")
    for step in range(17):
        writer.append(rows(step))
    assert writer.read()["step"].to_pylist() == list(range(17))


def test_a_listing_that_missed_a_segment_is_made_again(tmp_path, monkeypatch):
    writer = TableWriter(Folder.open(tmp_path), "metrics")
    for step in range(6):
        writer.append(rows(step))
    whole = writer.folder.files()
    listings = iter([whole[1:], whole])
    monkeypatch.setattr(Folder, "files", lambda self: next(listings))
    assert writer.read()["step"].to_pylist() == list(range(6))


def test_a_reader_outlasts_merges(tmp_path):
    writer = TableWriter(Folder.open(tmp_path), "metrics")
    writing = threading.Thread(target=lambda: [writer.append(rows(step)) for step in range(300)])
    writing.start()
    while writing.is_alive():
        steps = Table(Folder.open(tmp_path), "metrics").read()["step"].to_pylist()
        assert steps == list(range(len(steps)))
    writing.join()
