"""A network in eight-bit integers. Scales are fixed when it is built, so a row never depends on its batch."""

from collections.abc import Sequence

import numpy as np

from selfplay.networks.inference import Inference, front_of, open_session
from selfplay.networks.lines import Layer
from selfplay.networks.model import Model
from selfplay.networks.onnx_graph import Graph

# Room for positions whose activations pass those of the sample.
_HEADROOM = 1.25
# Keeps a bias within 32 bits where weights or activations are still all zero.
_SMALLEST_RANGE = 1e-2
# CPUs without VNNI add pairs of products in 16 bits, which larger weights would overflow.
_LARGEST_WEIGHT = 63


def int8_inference(model: Model, sample: np.ndarray) -> Inference:
    """`sample` holds features like those to come."""
    plain = Graph(model)
    session = open_session(plain.to_onnx(plain.activations))
    _, *activations = session.run(None, {"features": front_of(plain)(sample)})
    ranges = [
        (_HEADROOM * float(seen.min(initial=0)), _HEADROOM * float(seen.max(initial=0)))
        for seen in activations
    ]
    return Inference(model, _Int8Graph(model, ranges))


class _Int8Graph(Graph):
    """Rounds and restores each activation and weight. ONNX Runtime fuses those pairs into integer operators."""

    def __init__(self, model: Model, ranges: list[tuple[float, float]]) -> None:
        self._ranges = iter(ranges)
        self._scales: dict[str, np.ndarray] = {}
        super().__init__(model)

    def activation(self, result: str, binary: bool = False) -> str:
        low, high = (0, 1) if binary else next(self._ranges)
        scale = np.array(max(high - low, _SMALLEST_RANGE) / 255, np.float32)
        zero = np.array(np.rint(-low / scale), np.uint8)
        restored = self.add("DequantizeLinear", self.add("QuantizeLinear", result, scale, zero), scale, zero)
        self._scales[restored] = scale
        return restored

    def parameters(self, layer: Layer, hidden: str) -> Sequence[str | np.ndarray]:
        if hidden not in self._scales:
            return layer
        rows = layer.weight.reshape(len(layer.weight), -1)
        scale = np.maximum(np.abs(rows).max(axis=1), _SMALLEST_RANGE) / _LARGEST_WEIGHT
        weight = np.rint(rows / scale[:, None]).astype(np.int8).reshape(layer.weight.shape)
        bias_scale = scale * self._scales[hidden]
        bias = np.rint(layer.bias / bias_scale).astype(np.int32)
        return [
            self.add("DequantizeLinear", weight, scale, np.zeros(len(scale), np.int8), axis=0),
            self.add("DequantizeLinear", bias, bias_scale, axis=0),
        ]
