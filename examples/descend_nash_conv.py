"""Find an equilibrium by gradient descent on NashConv itself, from uniform play.

    python examples/descend_nash_conv.py torch
    python examples/descend_nash_conv.py jax

NashConv has kinks where a best response changes, so the steps must shrink for the descent to settle.
"""

import sys

import numpy as np

import evaluation

STEPS = 1000


def step_size(step):
    return 8.0 * (1 - step / STEPS)


def descend_with_torch(tree):
    import torch

    illegal = torch.tensor(~tree.mask)
    logits = torch.zeros(tree.mask.shape, dtype=torch.float64, requires_grad=True)

    def policy():
        return logits.masked_fill(illegal, -torch.inf).softmax(dim=1)

    for step in range(STEPS):
        (gradient,) = torch.autograd.grad(evaluation.nash_conv(tree, policy()), logits)
        logits.data -= step_size(step) * gradient
    return policy().detach().numpy()


def descend_with_jax(tree):
    import jax

    def policy(logits):
        return jax.nn.softmax(logits, where=tree.mask)

    gradient = jax.jit(jax.grad(lambda logits: evaluation.nash_conv(tree, policy(logits))))
    logits = jax.numpy.zeros(tree.mask.shape)
    for step in range(STEPS):
        logits -= step_size(step) * gradient(logits)
    return np.asarray(policy(logits))


if __name__ == "__main__":
    tree = evaluation.GameTree.from_game("kuhn_poker")
    table = descend_with_jax(tree) if "jax" in sys.argv[1:] else descend_with_torch(tree)
    before, after = (evaluation.nash_conv(tree, each) for each in (tree.uniform_policy(), table))
    print(f"NashConv fell from {before:.4f} to {after:.4f} in {STEPS} steps.")
