"""A policy as one file that needs nothing of this project: ONNX, or safetensors."""

import json
from typing import Any

import numpy as np
import onnx
import safetensors.numpy
from onnx import TensorProto, helper, numpy_helper

from selfplay.errors import InputError
from selfplay.networks.definition import Arrays, Heads
from selfplay.networks.export.graph import OUTPUT_PREFIX, Graph
from selfplay.networks.model import Architecture, Model
from selfplay.policies.policy import NetworkPolicy


def describe(policy: NetworkPolicy) -> dict[str, Any]:
    """What someone without this project needs to know to feed the network and read its outputs."""
    spec, architecture = policy.game.spec, policy.model.architecture
    outputs = {
        "probabilities": "float32 [batch, actions]: "
        + ("1 for the best legal action" if policy.greedy else "a softmax over the legal actions"),
        "scores": "float32 [batch, actions]: unmasked "
        + (
            f"action values, divided by {spec.utility_scale:g}"
            if architecture.scores_are_values
            else "logits"
        ),
    }
    if architecture.can_search:
        outputs["values"] = (
            "float32 [batch, players]: the return still to come in the game's units, "
            "for the player to move and then the others in seat order from there"
        )
    for name, size in _other_heads(architecture).items():
        outputs[OUTPUT_PREFIX + name] = f"float32 [batch, {size}]: the network's head '{name}', as it is"
    description: dict[str, Any] = {
        "game": spec.name,
        "policy": "greedy" if policy.greedy else "network",
        "inputs": {
            "features": f"float32 [batch, {spec.features}]: {policy.game.encoding.description}, of shape "
            f"{list(spec.tensor_shape)}, flattened row by row; then the player to move, one-hot",
            "mask": f"bool [batch, {spec.actions}]: true for each legal action, from the game's lowest id up",
        },
        "outputs": outputs,
        "architecture": architecture.describe(),
    }
    if step := architecture.step:
        description["model_step"] = {
            "features": f"float32 [batch, {step.definition.spec.features}]: a latent state, then the action and "
            "the mover, both one-hot",
            "outputs": f"{OUTPUT_PREFIX}latent, the logits of {OUTPUT_PREFIX}policy and of {OUTPUT_PREFIX}next_player, "
            f"whose last is the game's end, and {OUTPUT_PREFIX}reward and {OUTPUT_PREFIX}value, divided by "
            f"{spec.utility_scale:g}. The reward starts with the mover's, and the value with the next player's.",
        }
    if architecture.values_afterstates:
        del outputs["probabilities"], outputs["scores"], description["inputs"]["mask"]
        description["afterstates"] = (
            "Play each legal turn, and take the best sum of its rewards and the value of its result. "
            "While chance is to move, the player who moved last stands for the player to move."
        )
    return description


def _other_heads(architecture: Architecture) -> Heads:
    definition = architecture.definition
    known = {definition.scores_head, "value" if architecture.can_search else None}
    return {name: size for name, size in definition.outputs.items() if name not in known}


def to_safetensors(policy: NetworkPolicy, description: dict[str, Any]) -> bytes:
    """The weights under their PyTorch names."""
    return safetensors.numpy.save(policy.model.weights, {"selfplay": json.dumps(description)})


def _with_weights(architecture: Architecture, weights: Arrays) -> bytes:
    export = architecture.export
    if export.graph is None:
        raise InputError(f"There is no ONNX form. {export.note} Export NAME.safetensors instead.")
    return Graph(onnx.load_from_string(export.graph)).with_weights(weights)


def step_to_onnx(model: Model) -> bytes:
    """A learned model's dynamics and prediction."""
    assert model.architecture.step is not None
    return _with_weights(model.architecture.step, model.weights)


def to_onnx(policy: NetworkPolicy, description: dict[str, Any]) -> bytes:
    """The network, followed by the mask and the choice among actions."""
    architecture = policy.model.architecture
    model = onnx.load_from_string(_with_weights(architecture, policy.model.weights))
    graph, spec = model.graph, architecture.definition.spec
    actions = spec.actions

    def add(result: str, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> None:
        names = [value if isinstance(value, str) else f"{result}_{i}" for i, value in enumerate(inputs)]
        for name, value in zip(names, inputs, strict=True):
            if not isinstance(value, str):
                graph.initializer.append(numpy_helper.from_array(value, name))
        graph.node.append(helper.make_node(operator, names, [result], **attributes))

    widths = {}
    if not architecture.values_afterstates:
        graph.input.append(helper.make_tensor_value_info("mask", TensorProto.BOOL, ["batch", actions]))
        add("scores", "Identity", f"{OUTPUT_PREFIX}{architecture.definition.scores_head}")
        add("legal_scores", "Where", "mask", "scores", np.array(-np.inf, np.float32))
        add("probabilities", "Hardmax" if policy.greedy else "Softmax", "legal_scores", axis=1)
        widths = {"probabilities": actions, "scores": actions}
    if architecture.can_search:
        add("scaled_values", "Tanh" if architecture.squashes_values else "Identity", f"{OUTPUT_PREFIX}value")
        add("values", "Mul", "scaled_values", np.array(policy.game.spec.utility_scale, np.float32))
        widths["values"] = spec.players
    widths |= {OUTPUT_PREFIX + name: size for name, size in _other_heads(architecture).items()}

    del graph.output[:]
    for name, width in widths.items():
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width]))
    helper.set_model_props(model, {"selfplay": json.dumps(description)})
    onnx.checker.check_model(model)
    return model.SerializeToString()
