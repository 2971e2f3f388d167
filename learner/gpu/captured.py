"""A gradient step as one CUDA graph. Launched one by one, its operations take far longer than their arithmetic."""

from __future__ import annotations

import pickle
import random
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

if TYPE_CHECKING:
    from learner.replay.batch import Batch

Metrics = dict[str, Tensor]
Step = Callable[["Batch"], Metrics]
Recorder = Callable[[Callable[[], Metrics]], tuple[Callable[[], None], Metrics]]
"""Records work without doing it. Gives what does it, and the tensors that then hold its results."""

EAGER_STEPS = 3  # which make the optimiser's state, and let the libraries choose their kernels
# A graph holds the rates of the time when it was recorded, so it is recorded again this far along the schedule.
_PROGRESS_PER_GRAPH = 0.02
_MOST_ERROR = 0.05  # of the length of a step; sums on a GPU come in any order


def record_cuda_graph(work: Callable[[], Metrics]) -> tuple[Callable[[], None], Metrics]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        results = work()
    return graph.replay, results


class CapturedStep:
    """The first graph is checked against the eager step. Whatever goes wrong, steps fall back to that."""

    def __init__(
        self, changed: Callable[[], list[list[Tensor]]], record: Recorder, obstacle: Callable[[], str | None]
    ) -> None:
        """`changed` lists the tensors that a step writes: the weights, and then all others.

        `obstacle` is asked before each step, and names state in Python that a graph would freeze.
        """
        self.note: str | None = None
        """Why steps stay eager, if they do."""
        self._changed, self._record, self._obstacle = changed, record, obstacle
        self._steps, self._size, self._recorded_at = 0, 0, 0.0

    def __call__(self, step: Step, batch: Batch, progress: float) -> Metrics:
        self._steps, self.note = self._steps + 1, self.note or self._obstacle()
        if self.note or self._steps <= EAGER_STEPS:
            return step(batch)
        if self._steps == EAGER_STEPS + 1:
            return self._check(step, batch, progress)
        if len(batch) == self._size and abs(progress - self._recorded_at) >= _PROGRESS_PER_GRAPH:
            self._capture(step, batch, progress)
        return step(batch) if self.note or len(batch) != self._size else self._replay(batch)

    def _capture(self, step: Step, batch: Batch, progress: float) -> None:
        self._inputs = {name: torch.zeros_like(column) for name, column in batch.columns().items()}
        self._recorded_at, self._size = progress, len(batch)
        try:
            self._run, self._results = self._record(lambda: step(batch.with_columns(self._inputs)))
        except Exception as error:  # if the step itself is at fault, the eager one raises it again
            cause, _, _ = str(error).strip().partition("\n")
            self.note = f"it cannot be recorded as a CUDA graph: {cause}"

    def _replay(self, batch: Batch) -> Metrics:
        for name, column in batch.columns().items():
            self._inputs[name].copy_(column)
        self._run()
        return self._results

    def _check(self, step: Step, batch: Batch, progress: float) -> Metrics:
        """Takes the same step both ways, and leaves the eager one's result."""
        weights, others = self._changed()
        tensors = [tensor.detach() for tensor in (*weights, *others)]
        before, undrawn = [tensor.clone() for tensor in tensors], _random_state()
        metrics = step(batch)
        if _random_state() != undrawn:
            self.note = "its losses draw random numbers in Python, which a CUDA graph would repeat"
            return metrics
        expected = [tensor.clone() for tensor in tensors]
        _assign(tensors, before)
        self._capture(step, batch, progress)
        if not self.note:
            self._replay(batch)
            wanted = expected[: len(weights)]
            if not _distance(tensors, wanted) <= _MOST_ERROR * _distance(before, wanted):
                self.note = "its CUDA graph gave other weights, as it does with dropout"
        _assign(tensors, expected)
        return metrics


def _random_state() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))


def _assign(tensors: list[Tensor], values: list[Tensor]) -> None:
    for tensor, value in zip(tensors, values, strict=True):
        tensor.copy_(value)


def _distance(tensors: list[Tensor], weights: list[Tensor]) -> float:
    return sum(float((a - b).square().sum()) for a, b in zip(tensors, weights, strict=False)) ** 0.5
