"""How beatable a policy is, and where. `docs/evaluation.md` defines each figure."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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
_MODULES = {"Explanation": "explanation", "GameTree": "tree", "NoExactValue": "tree", "solve": "cfr"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that reading a run's ratings needs neither Numba nor OpenSpiel."""
    if name not in __all__:
        raise AttributeError(f"module 'evaluation' has no attribute '{name}'")
    return getattr(importlib.import_module(f"evaluation.exact.{_MODULES.get(name, 'figures')}"), name)
