"""A policy as one file that needs nothing of this project: ONNX, or safetensors."""

import dataclasses
import json
from typing import Any

import numpy as np
import onnx
import safetensors.numpy
from onnx import TensorProto, helper, numpy_helper

from selfplay.games import Game
from selfplay.games.custom import CustomRules
from selfplay.games.native import native_game
from selfplay.networks.onnx_graph import Graph
from selfplay.policy import NetworkPolicy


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
    if architecture.head == "policy_value":
        outputs["values"] = (
            "float32 [batch, players]: the return still to come in the game's units, "
            "for the player to move and then the others in seat order from there"
        )
    return {
        "game": spec.name,
        "policy": "greedy" if policy.greedy else "network",
        "inputs": {
            "features": f"float32 [batch, {spec.features}]: {_describe_tensor(policy.game)}, of shape "
            f"{list(spec.tensor_shape)}, flattened row by row; then the player to move, one-hot",
            "mask": f"bool [batch, {spec.actions}]: true for each legal action, from the game's lowest id up",
        },
        "outputs": outputs,
        "architecture": dataclasses.asdict(architecture),
    }


def _describe_tensor(game: Game) -> str:
    if game.backend == "gymnasium":
        return "gymnasium.spaces.flatten of the observation (a picture has its colours first, divided by 255)"
    if isinstance(game.openspiel.rules, CustomRules):
        return "observe(player) for the player to move"
    if native_game(game.openspiel):
        return (
            "a plane of the mover's stones and one of the opponent's (Connect Four's first row is the bottom)"
        )
    tensor = "information_state_tensor" if game.openspiel.reads_information_state else "observation_tensor"
    return f"OpenSpiel's {tensor}() for the player to move, in the game's turn-based form"


def to_safetensors(policy: NetworkPolicy, description: dict[str, Any]) -> bytes:
    """The weights under their PyTorch names."""
    return safetensors.numpy.save(policy.model.weights, {"selfplay": json.dumps(description)})


def to_onnx(policy: NetworkPolicy, description: dict[str, Any]) -> bytes:
    """The network, followed by the mask and the choice among actions."""
    model, architecture = Graph(policy.model, standalone=True).to_onnx(), policy.model.architecture
    graph, actions = model.graph, architecture.actions

    def add(result: str, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> None:
        names = [value if isinstance(value, str) else f"{result}_{i}" for i, value in enumerate(inputs)]
        for name, value in zip(names, inputs, strict=True):
            if not isinstance(value, str):
                graph.initializer.append(numpy_helper.from_array(value, name))
        graph.node.append(helper.make_node(operator, names, [result], **attributes))

    def columns(result: str, start: int, end: int) -> None:
        add(result, "Slice", "outputs", np.array([start]), np.array([end]), np.array([1]))

    columns("scores", 0, actions)
    add("legal_scores", "Where", "mask", "scores", np.array(-np.inf, np.float32))
    add("probabilities", "Hardmax" if policy.greedy else "Softmax", "legal_scores", axis=1)
    widths = {"probabilities": actions, "scores": actions}
    if architecture.head == "policy_value":
        columns("value_logits", actions, architecture.outputs)
        add("scaled_values", "Tanh", "value_logits")
        add("values", "Mul", "scaled_values", np.array(policy.game.spec.utility_scale, np.float32))
        widths["values"] = architecture.players

    graph.input.append(helper.make_tensor_value_info("mask", TensorProto.BOOL, ["batch", actions]))
    del graph.output[:]
    for name, width in widths.items():
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width]))
    helper.set_model_props(model, {"selfplay": json.dumps(description)})
    onnx.checker.check_model(model)
    return model.SerializeToString()
