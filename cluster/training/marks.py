"""Checkpoints at fixed counts of steps or games, so that runs share their x values."""

from cluster.runs.status import Progress


class Marks:
    def __init__(self, every_steps: int | None, every_games: int | None, start: Progress) -> None:
        self._every = every_steps, every_games
        self._passed = self._count(start)

    def are_passed(self, now: Progress) -> bool:
        """Whether a mark lies between the last call and this one."""
        before, self._passed = self._passed, self._count(now)
        return before != self._passed

    def _count(self, at: Progress) -> list[int]:
        return [done // every for done, every in zip((at.step, at.games), self._every, strict=True) if every]
