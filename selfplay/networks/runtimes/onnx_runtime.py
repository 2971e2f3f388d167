"""An exported graph in ONNX Runtime, in fp32 on one CPU core."""

import functools
from collections.abc import Callable

import numpy as np
import onnx

from selfplay.networks.definition import Arrays
from selfplay.networks.export.graph import FEATURES, Graph, starting_after
from selfplay.networks.modules import lines
from selfplay.networks.modules.lines.sums import LineSums
from selfplay.networks.runtimes.runtime import Forward, Runtime


class OnnxRuntime(Runtime):
    def serves(self) -> bool:
        return True

    def load(self, weights: Arrays) -> Forward:
        return self._forward(self.graph, weights)

    @property
    def graph(self) -> Graph:
        """What follows `_first_layer`."""
        return _graph(self.architecture.export.graph, self.architecture.definition.kind)

    def _first_layer(self, weights: Arrays, rounded: bool = False) -> Callable[[np.ndarray], np.ndarray]:
        """With line inputs, a kernel computes it faster than the graph would."""
        definition = self.architecture.definition
        return LineSums.of(definition, weights, rounded) if definition.kind == lines.KIND else np.asarray

    def _forward(self, graph: Graph, weights: Arrays, rounded: bool = False) -> Forward:
        first_layer, session = self._first_layer(weights, rounded), graph.session(weights)
        return lambda features: dict(
            zip(graph.heads, session.run(graph.outputs, {FEATURES: first_layer(features)}), strict=True)
        )


@functools.lru_cache(16)
def _graph(exported: bytes, kind: str) -> Graph:
    whole = onnx.load_from_string(exported)
    return Graph(starting_after(whole, f"{LineSums.LAYER}.weight") if kind == lines.KIND else whole)
