"""How beatable a policy is, and where. `docs/evaluation.md` defines each figure."""

from evaluation.cfr import solve
from evaluation.exact import best_response, expected_returns, gains, nash_conv
from evaluation.explanation import Explanation
from evaluation.tree import GameTree, NoExactValue

__all__ = [
    "Explanation",
    "GameTree",
    "NoExactValue",
    "best_response",
    "expected_returns",
    "gains",
    "nash_conv",
    "solve",
]
