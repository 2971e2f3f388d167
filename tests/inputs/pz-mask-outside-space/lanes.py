import functools

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Lanes(ParallelEnv):
    """One lane is shut. Both get 1 if both take the lane after it."""

    metadata = {"name": "lanes"}
    possible_agents = ["car", "van"]

    @functools.cache
    def observation_space(self, agent):
        return spaces.MultiDiscrete([3, 3])

    @functools.cache
    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.shut = int(np.random.default_rng(seed).integers(3))
        self.view = {"observation": (self.shut, 0), "action_mask": np.int8(np.arange(3) != self.shut)}
        return dict.fromkeys(self.agents, self.view), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert self.shut not in actions.values(), "a masked action was played"
        through = float(all(lane == (self.shut + 1) % 3 for lane in actions.values()))
        both, self.agents = self.agents, []
        return (
            dict.fromkeys(both, self.view),
            dict.fromkeys(both, through),
            dict.fromkeys(both, True),
            dict.fromkeys(both, False),
            {agent: {} for agent in both},
        )
