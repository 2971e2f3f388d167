"""Networks with random weights, without an algorithm."""

import torch

from selfplay.networks.export.exports import exports_of
from selfplay.networks.model import Architecture, Model
from selfplay.networks.modules.network import Network
from selfplay.networks.settings import NetworkSettings


def untrained(spec, head="policy_value", layer_norm=False, seed=0, **settings):
    heads = {
        "policy_value": {"policy": spec.actions, "value": spec.players},
        "policy": {"policy": spec.actions},
        "value": {"value": spec.players},
        "q": {"q": spec.actions},
        "dueling_q": {"advantage": spec.actions, "baseline": 1},
    }
    torch.manual_seed(seed)
    return Network(NetworkSettings(**settings).definition(spec, heads[head], layer_norm))


def model_of(network):
    definition = network.definition
    policies = (
        "greedy",
        *["network"] * ("policy" in definition.heads),
        *["search"] * ("value" in definition.heads),
    )
    return Model(Architecture(definition, *exports_of([definition]), policies), network.arrays())
