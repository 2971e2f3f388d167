"""How long a position waits on a worker for its λ-return."""

import math

LONGEST_HORIZON = 200


def horizon(outcome_weight: float, max_length: int) -> int:
    """Until the moves after it carry 95% of its value target, and no longer."""
    weight = max(outcome_weight, 1e-9)
    fading = math.ceil(math.log(0.05) / math.log(weight)) if weight < 1 else math.inf
    return int(min(fading, max_length, LONGEST_HORIZON))
