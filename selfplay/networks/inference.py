"""Running a network forward on one CPU core, through ONNX Runtime."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime

from selfplay.networks.line_sums import LineSums
from selfplay.networks.model import Model
from selfplay.networks.onnx_graph import Graph

# Larger batches go through in pieces, which bounds the memory that activations take.
_MOST_ROWS = 2048


class Prediction(NamedTuple):
    scores: np.ndarray  # float32 [n, actions]: logits or action values, unmasked
    values: np.ndarray  # float32 [n, players] in [-1, 1], the mover's first; from a policy_value head


Evaluate = Callable[[np.ndarray], Prediction]
"""From float32 features [n, features]."""


def open_session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it keeps a plan for every batch size seen
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def front_of(graph: Graph) -> Callable[[np.ndarray], np.ndarray]:
    """From features to the graph's input."""
    layout = graph.model.architecture.line_layout
    return LineSums(layout, graph.named("layers.0")) if layout and graph.given_sums else np.asarray


class Inference:
    def __init__(self, model: Model, graph: Graph | None = None) -> None:
        graph = graph or Graph(model)
        self._session, self._front = open_session(graph.to_onnx()), front_of(graph)
        self._actions = model.architecture.actions

    def __call__(self, features: np.ndarray) -> Prediction:
        features = np.ascontiguousarray(features, np.float32)
        if len(features) <= _MOST_ROWS:
            outputs = self._run(features)
        else:
            starts = range(0, len(features), _MOST_ROWS)
            outputs = np.concatenate([self._run(features[start : start + _MOST_ROWS]) for start in starts])
        # A contiguous copy makes tanh several times as fast.
        return Prediction(outputs[:, : self._actions], np.tanh(outputs[:, self._actions :].copy()))

    def _run(self, features: np.ndarray) -> np.ndarray:
        return self._session.run(["outputs"], {"features": self._front(features)})[0]
