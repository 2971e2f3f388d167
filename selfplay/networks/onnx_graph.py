"""The networks as ONNX graphs. Built directly, because PyTorch's exporter takes seconds and weights change often."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from selfplay.networks.lines import Layer, LineLayers
from selfplay.networks.model import Architecture, Model

OPSET = 18
IR_VERSION = 8


class Graph:
    """`features` [n, features] to `outputs` [n, outputs]: unmasked action scores, then values before their tanh.

    With line inputs, only a `standalone` graph starts from the features. Any other is given `LineSums` of them.
    """

    def __init__(self, model: Model, standalone: bool = False) -> None:
        self.model = model
        self.given_sums = bool(model.architecture.line) and not standalone
        self.activations: list[str] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        shape = model.architecture
        features = _squash(self, "features") if shape.squash else "features"
        hidden = (_convolutional if shape.convolutional else _dense)(self, shape, features)
        head = Layer(model.weights["head.weight"], model.weights["head.bias"])
        self.apply(Layer(*map(_fold_dueling, head)) if shape.head == "dueling_q" else head, hidden)
        self._nodes[-1].output[0] = "outputs"

    def to_onnx(self, also: Sequence[str] = ()) -> onnx.ModelProto:
        """`also` names activations to give as further outputs."""
        shape, real = self.model.architecture, onnx.TensorProto.FLOAT
        given = shape.widths[0] if self.given_sums else shape.features
        inputs = [helper.make_tensor_value_info("features", real, ["batch", given])]
        outputs = [helper.make_tensor_value_info("outputs", real, ["batch", shape.outputs])]
        outputs += [helper.make_tensor_value_info(name, real, None) for name in also]
        return helper.make_model(
            helper.make_graph(self._nodes, "selfplay", inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
        )

    def add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Append a node, whose inputs are earlier results or constants, and return its result."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        result = f"node{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, value: np.ndarray) -> str:
        self._constants.append(numpy_helper.from_array(value, f"constant{len(self._constants)}"))
        return self._constants[-1].name

    def activation(self, result: str, binary: bool = False) -> str:
        """Mark a result that an int8 graph rounds."""
        if not binary:
            self.activations.append(result)
        return result

    def parameters(self, layer: Layer, hidden: str) -> Sequence[str | np.ndarray]:
        return layer

    def apply(self, layer: Layer, hidden: str) -> str:
        if layer.weight.ndim == 2:
            return self.add("Gemm", hidden, *self.parameters(layer, hidden), transB=1)
        return self.add(
            "Conv", hidden, *self.parameters(layer, hidden), pads=[layer.weight.shape[-1] // 2] * 4
        )

    def named(self, name: str) -> Layer:
        return Layer(*(self.model.weights[f"trunk.{name}.{part}"] for part in Layer._fields))

    def layer(self, name: str, hidden: str) -> str:
        """The dense or convolutional layer whose weights have this name."""
        return self.apply(self.named(name), hidden)

    def relu(self, hidden: str) -> str:
        return self.activation(self.add("Relu", hidden))


def _squash(graph: Graph, features: str) -> str:
    one = np.array(1, np.float32)
    size = graph.add("Log", graph.add("Max", graph.add("Abs", features), one))
    return graph.add("Mul", graph.add("Clip", features, np.asarray(-one), one), graph.add("Add", size, one))


def _with_lines(graph: Graph, layers: LineLayers, features: str) -> str:
    def clipped(layer: Layer, inputs: str) -> str:
        return graph.add("Clip", graph.apply(layer, inputs), np.array(0, np.float32), np.array(1, np.float32))

    wider = graph.add("Concat", features, clipped(layers.near, features), axis=1)
    return graph.add(
        "Concat", wider, clipped(layers.threats, wider), clipped(layers.others, features), axis=1
    )


def _first_layer(graph: Graph, shape: Architecture, features: str) -> str:
    if graph.given_sums:
        return features
    if shape.line_layers:
        return graph.layer("layers.0", _with_lines(graph, shape.line_layers, features))
    return graph.layer("layers.0", graph.activation(features, binary=not shape.squash))


def _dense(graph: Graph, shape: Architecture, features: str) -> str:
    hidden = _first_layer(graph, shape, features)
    for index in range(shape.depth if shape.kind == "mlp" else 1):
        if index:
            hidden = graph.layer(f"layers.{index}", hidden)
        if shape.layer_norm:
            hidden = graph.add("LayerNormalization", hidden, *graph.named(f"norms.{index}"))
        hidden = graph.relu(hidden)
    return hidden if shape.kind == "mlp" else _blocks(graph, shape, hidden)


def _convolutional(graph: Graph, shape: Architecture, features: str) -> str:
    edge, axis = np.array([shape.features - shape.players]), np.array([1])
    planes = graph.add("Slice", features, np.array([0]), edge, axis)
    planes = graph.add("Reshape", planes, np.array([-1, *shape.tensor_shape]))
    mover = graph.layer("mover", graph.add("Slice", features, edge, np.array([shape.features]), axis))
    hidden = graph.add("Add", graph.layer("stem", planes), graph.add("Unsqueeze", mover, np.array([2, 3])))
    hidden = _blocks(graph, shape, graph.relu(hidden))
    return graph.add("Flatten", graph.relu(graph.layer("narrow", hidden)))


def _blocks(graph: Graph, shape: Architecture, hidden: str) -> str:
    for index in range(shape.depth):
        inner = graph.relu(graph.layer(f"blocks.{index}.first", hidden))
        change = graph.activation(graph.layer(f"blocks.{index}.second", inner))
        hidden = graph.relu(graph.add("Add", change, hidden))
    return hidden


def _fold_dueling(rows: np.ndarray) -> np.ndarray:
    """Advantage less its mean, plus value, is linear: do it to the head's weights once."""
    advantages, value = rows[:-1], rows[-1:]
    return np.concatenate([advantages - advantages.mean(axis=0) + value, value])
