"""AdamW and Muon, with as much of PyTorch's optimiser interface as the trainer uses.

Its `Optimizer` imports its compiler, which would double the time that PyTorch takes to load.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

_MOMENTUM = 0.9
# Rounds of x → ax + bx³ + cx⁵ on the singular values take all but the smallest to about 1.
_ROUNDS = 4
_A, _B, _C = 3.4445, -4.775, 2.0315
# About the root mean square of Adam's steps, so that a rate means much the same for both (Liu et al. 2025).
_STEP_SIZE = 0.2


class Optimizer:
    def __init__(self, parameters: Iterable[Tensor], rate: float, **options: Any) -> None:
        self.param_groups: list[dict[str, Any]] = [{"params": list(parameters), "lr": rate, **options}]
        self.state: dict[Tensor, dict[str, Tensor]] = defaultdict(dict)

    def zero_grad(self) -> None:
        for weight in self.param_groups[0]["params"]:
            weight.grad = None

    def _with_gradients(self) -> list[Any]:
        return [weight for weight in self.param_groups[0]["params"] if weight.grad is not None]


class AdamW(Optimizer):
    def __init__(
        self,
        parameters: Iterable[Tensor],
        rate: float,
        weight_decay: float = 0.0,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> None:
        super().__init__(parameters, rate, weight_decay=weight_decay, betas=betas)

    @torch.no_grad()
    def step(self) -> None:
        (group,), weights = self.param_groups, self._with_gradients()
        for weight in weights:
            if not (state := self.state[weight]):
                state["step"] = torch.zeros((), device=weight.device)
                state["exp_avg"], state["exp_avg_sq"] = torch.zeros_like(weight), torch.zeros_like(weight)
        means, squares, steps = (
            [self.state[weight][key] for weight in weights] for key in ("exp_avg", "exp_avg_sq", "step")
        )
        adamw(
            weights,
            [weight.grad for weight in weights],
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=1e-8,
            maximize=False,
        )


class Muon(Optimizer):
    """Each layer moves along its momentum, with the singular values evened out (Jordan et al. 2024).

    PyTorch's own computes in bf16, which most CPUs only emulate, and takes nothing but matrices.
    """

    def __init__(self, parameters: Iterable[Tensor], rate: float, weight_decay: float) -> None:
        super().__init__(parameters, rate, weight_decay=weight_decay)

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        for weight in self._with_gradients():
            state = self.state[weight]
            if not state:
                state["momentum"] = torch.zeros_like(weight)
            momentum = state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            ahead = weight.grad.lerp(momentum, _MOMENTUM)
            direction = orthogonalized(ahead.reshape(len(weight) if weight.ndim else 1, -1))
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
