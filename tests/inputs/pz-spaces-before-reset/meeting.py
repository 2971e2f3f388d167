import functools

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Meeting(ParallelEnv):
    """Both get 1 if both pick the lit door."""

    metadata = {"name": "meeting"}
    possible_agents = ["left", "right"]

    @functools.cache
    def observation_space(self, agent):
        return spaces.Discrete(3)

    @functools.cache
    def action_space(self, agent):
        return spaces.Discrete(3, seed=self.last_seed)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.last_seed = seed
        self.lit = int(np.random.default_rng(seed).integers(3))
        return dict.fromkeys(self.agents, self.lit), {agent: {} for agent in self.agents}

    def step(self, actions):
        met = float(all(door == self.lit for door in actions.values()))
        both, self.agents = self.agents, []
        return (
            dict.fromkeys(both, self.lit),
            dict.fromkeys(both, met),
            dict.fromkeys(both, True),
            dict.fromkeys(both, False),
            {agent: {} for agent in both},
        )
