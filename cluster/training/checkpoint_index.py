"""The coordinator's knowledge of checkpoints and their results: what to evaluate, and what to delete."""

from cluster.runs.reader import Row, Run, best_result
from cluster.training.retention import surplus
from evaluation.settings import LeagueSettings


class CheckpointIndex:
    def __init__(self, run: Run) -> None:
        self._run = run
        league = run.job().get("league")
        self._league = LeagueSettings.model_validate(league) if league else None
        self._evaluates_all = bool(run.job().get("evaluator", {}).get("every_checkpoint"))
        self.steps: list[int] = []
        self._results: dict[int, Row] = {}
        """The headline figure of each stored checkpoint that has one."""
        self._evaluating: int | None = None
        self.reload()

    def reload(self) -> None:
        """An actor may die after it writes and before it answers, so its replacement starts from storage."""
        self.steps = self._run.checkpoints.steps_to_keep()
        self._results = {
            row["step"]: row for row in self._run.headline_results() if row["step"] in self.steps
        }

    def forget_evaluation(self) -> None:
        self._evaluating = None

    @property
    def evaluating(self) -> bool:
        return self._evaluating is not None

    @property
    def newest_result(self) -> Row | None:
        return self._results[max(self._results)] if self._results else None

    @property
    def is_evaluated(self) -> bool:
        return not self._awaited()

    def _awaited(self) -> list[int]:
        wanted = self.steps if self._evaluates_all else self.steps[-1:]
        return [step for step in wanted if step not in self._results]

    def begin_evaluation(self, baseline_first: bool = False) -> int:
        """An evaluator that has fallen behind skips to the newest. The baseline is the untrained network."""
        takes_baseline = baseline_first and not self._results and 0 in self.steps
        self._evaluating = 0 if takes_baseline else self._awaited()[0]
        return self._evaluating

    def add_results(self, rows: list[Row], keep: int) -> None:
        for new in self._run.headline_results(rows):
            # Figures of two metrics cannot be compared, so a new headline starts afresh.
            alike = {step: row for step, row in self._results.items() if row["metric"] == new["metric"]}
            self._results = alike | {new["step"]: new}
        self._evaluating = None
        self._thin(keep)

    def add_checkpoint(self, step: int, keep: int) -> None:
        self.steps = sorted({*self.steps, step})
        self._thin(keep)

    def _thin(self, keep: int) -> None:
        protected = {row["step"] for row in (best_result(self._results.values()), self.newest_result) if row}
        if self._evaluating is not None:
            protected |= {self._evaluating, *self._results}  # a rating plays against earlier checkpoints
        if self._evaluates_all:
            protected |= set(self._awaited())
        members = {step for step in self.steps if self._league and self._league.joins(step)}
        self._delete(
            surplus(
                self.steps,
                keep + len(members) + len(self._awaited()[:-1]),
                protected | members,
                evaluated=self._results,
            )
        )

    def make_latest(self, step: int) -> None:
        for later in self._run.checkpoints.steps():
            if later > step:
                self._run.checkpoints.set_aside(later)
        self.reload()

    def _delete(self, steps: list[int]) -> None:
        for step in steps:
            self._run.checkpoints.delete(step)
            self.steps.remove(step)
            self._results.pop(step, None)
