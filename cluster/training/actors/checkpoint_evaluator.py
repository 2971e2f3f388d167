"""The evaluator: reads a checkpoint from storage and writes its results back, once."""

from collections import defaultdict
from functools import partial

from cluster.jobs.job import Job
from cluster.jobs.stored import search_settings
from cluster.runs.files import POSITIONS_FILE
from cluster.runs.reader import Row, Run
from cluster.runs.tables import TableWriter
from evaluation.evaluator import Earlier, Evaluator
from evaluation.results import Result
from evaluation.sampled.sample_games import sample_games
from selfplay.networks.model import Model
from selfplay.records import json_lines
from selfplay.records.record import Record


class CheckpointEvaluator:
    def __init__(self, run: Run, job: Job) -> None:
        self._run, self._job = run, job
        positions = None if job.evaluator.positions is None else run.folder.read(POSITIONS_FILE)
        search = search_settings(job.model_dump()["algorithm"])
        metric = next((row["metric"] for row in run.headline_results()), None)
        self._evaluator = Evaluator(
            run.game, job.evaluator, run.record.headline, job.seed, positions, search, metric
        )
        self.plan = self._evaluator.plan
        self._table = TableWriter(run.folder, "results")

    def _stored(self) -> dict[int, list[Row]]:
        """Read anew each time, because `selfplay evaluate` may add results while the run trains."""
        stored = defaultdict(list)
        for row in self._run.results().to_pylist():
            if row["policy"] == self.plan.policy and row["metric"] in (self.plan.metric, *self.plan.also):
                stored[row["step"]].append(row)
        return stored

    def evaluate(self, step: int) -> list[Row]:
        """The checkpoint's rows of the results table."""
        if step in (stored := self._stored()):
            return stored[step]
        checkpoints = self._run.checkpoints
        earlier = [
            Earlier(other, [_as_result(row) for row in stored[other]], partial(checkpoints.model, other))
            for other in checkpoints.steps()
            if other < step and other in stored
        ]
        when = checkpoints.manifest(step).model_dump(exclude={"architecture"})
        model = checkpoints.model(step)
        rows = [when | result.as_row() for result in self._evaluator.evaluate(model, earlier)]
        if step and self._job.checkpoints.games and (records := games_of(self._run, self._job, step, model)):
            lines = (json_lines.encode(record, self._run.game.openspiel) for record in records)
            checkpoints.keep_games(step, b"".join(lines))
        if step in (stored := self._stored()):
            return stored[step]
        self._table.append(rows)
        return rows


def games_of(run: Run, job: Job, step: int, model: Model) -> list[Record]:
    """Plays a checkpoint's games of self-play. There are none where the run does not search."""
    search = search_settings(job.model_dump()["algorithm"])
    if search is None or not model.architecture.can_search or run.game.search_obstacle():
        return []
    count, seed = job.checkpoints.games or 1, (job.seed + step) % 2**31
    records = sample_games(run.game, model, search, count, job.evaluator.seconds, seed)
    for record in records:
        record.players = [f"{run.name}@{step}"] * run.game.spec.players
    return records


def _as_result(row: Row) -> Result:
    interval = None if row["low"] is None else (row["low"], row["high"])
    return Result(row["metric"], row["policy"], row["value"], row["exact"], interval)
