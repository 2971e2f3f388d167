"""The run's checkpoints and their results: what to evaluate, and what to delete."""

from cluster.runs.reader import Run
from cluster.runs.results import RATINGS, Row
from cluster.training.retention import surplus
from evaluation.settings import LeagueSettings

PLAYOFF = -1
"""In place of a step: the evaluator's last task, matches among the best checkpoints."""

_KEPT_PER_CONTENDER = 5


class CheckpointIndex:
    def __init__(self, run: Run) -> None:
        self._run = run
        league = run.job().get("league")
        self._league = LeagueSettings.model_validate(league) if league else None
        self._evaluates_all = bool(run.job().get("evaluator", {}).get("every_checkpoint"))
        self._evaluating: int | None = None
        self._took_newest = self._wants_playoff = False
        self._without_state: set[int] = set()
        self._damaged: set[str] = set()
        self._spared: set[int] = set()
        self.reload()

    def reload(self) -> None:
        """An actor may die after it writes and before it answers, so its replacement starts from storage."""
        self.steps = self._run.checkpoints.steps_to_keep()
        self._read_standings()

    def _read_standings(self) -> None:
        self._standings = self._run.standings()
        damaged = {name for name in self._run.damage() if name.startswith(("results/", "matches/"))}
        if damaged - self._damaged:  # the rows that are lost may have made any of these the best
            self._spared.update(self.steps)
        self._damaged = damaged

    def forget_evaluation(self) -> None:
        self._evaluating = None

    def finish(self) -> None:
        self._wants_playoff = True

    def forgo_playoff(self) -> None:
        """Also one under way. Its matches so far are stored."""
        self._wants_playoff = False
        if self._evaluating == PLAYOFF:
            self._evaluating = None

    @property
    def evaluating(self) -> bool:
        return self._evaluating is not None

    @property
    def newest_result(self) -> Row | None:
        rows = self._standings.rows
        return next((rows[step] for step in reversed(self.steps) if step in rows), None)

    @property
    def is_evaluated(self) -> bool:
        has_playoff = self._wants_playoff and self._standings.metric in RATINGS
        return not (self.evaluating or self._awaited() or has_playoff)

    def _members(self) -> set[int]:
        return {step for step in self.steps if self._league and self._league.joins(step)}

    def _awaited(self) -> list[int]:
        wanted = self.steps if self._evaluates_all else sorted({*self._members(), *self.steps[-1:]})
        return [step for step in wanted if step not in self._standings.rows]

    def begin_evaluation(self, baseline_first: bool = False) -> int:
        """An evaluator that has fallen behind skips to the newest, which takes turns with a league's members.

        The baseline is the untrained network.
        """
        if baseline_first and not self.newest_result and 0 in self.steps:
            self._evaluating = 0
        elif awaited := self._awaited():
            self._took_newest = not (self._took_newest or self._evaluates_all)
            self._evaluating = awaited[-1 if self._took_newest else 0]
        else:
            self._evaluating, self._wants_playoff = PLAYOFF, False
        return self._evaluating

    def add_results(self, keep: int) -> None:
        self._evaluating = None
        self._read_standings()
        self._thin(keep)

    def add_checkpoint(self, step: int, keep: int) -> None:
        self.steps = sorted({*self.steps, step})
        if len(self.steps) > keep:
            self._read_standings()  # `selfplay evaluate` may have found a new best
        self._thin(keep)

    def _thin(self, keep: int) -> None:
        standings = self._standings
        ranking, awaited, members = standings.ranking(self.steps), self._awaited(), self._members()
        # Later matches may put any of the leaders first.
        leaders = ranking[: max(1, keep // _KEPT_PER_CONTENDER) if standings.rated else 1]
        # Training may go on from one of these, if it meets a target or a newer one is damaged.
        resumable = {*leaders[:1], max(ranking, default=None), self._evaluating, *awaited, *self.steps[-2:]}
        for step in members - resumable - self._without_state:
            self._run.checkpoints.drop_state(step)
            self._without_state.add(step)
        protected = {*leaders, *sorted(ranking)[-1:], *awaited, *members, *self._spared}
        if self._evaluating is not None:
            protected |= {self._evaluating, *ranking}  # a rating plays against the others
        beside = members.union(awaited[:-1], self._spared)
        for step in surplus(self.steps, keep + len(beside), protected, evaluated=ranking):
            self._run.checkpoints.delete(step)
            self.steps.remove(step)

    def make_latest(self, step: int) -> None:
        for later in self._run.checkpoints.steps():
            if later > step:
                self._run.checkpoints.set_aside(later)
        self.reload()
