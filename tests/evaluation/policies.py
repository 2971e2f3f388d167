"""Trees, tables and policies that several test files use."""

import functools

import numpy as np
import torch
from open_spiel.python import policy as openspiel_policy

from evaluation import GameTree
from selfplay.policies.policy import Policy
from tests.selfplay.networks.random_weights import model_of, untrained

tree_of = functools.cache(GameTree.from_game)


def random_table(tree, seed):
    weights = np.random.default_rng(seed).exponential(size=tree.mask.shape) * tree.mask
    return weights / weights.sum(axis=1, keepdims=True)


def random_openspiel_policy(rules, seed):
    """Drawn over OpenSpiel's own list of information states, not ours."""
    policy = openspiel_policy.TabularPolicy(rules)
    weights = np.random.default_rng(seed).exponential(size=policy.legal_actions_mask.shape)
    weights *= policy.legal_actions_mask
    policy.action_probability_array = weights / weights.sum(axis=1, keepdims=True)
    return policy


def untrained_model(game, seed=0, head="policy_value"):
    network = untrained(game.spec, head, seed=seed, width=16, depth=1)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return model_of(network)


class FirstLegal(Policy):
    def __init__(self, game):
        self.game = game

    def probabilities(self, states, slots):
        mask = states.observe(slots).mask
        return np.eye(mask.shape[1])[mask.argmax(axis=1)]
