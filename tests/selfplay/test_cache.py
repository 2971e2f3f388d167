from typing import NamedTuple

import numpy as np
import pytest

from selfplay.cache import Refusal, cached


class Pair(NamedTuple):
    left: np.ndarray
    right: np.ndarray


@pytest.fixture
def builds(monkeypatch, tmp_path):
    monkeypatch.setenv("SELFPLAY_CACHE", str(tmp_path / "cache"))
    return []


def fetch(builds, key="key"):
    return cached(Pair, key, lambda: builds.append(key) or Pair(np.arange(5), np.zeros((0, 2))))


def test_each_key_is_built_once(builds):
    np.testing.assert_equal(tuple(fetch(builds)), tuple(fetch(builds)))
    fetch(builds, "other")
    assert builds == ["key", "other"]


def test_writing_to_a_result_leaves_the_cache_alone(builds):
    fetch(builds)
    fetch(builds).left[0] = 9
    assert fetch(builds).left[0] == 0


def test_a_refusal_is_remembered(builds):
    def refuse():
        builds.append("tried")
        raise Refusal("too large")

    for _ in range(2):
        with pytest.raises(Refusal, match=r"^too large$"):
            cached(Pair, "key", refuse)
    assert builds == ["tried"]


@pytest.mark.parametrize("kept", [0, 20, 140])
def test_a_damaged_entry_is_built_again(builds, tmp_path, kept):
    fetch(builds)
    (file,) = tmp_path.glob("cache/*/left.npy")
    file.write_bytes(file.read_bytes()[:kept])
    assert [fetch(builds).left.sum() for _ in range(2)] == [10, 10]
    assert len(builds) == 2


def test_a_folder_that_cannot_be_written_only_costs_time(builds, tmp_path):
    (tmp_path / "cache").write_text("a file in its place")
    assert fetch(builds).left.sum() == 10
