"""A network in eight-bit integers. Scales are fixed when it is built, so a row never depends on its batch."""

import functools
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper

from selfplay.kernels import cpu_has
from selfplay.networks.definition import Arrays
from selfplay.networks.export.graph import WEIGHT_PREFIX, Graph, copy_of, prune, value_info
from selfplay.networks.runtimes.onnx_runtime import OnnxRuntime
from selfplay.networks.runtimes.runtime import Forward

# Room for positions whose activations pass those of the sample. An input of 1 then rounds to itself.
_HEADROOM = 255 / 240
# Keeps a bias within 32 bits where weights or activations are still all zero.
_SMALLEST_RANGE = 1e-2
# CPUs without VNNI add pairs of products in 16 bits, which larger weights would overflow.
_LARGEST_WEIGHT = 127 if cpu_has("avx512vnni") or cpu_has("avxvnni") else 63
# A first layer with fewer inputs gains nothing, and would lose precision.
_FEWEST_INPUTS = 8


class _Layer(NamedTuple):
    result: str
    given: str
    weight: str
    bias: str | None


class _Plan(NamedTuple):
    calibration: Graph
    """Its outputs are the activations that are rounded."""
    rounded: Graph
    layers: list[_Layer]


class Int8Runtime(OnnxRuntime):
    def serves(self) -> bool:
        return self.precision == "int8"

    def load(self, weights: Arrays) -> Forward:
        """The first call's features set the scales, so they should be like those to come."""
        calibrated: Forward | None = None

        def forward(features: np.ndarray) -> Arrays:
            nonlocal calibrated
            calibrated = calibrated or self._forward(*self.quantised(weights, features), rounded=True)
            return calibrated(features)

        return forward

    def quantised(self, weights: Arrays, sample: np.ndarray) -> tuple[Graph, Arrays]:
        plan, values = _plan(self.graph, tuple(self.architecture.export.shapes.items())), dict(weights)
        if not plan.layers:
            return self.graph, values
        activations = self._forward(plan.calibration, values)(sample).values()
        for name, seen in zip(plan.calibration.outputs, activations, strict=True):
            low, high = _HEADROOM * float(seen.min(initial=0)), _HEADROOM * float(seen.max(initial=0))
            values[f"scale/{name}"] = scale = np.array(max(high - low, _SMALLEST_RANGE) / 255, np.float32)
            values[f"zero/{name}"] = np.array(np.rint(-low / scale), np.uint8)
            values[f"mean/{name}"] = seen.mean(axis=(0, *range(2, seen.ndim)))
        for layer in plan.layers:
            values |= _rounded_weights(layer, values)
        return plan.rounded, values


def _rounded_weights(layer: _Layer, values: Arrays) -> Arrays:
    weight = values[layer.weight]
    rows = weight.reshape(len(weight), -1)
    scale = np.maximum(np.abs(rows).max(axis=1), _SMALLEST_RANGE) / _LARGEST_WEIGHT
    steps = np.rint(rows / scale[:, None])
    rounded = {
        f"weight/{layer.result}": steps.astype(np.int8).reshape(weight.shape),
        f"weight_scale/{layer.result}": scale,
        f"weight_zero/{layer.result}": np.zeros(len(scale), np.int8),
    }
    if layer.bias:
        rounded[f"bias_scale/{layer.result}"] = bias_scale = scale * values[f"scale/{layer.given}"]
        # Inputs are far from 0 on average, so rounding the weights shifts each result. The bias takes that back.
        means = values[f"mean/{layer.given}"].reshape(-1, weight.shape[1])  # for each group of a convolution
        errors = (steps * scale[:, None] - rows).reshape(len(means), -1, weight.shape[1], weight[0, 0].size)
        bias = values[layer.bias] - np.einsum("goik,gi->go", errors, means).ravel()
        rounded[f"bias/{layer.result}"] = np.rint(bias / bias_scale).astype(np.int32)
    return rounded


@functools.lru_cache(16)
def _plan(graph: Graph, shapes: tuple[tuple[str, tuple[int, ...]], ...]) -> _Plan:
    activations, layers = _choose(graph, dict(shapes))
    calibration = copy_of(graph.model)
    del calibration.graph.output[:]
    calibration.graph.output.extend(map(value_info, activations))
    return _Plan(Graph(calibration), Graph(_with_rounding(graph.model, activations, layers)), layers)


def _choose(graph: Graph, shapes: dict[str, tuple[int, ...]]) -> tuple[list[str], list[_Layer]]:
    """Round the first layer's input, each ReLU's result and each residual, and the layers that read them."""
    weights = {WEIGHT_PREFIX + name for name in shapes}
    learned, activations, layers = set(weights), list[str](), list[_Layer]()
    for node in graph.model.graph.node:
        if learned.intersection(node.input):
            learned.update(node.output)
        if node.op_type == "Relu" and node.output[0] not in graph.outputs:
            activations.append(node.output[0])
        elif node.op_type == "Add" and set(node.input).intersection(activations):
            results = {layer.result for layer in layers}.difference(activations, graph.outputs)
            activations += sorted(results.intersection(node.input))
        elif _has_a_row_per_result(node) and weights.issuperset(node.input[1:]):
            given = node.input[0]
            weight, *bias = (name.removeprefix(WEIGHT_PREFIX) for name in node.input[1:])
            is_first = node.op_type == "Gemm" and given not in learned
            if is_first and given not in activations and shapes[weight][1] >= _FEWEST_INPUTS:
                activations.append(given)
            if given in activations:
                layers.append(_Layer(node.output[0], given, weight, next(iter(bias), None)))
    return activations, layers


def _has_a_row_per_result(node: onnx.NodeProto) -> bool:
    transposed = any(each.name == "transB" and each.i for each in node.attribute)
    return node.op_type == "Conv" or (node.op_type == "Gemm" and transposed)


def _with_rounding(model: onnx.ModelProto, activations: list[str], layers: list[_Layer]) -> onnx.ModelProto:
    """Rounds and restores each activation and weight. ONNX Runtime fuses those pairs into integer operators."""
    rounded, restored, by_result = copy_of(model), set(), {layer.result: layer for layer in layers}
    graph = rounded.graph
    del graph.node[:]

    def restore(result: str, inputs: list[str], **axis: Any) -> str:
        graph.node.append(helper.make_node("DequantizeLinear", inputs, [result], **axis))
        return result

    def restored_activation(name: str) -> str:
        if name not in restored:
            restored.add(name)
            scales = [f"scale/{name}", f"zero/{name}"]
            graph.input.extend(map(value_info, scales))
            graph.node.append(helper.make_node("QuantizeLinear", [name, *scales], [f"rounded/{name}"]))
            restore(f"restored/{name}", [f"rounded/{name}", *scales])
        return f"restored/{name}"

    def restored_parameter(result: str, *parts: str) -> str:
        names = [f"{part}/{result}" for part in parts]
        graph.input.extend(map(value_info, names))
        return restore(f"restored_{names[0]}", names, axis=0)

    for node in model.graph.node:
        inputs = [restored_activation(name) if name in activations else name for name in node.input]
        if layer := by_result.get(node.output[0]):
            inputs[1] = restored_parameter(layer.result, "weight", "weight_scale", "weight_zero")
            inputs[2:] = [restored_parameter(layer.result, "bias", "bias_scale")] if layer.bias else []
        graph.node.append(node)
        graph.node[-1].input[:] = inputs
    prune(graph)
    return rounded
