import numpy as np
import pytest

from selfplay.masks import sample_actions


@pytest.mark.parametrize("actions", [1, 31, 32, 33, 64, 1352])
def test_a_mask_is_sampled_as_equal_weights_are(actions):
    rng = np.random.default_rng(actions)
    mask = rng.random((500, actions)) < rng.random((500, 1)) ** 3
    mask[np.arange(500), rng.integers(actions, size=500)] = True
    from_mask, from_weights = (sample_actions(each, np.random.default_rng(0)) for each in (mask, 1.0 * mask))
    np.testing.assert_array_equal(from_mask, from_weights)
