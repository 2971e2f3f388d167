import functools

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Panel(ParallelEnv):
    """Gymnasium masks a MultiBinary with 0 for off, 1 for on and 2 for free. The free switch pays."""

    metadata = {"name": "panel"}
    possible_agents = ["pilot", "mate"]

    @functools.cache
    def observation_space(self, agent):
        return spaces.Discrete(1)

    @functools.cache
    def action_space(self, agent):
        return spaces.Dict({"gear": spaces.Discrete(2), "switches": spaces.MultiBinary(3)})

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.mask = {"gear": np.int8([0, 1]), "switches": np.int8([0, 1, 2])}
        return dict.fromkeys(self.agents, 0), {agent: {"action_mask": self.mask} for agent in self.agents}

    def step(self, actions):
        for chosen in actions.values():
            assert chosen["gear"] == 1 and list(chosen["switches"][:2]) == [0, 1], (
                "a masked action was played"
            )
        lit = float(np.mean([chosen["switches"][2] for chosen in actions.values()]))
        both, self.agents = self.agents, []
        return (
            dict.fromkeys(both, 0),
            dict.fromkeys(both, lit),
            dict.fromkeys(both, True),
            dict.fromkeys(both, False),
            {agent: {} for agent in both},
        )
