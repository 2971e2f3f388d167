"""Muon (Jordan et al. 2024): each layer moves along its momentum, with the singular values evened out.

PyTorch's own computes in bf16, which most CPUs only emulate, and takes nothing but matrices.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
# Rounds of x → ax + bx³ + cx⁵ on the singular values take all but the smallest to about 1.
_ROUNDS = 4
_A, _B, _C = 3.4445, -4.775, 2.0315
# About the root mean square of Adam's steps, so that a rate means much the same for both (Liu et al. 2025).
_STEP_SIZE = 0.2


class Muon(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor], rate: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for weight in group["params"]:
            state = self.state[weight]
            if not state:
                state["momentum"] = torch.zeros_like(weight)
            momentum = state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            direction = orthogonalized(weight.grad.lerp(momentum, _MOMENTUM).reshape(len(weight), -1))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            size = group["lr"] * _STEP_SIZE * math.sqrt(max(direction.shape))
            weight.sub_(direction.reshape(weight.shape), alpha=size)


def orthogonalized(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ROUNDS if len(matrix) > 1 else 0):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=_B, alpha=_C), matrix, beta=_A)
    return matrix
