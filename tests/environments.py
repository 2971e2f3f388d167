"""Small Gymnasium and PettingZoo environments, written in the ways that people write them."""

import functools
import random
import types

import gymnasium
import numpy as np
import pettingzoo
from gymnasium import spaces
from pettingzoo.utils import AgentSelector, wrappers


class Errands(gymnasium.Env):
    """Run each of four errands once. `mask_in` says which library's convention it follows."""

    action_space = spaces.Discrete(4)

    def __init__(self, mask_in):
        self.mask_in = mask_in
        self.key = {"rllib": "observations", "pettingzoo": "observation"}.get(mask_in)
        self.observation_space = spaces.Box(0, 1, (4,))
        if self.key:
            self.observation_space = spaces.Dict(
                {self.key: spaces.Box(0, 1, (4,)), "action_mask": spaces.Box(0, 1, (4,))}
            )
        if mask_in == "method":
            self.action_masks = lambda: [bool(each) for each in self.open]

    def report(self):
        seen = {self.key: self.open.copy(), "action_mask": self.open.copy()} if self.key else self.open.copy()
        return seen, {"action_mask": self.open.astype(np.int8)} if self.mask_in == "info" else {}

    def reset(self, seed=None, options=None):
        self.open = np.ones(4, np.float32)
        return self.report()

    def step(self, action):
        assert self.open[action], "that errand is done"
        self.open[action] = 0
        seen, info = self.report()
        return seen, 1.0, not self.open.any(), False, info


class Lottery(gymnasium.Env):
    """Action 0 pays one unit. Action 1 pays ten, three times in ten."""

    action_space, observation_space = spaces.Discrete(2), spaces.Discrete(1)

    def __init__(self, unit):
        self.unit = unit

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.unit * (10 * (self.np_random.random() < 0.3) if action else 1), True, False, {}


class Auction(gymnasium.Env):
    """Pick the highest of three bids."""

    action_space = spaces.Discrete(3)

    def __init__(self, low, high, bounded=True):
        self.range = low, high
        self.observation_space = spaces.Box(*(self.range if bounded else (-np.inf, np.inf)), (3,), np.float64)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.bids = self.np_random.uniform(*self.range, 3)
        return self.bids.copy(), {}

    def step(self, action):
        return self.bids.copy(), float(action == self.bids.argmax()), True, False, {}


class Safe(gymnasium.Env):
    """One combination opens it. It remembers what was tried."""

    observation_space = spaces.Discrete(1)

    def __init__(self, dials=None, mask=None):
        self.action_space = dials or spaces.MultiDiscrete([3, 2])
        self.info = {} if mask is None else {"action_mask": mask}

    def reset(self, seed=None, options=None):
        return 0, self.info

    def step(self, action):
        assert self.action_space.contains(action)
        Safe.tried = action
        return 0, float(np.array_equal(action, [1, 1])), True, False, {}


class Drift(gymnasium.Env):
    """A square moves for two steps. Then say which way it went, which no single picture shows."""

    action_space = spaces.Discrete(2)

    def __init__(self, side=84):
        self.observation_space = spaces.Box(0, 255, (side, side, 3), np.uint8)

    def picture(self):
        picture, size = (
            np.full(self.observation_space.shape, 40, np.uint8),
            self.observation_space.shape[0] // 4,
        )
        left = (3 * size) // 2 + (2 - self.steps) * (size // 2) * (1 if self.leftwards else -1)
        picture[size : 2 * size, left : left + size] = (250, 120, 7)
        return picture

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.leftwards = 0, int(self.np_random.integers(2))
        return self.picture(), {}

    def step(self, action):
        if self.steps == 2:
            return self.picture(), float(action == self.leftwards), True, False, {}
        self.steps += 1
        return self.picture(), 0.0, False, False, {}


class Marathon(gymnasium.Env):
    """Truncates itself after a limit with a name, or else when its data runs out. Action 1 may give up."""

    action_space, observation_space = spaces.Discrete(2), spaces.Discrete(1)

    def __init__(self, named):
        self.data, self.may_give_up = range(12_000), named
        if named:
            self.max_steps = len(self.data)

    def reset(self, seed=None, options=None):
        self.done = 0
        return 0, {}

    def step(self, action):
        self.done += 1
        return 0, 1.0, bool(action and self.may_give_up), self.done == len(self.data), {}


class Tightrope(gymnasium.Env):
    """Action 1 falls off, so random play never meets a limit. `settings` become its attributes."""

    action_space, observation_space = spaces.Discrete(2), spaces.Discrete(1)

    def __init__(self, **settings):
        vars(self).update(settings)
        self.options = types.SimpleNamespace(**settings.get("options", {}))

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, (1 - action) / 1_000_000, bool(action), False, {}


for each in (Errands, Lottery, Auction, Safe, Drift, Marathon, Tightrope):
    gymnasium.register(f"{each.__name__}-v0", each)


class Matches(pettingzoo.AECEnv):
    """Take one or two matches. Whoever takes the last wins, and a third player, if any, leaves after one move."""

    def __init__(self, players=2, count=13, seeded=True):
        self.possible_agents, self.count, self.seeded = ["ann", "bob", "cy"][:players], count, seeded

    def observation_space(self, agent):
        return spaces.Discrete(self.count + 1)

    def action_space(self, agent):
        return spaces.Discrete(2, start=1)

    def observe(self, agent):
        return self.left

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = self.possible_agents[:], "ann"
        self.left = self.count if self.seeded else random.randint(3, self.count)
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        self.left -= action
        self.rewards = {agent: (self.left == 0) * (1 if agent == mover else -1) for agent in self.agents}
        self.terminations = {agent: self.left == 0 or agent == mover == "cy" for agent in self.agents}
        self.infos = {agent: {"action_mask": np.int8([1, self.left > 1])} for agent in self.agents}
        self.agent_selection = self.agents[(self.agents.index(mover) + 1) % len(self.agents)]
        return self._deads_step_first()


class Meeting(pettingzoo.ParallelEnv):
    """Both are paid if each goes to the place on the sign. They see and can do different things."""

    possible_agents = ("host", "guest")

    def observation_space(self, agent):
        return spaces.Discrete(2 if agent == "host" else 3)

    def action_space(self, agent):
        return spaces.Discrete(3 if agent == "host" else 2)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = random.Random(seed)
        self.agents, self.sign = list(self.possible_agents), self.rng.randrange(2)
        return dict.fromkeys(self.agents, self.sign), {agent: {} for agent in self.agents}

    def step(self, actions):
        agents, self.agents = self.agents, []
        met = float(actions["host"] == actions["guest"] == self.sign)
        return tuple(dict.fromkeys(agents, value) for value in (self.sign, met, True, False, {}))


class Rounds(pettingzoo.AECEnv):
    """The shape of PettingZoo's turn-based template: a seed that only reset sets, and no end but the time limit.

    The higher number wins a round. `account` spoils the book-keeping in one of the usual ways.
    """

    metadata = {"name": "rounds", "is_parallelizable": True}  # noqa: RUF012

    def __init__(self, account="right"):
        self.possible_agents, self.account, self.render_mode = ["one", "two"], account, None

    def observation_space(self, agent):
        return spaces.Discrete(4)

    def action_space(self, agent):
        return spaces.Discrete(3, seed=self.first_seed)

    def observe(self, agent):
        return np.array(self.shown[agent])

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.first_seed = seed
        self.agents, self.round = self.possible_agents[:], 0
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos, self.shown = {agent: {} for agent in self.agents}, dict.fromkeys(self.agents, 3)
        self.selector = AgentSelector(self.agents)
        self.agent_selection = self.selector.next()

    def step(self, action):
        if self.truncations[mover := self.agent_selection]:
            return self._was_dead_step(action)
        if self.account != "never_cleared":
            self._cumulative_rewards[mover] = 0
        if self.selector.is_last():
            lead, self.round = int(np.sign(self.first - action)), self.round + 1
            self.rewards, self.shown = {"one": lead, "two": -lead}, {"one": action, "two": self.first}
            self.truncations = dict.fromkeys(self.agents, self.round == 3)
            self._accumulate_rewards()
        else:
            self.first = action
        if self.account == "last_only" or (self.account != "stale" and mover == "one"):
            self._clear_rewards()
        self.agent_selection = self.selector.next()


def rounds(account="right"):
    return wrappers.OrderEnforcingWrapper(wrappers.AssertOutOfBoundsWrapper(Rounds(account)))


class Walk(pettingzoo.ParallelEnv):
    """The shape of the parallel template and, with `masked`, of the masking tutorial.

    Each step pays 1 up to the time limit. Action 1 takes an agent out of the game, from step `exits_from` on.
    """

    metadata = {"name": "walk"}  # noqa: RUF012

    def __init__(self, max_cycles=3, exits_from=0, masked=False):
        self.possible_agents, self.render_mode = ["one", "two"], None
        self.last_step, self.exits_from, self.masked = max_cycles, exits_from, masked

    @functools.cache  # noqa: B019
    def observation_space(self, agent):
        return spaces.MultiDiscrete([4, 2])

    @functools.cache  # noqa: B019
    def action_space(self, agent):
        return spaces.Discrete(3, seed=self.first_seed)

    def seen(self):
        place = (min(self.time, 3), 0)
        view = {"observation": place, "action_mask": [1, 1, 0]} if self.masked else place
        return dict.fromkeys(self.agents, view)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.first_seed = seed
        self.agents, self.time = self.possible_agents[:], 0
        return self.seen(), {agent: {} for agent in self.agents}

    def step(self, actions):
        out = {agent: action == 1 and self.time >= self.exits_from for agent, action in actions.items()}
        self.time += 1
        seen, is_late = self.seen(), self.time >= self.last_step
        self.agents = [agent for agent in actions if not (out[agent] or is_late)]
        return (
            seen,
            dict.fromkeys(actions, 1),
            out,
            dict.fromkeys(actions, is_late),
            {each: {} for each in actions},
        )


def walk_in_turns(**arguments):
    environment = Walk(**arguments)
    environment.first_seed = 0
    return pettingzoo.utils.parallel_to_aec(environment)
