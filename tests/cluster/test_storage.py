import errno
import os
import threading
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from moto.s3.exceptions import AccessForbidden
from moto.s3.responses import S3Response
from pyarrow import fs

from cluster.runs.control import exclusive
from cluster.runs.tables import Table, TableWriter
from cluster.storage import Folder, StorageError, absolute_location, split_checkpoint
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


def test_an_attempt_that_took_longer_than_the_patience_is_still_retried(tmp_path, monkeypatch):
    slow = Failing(1, errno.ETIMEDOUT)
    clock = SimpleNamespace(monotonic=lambda: 1 if slow.failures else 1000, sleep=lambda _: None)
    monkeypatch.setattr("cluster.storage.time", clock)
    Folder(slow, str(tmp_path), patience=25).write("file", b"whole")
    assert (tmp_path / "file").read_bytes() == b"whole"


def test_a_file_is_synced_before_it_gets_its_name_and_its_folders_after(tmp_path, monkeypatch):
    file, synced = tmp_path / "new" / "file", []
    monkeypatch.setattr(os, "fsync", lambda opened: synced.append((os.fstat(opened).st_ino, file.exists())))
    (Folder.open(tmp_path) / "new").write("file", b"whole")
    inodes = [path.stat().st_ino for path in (file, file.parent, tmp_path)]
    assert synced == list(zip(inodes, [False, True, True], strict=True))


def test_a_large_file_comes_from_s3_in_one_request(s3_storage, monkeypatch):
    folder, data, gets = Folder.open(s3_storage), bytes(range(256)) * 2**14, []
    folder.write("replay", data)
    answer = S3Response.get_object
    monkeypatch.setattr(S3Response, "get_object", lambda self: gets.append(1) or answer(self))
    assert folder.read("replay") == data
    assert len(gets) == 1


def test_a_failed_upload_leaves_no_empty_object(s3_storage, monkeypatch):
    def refuse(*_, **__):
        raise AccessForbidden("planted")

    monkeypatch.setattr("moto.s3.models.S3Backend.create_multipart_upload", refuse)
    folder = replace(Folder.open(s3_storage), patience=0)
    with pytest.raises(StorageError):
        folder.write("replay", bytes(11 * 2**20))
    assert folder.files() == []


def test_dots_after_a_link_lead_where_the_system_goes_and_other_links_keep_their_names(workspace):
    Path("far/inner").mkdir(parents=True)
    Path("link").symlink_to("far/inner")
    assert absolute_location("link/../r") == str(workspace / "far/r")
    assert absolute_location("link/./r/") == str(workspace / "link/r")
    assert absolute_location("absent/../link/r") == str(workspace / "link/r")


@pytest.mark.parametrize(
    ("reference", "location", "which"),
    [
        ("a@b?c/run", "a@b?c/run", "latest"),
        ("a@b?c/run@best", "a@b?c/run", "best"),
        ("runs/copy@home", "runs/copy@home", "latest"),
        ("runs/copy@home@7", "runs/copy@home", "7"),
        ("s3://b/a@b?region=x/run", "s3://b/a@b/run?region=x", "latest"),
        ("s3://b/p?region=x/run@7", "s3://b/p/run?region=x", "7"),
        ("s3://b/p/run@7?region=x", "s3://b/p/run?region=x", "7"),
        ("s3://b/p/run?region=x@7", "s3://b/p/run?region=x", "7"),
    ],
)
def test_only_the_last_name_can_choose_a_checkpoint(workspace, reference, location, which):
    Path("runs/copy@home").mkdir(parents=True)
    found, chosen = split_checkpoint(reference)
    assert (absolute_location(found), chosen) == (absolute_location(location), which)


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
    writing = threading.Thread(target=lambda: [writer.append(rows(step)) for step in range(80)])
    writing.start()
    while writing.is_alive():
        steps = Table(Folder.open(tmp_path), "metrics").read()["step"].to_pylist()
        assert steps == list(range(len(steps)))
    writing.join()
