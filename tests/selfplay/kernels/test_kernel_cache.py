"""A scratch package of kernels, imported anew as a new process would."""

import importlib
import os
import random
import sys

import pytest

from tests.selfplay.test_cache import DAMAGES

FILES = {
    "__init__.py": "",
    "constants.py": "import numpy as np\nOFFSET = 10\nWEIGHTS = np.arange(2000)\nUNUSED = 1\n",
    "records.py": "from typing import NamedTuple\nclass Pair(NamedTuple):\n    left: int\n    right: int\n",
    "helpers.py": """\
from numba.extending import overload
from selfplay.kernels import inlined
from scratch.constants import OFFSET

@inlined
def shifted(number):
    return number + OFFSET

def doubled(number): ...

@overload(doubled)
def _doubled(number):
    return lambda number: number * 2
""",
    "outer.py": """\
from selfplay.kernels import kernel
from scratch import constants
from scratch.helpers import doubled, shifted

@kernel
def total(pair):
    return doubled(shifted(pair.left)) + constants.WEIGHTS[1000]

@kernel
def apart(number):
    return -number
""",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    return folder


def run():
    """The answer, and the kernels that had to be compiled."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "scratch"]:
        del sys.modules[name]
    importlib.invalidate_caches()
    outer, records = map(importlib.import_module, ["scratch.outer", "scratch.records"])
    assert outer.apart(1) == -1
    answer = outer.total(records.Pair(1, 2))
    return answer, [name for name in ("total", "apart") if getattr(outer, name).stats.cache_misses]


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("helpers.py", "number + OFFSET", "number - OFFSET", (982, ["total"])),
        ("helpers.py", "number * 2", "number * 3", (1033, ["total"])),
        ("constants.py", "OFFSET = 10", "OFFSET = 20", (1042, ["total"])),
        ("constants.py", "UNUSED = 1", "WEIGHTS[1000] = 0", (22, ["total"])),
        ("records.py", "left: int\n    right", "right: int\n    left", (1024, ["total"])),
        ("constants.py", "UNUSED = 1", "UNUSED = 2", (1022, [])),
        ("outer.py", "@kernel", "# A comment.\n@kernel", (1022, [])),
    ],
)
def test_an_edit_compiles_just_the_kernels_that_it_changes(package, file, old, new, expected):
    assert run() == (1022, ["total", "apart"])
    (package / file).write_text(FILES[file].replace(old, new))
    assert run() == expected


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_kernel_is_compiled_again(package, damage):
    run()
    for file in sorted(package.glob("__pycache__/*.nb*")):
        file.write_bytes(damage(file.read_bytes(), random.Random(0)))
    assert [run(), run()] == [(1022, ["total", "apart"]), (1022, [])]


def test_a_kernel_s_old_versions_are_deleted_once_they_have_long_been_unused(package):
    def run_with(offset):
        (package / "constants.py").write_text(
            FILES["constants.py"].replace("OFFSET = 10", f"OFFSET = {offset}")
        )
        return run()[1]

    run_with(1), run_with(2)
    for file in package.glob("__pycache__/*"):
        os.utime(file, (0, 0))
    assert [run_with(2), run_with(3), run_with(2)] == [[], ["total"], []]
    assert len(list(package.glob("__pycache__/total-*"))) == 2


def test_on_a_cluster_kernels_outlive_the_folder_that_ray_unpacks(package, tmp_path, monkeypatch):
    monkeypatch.setenv("SELFPLAY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("numba.config.CACHE_LOCATOR_CLASSES", "selfplay.kernels.cache.SharedLocator")
    run()
    (tmp_path / "elsewhere").mkdir()
    package.rename(tmp_path / "elsewhere/scratch")
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")
    assert run() == (1022, [])
    assert list(tmp_path.glob("cache/kernels/total-*"))
