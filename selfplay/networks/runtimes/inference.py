"""Running a network forward on one CPU core: through ONNX Runtime, unless it is a small MLP or cannot be exported."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import onnx

from selfplay.networks.definition import Arrays
from selfplay.networks.export.graph import FEATURES, OUTPUT_PREFIX, Graph, starting_after
from selfplay.networks.model import Model
from selfplay.networks.modules import lines
from selfplay.networks.modules.lines.sums import LineSums
from selfplay.networks.runtimes import sparse

# Larger batches go through in pieces, which bounds the memory that activations take.
_MOST_ROWS = 2048
# Kernels that compute a network's first layer faster than ONNX Runtime does.
_FIRST_LAYERS = {lines.KIND: LineSums}


class Prediction(NamedTuple):
    scores: np.ndarray  # float32 [n, actions]: logits or action values, unmasked; no columns for afterstates
    values: np.ndarray  # float32 [n, players] in [-1, 1], the mover's first; no columns if it cannot search


Evaluate = Callable[[np.ndarray], Prediction]
Forward = Callable[[np.ndarray], Arrays]
"""Both from float32 features [n, features]. The second gives each of the network's outputs, unchanged."""


class Inference:
    def __init__(self, model: Model, forward: Forward | None = None) -> None:
        architecture = model.architecture
        self._sizes, self._scores = architecture.definition.outputs, architecture.definition.scores_head
        self._has_values = architecture.can_search
        self._squash = np.tanh if architecture.squashes_values else np.asarray
        if forward is None and architecture.export.graph is None:
            from selfplay.networks.runtimes.torch_inference import TorchForward

            forward = TorchForward(architecture.definition).load(model.weights)
        self._forward = forward or _fp32_forward(model)

    def __call__(self, features: np.ndarray) -> Prediction:
        outputs = self.outputs(features)
        scores = outputs[self._scores] if self._scores else np.empty((len(features), 0), np.float32)
        return Prediction(
            scores, self._squash(outputs["value"]) if self._has_values else scores[:, :0].copy()
        )

    def outputs(self, features: np.ndarray) -> Arrays:
        features = np.ascontiguousarray(features, np.float32)
        if 0 < len(features) <= _MOST_ROWS:
            return self._forward(features)
        starts = range(0, len(features), _MOST_ROWS)
        parts = [self._forward(features[start : start + _MOST_ROWS]) for start in starts]
        return {
            name: np.concatenate([np.empty((0, size), np.float32), *(part[name] for part in parts)])
            for name, size in self._sizes.items()
        }


def graph_of(model: Model) -> Graph:
    """The part of the network that ONNX Runtime computes."""
    return _graph(model.architecture.export.graph, model.architecture.definition.kind)


@functools.lru_cache(16)
def _graph(exported: bytes, kind: str) -> Graph:
    whole = onnx.load_from_string(exported)
    kernel = _FIRST_LAYERS.get(kind)
    return Graph(starting_after(whole, f"{kernel.LAYER}.weight") if kernel else whole)


def _first_layer(model: Model, rounded: bool = False) -> Callable[[np.ndarray], np.ndarray]:
    """What comes before `graph_of(model)`. It may be `rounded` where the rest is."""
    definition = model.architecture.definition
    kernel = _FIRST_LAYERS.get(definition.kind)
    return kernel.of(definition, model.weights, rounded) if kernel else np.asarray


def _fp32_forward(model: Model) -> Forward:
    graph, outputs = graph_of(model), model.architecture.definition.outputs
    if not sparse.suits(layers := sparse.layers_of(graph), model.weights):
        return onnx_forward(model, graph, model.weights)
    names = [name.removeprefix(OUTPUT_PREFIX) for name in graph.outputs]
    first_layer = _first_layer(model)
    rest = sparse.SparseMLP(layers, model.weights, {name: outputs[name] for name in names})
    return lambda features: rest(first_layer(features))


def onnx_forward(model: Model, graph: Graph, weights: Arrays, rounded: bool = False) -> Forward:
    """`graph` is `graph_of(model)`, or one made from it, which takes these weights."""
    first_layer = _first_layer(model, rounded)
    session, names = graph.session(weights), [name.removeprefix(OUTPUT_PREFIX) for name in graph.outputs]
    return lambda features: dict(
        zip(names, session.run(graph.outputs, {FEATURES: first_layer(features)}), strict=True)
    )
