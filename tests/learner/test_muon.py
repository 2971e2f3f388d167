import pytest
import torch

from learner.muon import orthogonalized


@pytest.mark.parametrize("shape", [(8, 30), (30, 8), (30, 1), (1, 30)])
def test_a_step_keeps_the_singular_vectors_and_evens_out_the_values(shape):
    torch.manual_seed(0)
    left, values, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    uneven = torch.logspace(2, 1, len(values))
    found = left.T @ orthogonalized(left @ uneven.diag() @ right) @ right.T
    torch.testing.assert_close(found, found.diag().diag(), atol=1e-3, rtol=0)
    assert found.diag().tolist() == pytest.approx([1] * len(values), abs=0.35)


def test_no_gradient_gives_no_step():
    assert not orthogonalized(torch.zeros(3, 4)).any()
