"""A run's metrics and results as TensorBoard's event files."""

from collections import Counter
from pathlib import Path

from tensorboardX import FileWriter
from tensorboardX.summary import scalar

from cluster.runs.reader import Run

_SUFFIX = ".selfplay"


class EventFile:
    """Replaces what an earlier one wrote to the folder, so that no point is there twice."""

    def __init__(self, run: Run, folder: Path) -> None:
        for earlier in folder.glob(f"events.out.tfevents.*{_SUFFIX}"):
            earlier.unlink()
        self._run, self._writer = run, FileWriter(str(folder.absolute()), filename_suffix=_SUFFIX)
        self._written: Counter[tuple[str, int, float, float]] = Counter()

    def write_new(self) -> None:
        """A point's time is the run's start and the seconds trained, so that relative time is training time."""
        run = self._run
        tagged = [(f"metrics/{row['metric']}", row) for row in run.metrics().to_pylist()]
        tagged += [(f"results/{row['metric']}/{row['policy']}", row) for row in run.results().to_pylist()]
        points = Counter((tag, row["step"], row["seconds"] or 0.0, row["value"]) for tag, row in tagged)
        for tag, step, seconds, value in sorted(points - self._written, key=lambda point: point[1:3]):
            self._writer.add_summary(scalar(tag, value), step, run.record.created + seconds)
        self._written |= points
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
