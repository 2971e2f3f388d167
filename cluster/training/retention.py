"""Which checkpoints to delete, so that the rest stay evenly spread over the run."""

import math
from collections.abc import Collection, Sequence


def surplus(
    steps: Sequence[int], keep: int, protected: Collection[int], evaluated: Collection[int]
) -> list[int]:
    """`steps` is in order. The latest always stays, and those that were never evaluated go first."""
    kept = list(steps)

    def worth(index: int) -> tuple[bool, float]:
        gap_left = kept[index + 1] - kept[index - 1] if index else math.inf
        return kept[index] in evaluated, gap_left

    while len(kept) > keep:
        candidates = [index for index, step in enumerate(kept[:-1]) if step not in protected]
        if not candidates:
            break
        del kept[min(candidates, key=worth)]
    return sorted(set(steps) - set(kept))
