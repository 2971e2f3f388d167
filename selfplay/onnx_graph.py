"""The networks as ONNX graphs. Built directly, because PyTorch's exporter takes seconds and weights change often."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from selfplay.model import Architecture, Arrays, Model

OPSET = 18
IR_VERSION = 8


def onnx_model(model: Model) -> onnx.ModelProto:
    """`features` [n, features] to `outputs` [n, outputs]: unmasked action scores, then values before their tanh."""
    shape, graph = model.architecture, _Graph(model.weights)
    features = _squash(graph, "features") if shape.squash else "features"
    hidden = (_convolutional if shape.convolutional else _dense)(graph, shape, features)
    weight, bias = model.weights["head.weight"], model.weights["head.bias"]
    if shape.head == "duelling_q":
        weight, bias = _fold_duelling(weight), _fold_duelling(bias)
    graph.add("Gemm", hidden, weight, bias, transB=1)
    graph.nodes[-1].output[0] = "outputs"
    return helper.make_model(
        helper.make_graph(
            graph.nodes,
            "selfplay",
            [helper.make_tensor_value_info("features", onnx.TensorProto.FLOAT, ["batch", shape.features])],
            [helper.make_tensor_value_info("outputs", onnx.TensorProto.FLOAT, ["batch", shape.outputs])],
            graph.constants,
        ),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )


class _Graph:
    def __init__(self, weights: Arrays) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Append a node, whose inputs are earlier results or constants, and return its result."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        result = f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, value: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(value, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def layer(self, name: str, hidden: str) -> str:
        """The dense or convolutional layer whose weights have this name."""
        weight, bias = self.weights[f"trunk.{name}.weight"], self.weights[f"trunk.{name}.bias"]
        if weight.ndim == 2:
            return self.add("Gemm", hidden, weight, bias, transB=1)
        return self.add("Conv", hidden, weight, bias, pads=[weight.shape[-1] // 2] * 4)


def _squash(graph: _Graph, features: str) -> str:
    one = np.array(1, np.float32)
    size = graph.add("Log", graph.add("Max", graph.add("Abs", features), one))
    return graph.add("Mul", graph.add("Clip", features, np.asarray(-one), one), graph.add("Add", size, one))


def _dense(graph: _Graph, shape: Architecture, hidden: str) -> str:
    for index in range(shape.depth if shape.kind == "mlp" else 1):
        hidden = graph.layer(f"layers.{index}", hidden)
        if shape.layer_norm:
            scale, bias = (graph.weights[f"trunk.norms.{index}.{part}"] for part in ("weight", "bias"))
            hidden = graph.add("LayerNormalization", hidden, scale, bias)
        hidden = graph.add("Relu", hidden)
    return hidden if shape.kind == "mlp" else _blocks(graph, shape, hidden)


def _convolutional(graph: _Graph, shape: Architecture, features: str) -> str:
    edge, axis = np.array([shape.features - shape.players]), np.array([1])
    planes = graph.add("Slice", features, np.array([0]), edge, axis)
    planes = graph.add("Reshape", planes, np.array([-1, *shape.tensor_shape]))
    mover = graph.layer("mover", graph.add("Slice", features, edge, np.array([shape.features]), axis))
    hidden = graph.add("Add", graph.layer("stem", planes), graph.add("Unsqueeze", mover, np.array([2, 3])))
    hidden = _blocks(graph, shape, graph.add("Relu", hidden))
    return graph.add("Flatten", graph.add("Relu", graph.layer("narrow", hidden)))


def _blocks(graph: _Graph, shape: Architecture, hidden: str) -> str:
    for index in range(shape.depth):
        inner = graph.add("Relu", graph.layer(f"blocks.{index}.first", hidden))
        hidden = graph.add("Relu", graph.add("Add", graph.layer(f"blocks.{index}.second", inner), hidden))
    return hidden


def _fold_duelling(rows: np.ndarray) -> np.ndarray:
    """Advantage less its mean, plus value, is linear: do it to the head's weights once."""
    advantages, value = rows[:-1], rows[-1:]
    return np.concatenate([advantages - advantages.mean(axis=0) + value, value])
