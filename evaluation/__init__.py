"""How beatable a policy is, and where. `docs/evaluation.md` defines each figure."""

from evaluation.exact.cfr import solve
from evaluation.exact.explanation import Explanation
from evaluation.exact.figures import best_response, expected_returns, gains, nash_conv
from evaluation.exact.tree import GameTree, NoExactValue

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
