import pytest
import torch

from learner.training.optimizers import AdamW, Muon, MuonAndAdam, Soap, orthogonalized


@pytest.mark.parametrize("shape", [(8, 30), (30, 8), (30, 1), (1, 30)])
def test_a_step_keeps_the_singular_vectors_and_evens_out_the_values(shape):
    torch.manual_seed(0)
    left, values, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    uneven = torch.logspace(2, 1, len(values))
    found = left.T @ orthogonalized((left @ uneven.diag() @ right)[None])[0] @ right.T
    torch.testing.assert_close(found, found.diag().diag(), atol=1e-3, rtol=0)
    assert found.diag().tolist() == pytest.approx([1] * len(values), abs=0.35)


def test_adamw_steps_as_pytorch_s_does_and_leaves_unused_weights():
    torch.manual_seed(0)
    ours, theirs = (
        [torch.ones(4, 3, requires_grad=True), torch.ones(2, requires_grad=True)] for _ in range(2)
    )
    optimizers = (
        AdamW(ours, 0.1, 0.2, (0.6, 0.9)),
        torch.optim.AdamW(theirs, 0.1, (0.6, 0.9), weight_decay=0.2),
    )
    for target in torch.randn(5, 4, 3):
        for weights, optimizer in zip((ours, theirs), optimizers, strict=True):
            optimizer.zero_grad()
            (weights[0] - target).square().sum().backward()
            optimizer.step()
    torch.testing.assert_close(ours, theirs)


def test_soap_fits_correlated_inputs_far_closer_than_adam():
    torch.manual_seed(0)
    inputs = torch.randn(256, 12) * torch.logspace(0, -2, 12) @ torch.linalg.qr(torch.randn(12, 12)).Q
    targets, losses = inputs @ torch.randn(12, 6), []
    for kind in (Soap, AdamW):
        weight = torch.zeros(12, 6, requires_grad=True)
        optimizer = kind([weight], 0.05, betas=(0.9, 0.99))
        for _ in range(200):
            optimizer.zero_grad()
            (loss := (inputs @ weight - targets).square().mean()).backward()
            optimizer.step()
        losses.append(loss.item())
    assert losses[0] < losses[1] / 10


def steps_of(make, gradients):
    weights = [torch.zeros_like(gradient, requires_grad=True) for gradient in gradients]
    optimizer = make(weights)
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = gradient.clone()
    optimizer.step()
    optimizer.zero_grad()
    assert all(weight.grad is None for weight in weights)
    return [weight.detach() for weight in weights]


def test_muon_takes_blocks_as_layers_of_their_own_where_they_divide_a_layer():
    torch.manual_seed(0)
    even, uneven = torch.randn(8, 20), torch.randn(6, 20)
    found = steps_of(lambda weights: Muon(weights, 0.1, 0, block=4), [even, uneven])
    *halves, whole = steps_of(lambda weights: Muon(weights, 0.1, 0), [*even.split(4), uneven])
    torch.testing.assert_close(found, [torch.cat(halves), whole])


def test_muon_as_published_leaves_biases_and_heads_to_adam():
    torch.manual_seed(0)
    hidden, bias, head = torch.randn(8, 20), torch.randn(8), torch.randn(3, 8)
    found = steps_of(lambda weights: MuonAndAdam(weights, 0.1, 0, None, {3}), [hidden, bias, head])
    (by_muon,) = steps_of(lambda weights: Muon(weights, 0.1, 0), [hidden])
    torch.testing.assert_close(found, [by_muon, -0.03 * bias.sign(), -0.03 * head.sign()])


def test_no_gradient_gives_no_step():
    assert not orthogonalized(torch.zeros(1, 3, 4)).any()
