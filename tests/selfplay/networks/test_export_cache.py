"""A cached export is used while it is right, and made again when it is not."""

import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import selfplay
from selfplay.errors import InputError
from selfplay.networks.export import exports
from selfplay.networks.export.exports import exports_of
from selfplay.networks.settings import NetworkSettings
from tests.selfplay.networks.test_own_networks import GAME, source_with

HEADS = {"policy": 9, "value": 2}


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("SELFPLAY_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def export_of(source=None):
    settings = NetworkSettings(kind="./net.py:Net") if source else NetworkSettings(width=8)
    return exports_of([settings.definition(GAME.spec, HEADS, source=source)])[0]


@pytest.mark.parametrize("source", [None, source_with()], ids=["built-in", "own"])
def test_an_export_is_made_once(monkeypatch, source):
    first = export_of(source)
    monkeypatch.delattr(exports, "_export")
    assert export_of(source) == first


def test_a_child_process_reports_a_fault_in_a_module_that_prints(monkeypatch):
    monkeypatch.setattr(exports, "sys", SimpleNamespace(modules={}, executable=sys.executable, path=sys.path))
    with pytest.raises(InputError, match=r"net\.py, line 9: ZeroDivisionError"):
        export_of(source_with("print(1, flush=True); 1 / 0"))


@pytest.mark.parametrize("place", [0.3, 0.6, 0.99])
def test_a_damaged_export_is_made_again(cache, place):
    intact = export_of()
    file = max((each for each in cache.glob("*network*/*")), key=lambda each: each.stat().st_size)
    content = bytearray(file.read_bytes())
    content[int(place * len(content))] ^= 1
    file.write_bytes(content)
    assert export_of() == intact


@pytest.mark.parametrize("read", ["np.load({!r})", "np.lib.format.read_array(open({!r}, 'rb'))"])
def test_a_module_that_reads_a_file_follows_it(tmp_path, read):
    file = str(tmp_path / "size.npy")
    source = "import numpy as np\n" + source_with(f"self.more = nn.Linear(1, int({read.format(file)}))")
    for size in (3, 4):
        np.save(file, size)
        assert export_of(source).shapes["more.bias"] == (size,)


@pytest.mark.parametrize(
    ("file", "old", "new", "counts"),
    [
        ("networks/modules/built_in.py", "HEAD_CHANNELS = 8", "HEAD_CHANNELS = 4", True),
        ("networks/export/tracing.py", "_OPSET = 18", "_OPSET = 19", True),
        ("inputs.py", "def is_picture", "def was_picture", True),
        ("networks/modules/built_in.py", "import math", "import math  # a comment\n", False),
        ("networks/modules/built_in.py", '"""The built-in', '"""All built-in', False),
        ("networks/runtimes/int8.py", "_FEWEST_INPUTS = 8", "_FEWEST_INPUTS = 9", False),
        ("networks/settings.py", "le=8192", "le=9000", False),
    ],
)
def test_the_key_follows_only_code_that_can_change_an_export(monkeypatch, tmp_path, file, old, new, counts):
    package, copy = Path(selfplay.__file__).parent, tmp_path / "selfplay"
    shutil.copytree(package / "networks", copy / "networks", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(package / "inputs.py", copy)
    monkeypatch.setattr(exports, "__file__", str(copy / "networks/export/exports.py"))
    before, text = exports._exporter_version.__wrapped__(), (copy / file).read_text()
    assert old in text
    (copy / file).write_text(text.replace(old, new))
    assert (exports._exporter_version.__wrapped__() != before) == counts
