"""The losses that fit a network to what search found."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def policy_cross_entropy(logits: Tensor, policy: Tensor) -> Tensor:
    from torch.nn import functional

    return functional.cross_entropy(logits, policy)


def value_cross_entropy(logits: Tensor, value: Tensor, weight: Tensor | None = None) -> Tensor:
    """For a value of tanh(x) = 2·sigmoid(2x) − 1. Unlike a squared error's, its gradient does not fade at ±1."""
    from torch.nn import functional

    return functional.binary_cross_entropy_with_logits(2 * logits, (value.clamp(-1, 1) + 1) / 2, weight)
