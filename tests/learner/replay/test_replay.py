import numpy as np
import pytest

from learner.replay.buffers import Buffer, Column, PrioritizedBuffer, Reservoir


def filled(kind, capacity, *counts):
    buffer = kind(capacity, {"x": Column(dtype=np.int64)}, np.random.default_rng(0))
    for count in counts:
        buffer.add({"x": buffer.added + np.arange(count)})
    return buffer


@pytest.mark.parametrize("counts", [(3,), (4, 4, 5), (25,), (0, 7, 0, 6)])
def test_a_buffer_holds_the_newest_samples(counts):
    buffer, total = filled(Buffer, 10, *counts), sum(counts)
    assert set(buffer.take(buffer.draw(500))["x"]) == set(range(max(0, total - 10), total))
    assert set(buffer.take(buffer.draw(500, newest=2))["x"]) == {total - 2, total - 1}


def test_a_reservoir_favours_no_age():
    kept = filled(Reservoir, 4000, *[2000] * 20).arrays["x"]
    assert np.bincount(kept // 10_000) / 4000 == pytest.approx([0.25] * 4, abs=0.025)


def test_prioritised_draws_follow_the_priorities():
    buffer = filled(PrioritizedBuffer, 7, 3)
    buffer.prioritize(np.arange(3), np.array([1.0, 0.5, 2.0]))
    buffer.add({"x": np.array([3])})  # at the highest priority so far
    assert np.bincount(buffer.draw(20_000)) / 20_000 == pytest.approx(
        np.array([1, 0.5, 2, 2]) / 5.5, abs=0.01
    )


@pytest.mark.parametrize("kind", [Buffer, Reservoir, PrioritizedBuffer])
@pytest.mark.parametrize("count", [4, 23])
def test_a_restored_buffer_goes_on_as_the_original(kind, count):
    original, restored = filled(kind, 10, count), filled(kind, 10)
    if kind is PrioritizedBuffer:
        original.prioritize(np.arange(2), np.array([5.0, 0.1]))
    restored.restore(original.state())
    drawn = []
    for buffer in (original, restored):
        buffer.rng = np.random.default_rng(1)
        buffer.add({"x": np.arange(100, 103)})
        drawn.append(buffer.take(buffer.draw(50)))
    np.testing.assert_equal(*drawn)
