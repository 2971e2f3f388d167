"""A network and its weights in a form that needs no PyTorch: what workers play with and checkpoints store."""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any

from pydantic import BaseModel, Field

from selfplay.networks.definition import Arrays, Definition


class Export(BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    """What PyTorch found out about a module, once."""

    graph: bytes | None = Field(repr=False)
    """ONNX, with the weights as inputs. None if the module cannot be exported."""
    shapes: dict[str, tuple[int, ...]] = Field(repr=False)
    """Of each entry of the module's `state_dict`."""
    weights: int
    multiplications: int
    activations: int
    """Both roughly, for one row."""
    note: str = ""
    """Why workers run it in PyTorch, if they do."""


def export_key(definition: Definition) -> str:
    """Equal for equal modules. The order of the heads counts."""
    fields = asdict(definition)
    if definition.spec.input_scale is None:
        del fields["spec"]["input_scale"]
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Architecture:
    definition: Definition
    export: Export
    policies: tuple[str, ...] = ()
    """Which of `greedy`, `network` and `search` its algorithm offers."""
    step: "Architecture | None" = None
    """Of a learned model: the network that search calls in place of the rules."""

    @property
    def with_step(self) -> list["Architecture"]:
        return [self, self.step] if self.step else [self]

    @property
    def squashes_values(self) -> bool:
        """The value is the tanh of the head. A learned model gives the number itself."""
        return self.can_search and self.step is None

    @property
    def scores_are_values(self) -> bool:
        return self.definition.scores_are_values

    @property
    def can_search(self) -> bool:
        return "search" in self.policies

    @property
    def values_afterstates(self) -> bool:
        return self.definition.values_afterstates

    def describe(self) -> dict[str, Any]:
        """For `check` and `export`."""
        definition, spec = self.definition, self.definition.spec
        head = "dueling_q" if definition.is_dueling else definition.scores_head
        common = {
            "kind": definition.kind,
            "head": "value" if self.values_afterstates else "policy_value" if self.can_search else head,
            "heads": definition.heads,
            "tensor_shape": spec.tensor_shape,
            "players": spec.players,
            "actions": spec.actions,
            "weights": self.export.weights,
        }
        if spec.input_scale:
            common["input_scale"] = spec.input_scale._asdict()
        if definition.source is not None or self.step:
            return common | {"args": definition.args}
        unset = {"layer_norm": False, "line": 0, "first_width": 0}
        kind = definition.kind if definition.kind in ("resnet", "convnet", "boardnet") else "mlp"
        return common | unset | definition.args | {"kind": kind, "squash": not spec.binary_features}


@dataclass(frozen=True)
class Model:
    architecture: Architecture
    weights: Arrays
    """The module's `state_dict`."""
