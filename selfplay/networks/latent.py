"""What is known of a learned model without PyTorch: the definitions of its two ways in.

A model has three modules. From a position, *representation* gives a latent state. From a latent state and an action,
*dynamics* gives the next one, the rewards and who moves then. From either, *prediction* gives a policy and values.
"""

import dataclasses
from typing import NamedTuple

from selfplay.networks.definition import Definition, NetworkSpec

KIND, STEP_KIND, DYNAMICS_KIND = "latent", "latent-step", "dynamics"


class ModelShape(NamedTuple):
    """What an algorithm asks of its learned model."""

    latent_size: int
    width: int
    """Of the built-in dynamics and prediction networks."""
    discount: float
    """Per move."""
    reconstructs: bool = False
    """The module has a linear `decoder`, from a latent state to the features."""


def step_definition(definition: Definition) -> Definition | None:
    """Dynamics and then prediction, as a network whose observation is a latent state and an action, one-hot.

    Its weights are among the whole model's, under the same names.
    """
    if definition.kind != KIND:
        return None
    spec = definition.spec
    inputs = NetworkSpec((definition.heads["latent"] + spec.actions,), spec.players, spec.actions, False)
    heads = definition.heads | {"reward": spec.players, "next_player": spec.players + 1}
    return dataclasses.replace(definition, kind=STEP_KIND, spec=inputs, heads=heads)
