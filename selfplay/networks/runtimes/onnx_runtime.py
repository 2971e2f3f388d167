"""An exported graph in ONNX Runtime, in fp32 on one CPU core."""

import functools
from collections.abc import Callable

import numpy as np
import onnx

from selfplay.networks.definition import Arrays
from selfplay.networks.export.graph import FEATURES, Graph, starting_after, starting_at_first_dense
from selfplay.networks.modules import lines
from selfplay.networks.modules.lines.sums import LineSums
from selfplay.networks.runtimes.runtime import Forward, Runtime
from selfplay.networks.runtimes.squash import squashed, starts_by_squashing


class OnnxRuntime(Runtime):
    def serves(self) -> bool:
        return True

    def load(self, weights: Arrays) -> Forward:
        return self._forward(self.graph, weights)

    @property
    def graph(self) -> Graph:
        """What follows `_first_layer`."""
        definition = self.architecture.definition
        return _graph(self.architecture.export.graph, definition.kind, starts_by_squashing(definition))

    def _first_layer(self, weights: Arrays, rounded: bool = False) -> Callable[[np.ndarray], np.ndarray]:
        """Sums over line inputs, or an MLP's squashing: a kernel computes either faster than the graph would."""
        definition = self.architecture.definition
        if definition.kind == lines.KIND:
            return LineSums.of(definition, weights, rounded)
        return squashed if starts_by_squashing(definition) else np.asarray

    def _forward(self, graph: Graph, weights: Arrays, rounded: bool = False) -> Forward:
        first_layer, session = self._first_layer(weights, rounded), graph.session(weights)
        return lambda features: dict(
            zip(graph.heads, session.run(graph.outputs, {FEATURES: first_layer(features)}), strict=True)
        )


@functools.lru_cache(16)
def _graph(exported: bytes, kind: str, squashes: bool) -> Graph:
    whole = onnx.load_from_string(exported)
    if kind == lines.KIND:
        return Graph(starting_after(whole, f"{LineSums.LAYER}.weight"))
    return Graph(starting_at_first_dense(whole) if squashes else whole)
