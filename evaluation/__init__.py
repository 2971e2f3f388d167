"""How beatable a policy is, and where. `docs/evaluation.md` defines each figure."""

from evaluation.bots import MctsBot
from evaluation.evaluator import Earlier, Evaluator, Plan
from evaluation.exact import best_response, expected_returns, gains, nash_conv
from evaluation.explanation import Explanation
from evaluation.exploitation import lower_bound
from evaluation.matches import mean_return, play_match
from evaluation.positions import SolvedPositions
from evaluation.results import Result
from evaluation.settings import EvaluationSettings
from evaluation.tree import GameTree, NoExactValue

__all__ = [
    "Earlier",
    "EvaluationSettings",
    "Evaluator",
    "Explanation",
    "GameTree",
    "MctsBot",
    "NoExactValue",
    "Plan",
    "Result",
    "SolvedPositions",
    "best_response",
    "expected_returns",
    "gains",
    "lower_bound",
    "mean_return",
    "nash_conv",
    "play_match",
]
