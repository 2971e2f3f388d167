"""A policy as somebody else's opponent: an OpenSpiel bot, or the other seats of a Gymnasium environment."""

import warnings
from typing import Any

import gymnasium
import numpy as np
import pyspiel

from selfplay.errors import InputError
from selfplay.games.with_opponents import WithOpponents
from selfplay.masks import sample_actions
from selfplay.policies.policy import NetworkPolicy, Policy
from selfplay.search import SearchPolicy, SearchSettings

_SLOT = np.arange(1)
_MOST_SIMULATIONS = 1_000_000


class PolicyBot(pyspiel.Bot):
    """Samples the policy's moves in any seat of `policy.game.openspiel.rules`, or searches with its network."""

    def __init__(self, policy: Policy, seed: int = 0, simulations: int = 0) -> None:
        super().__init__()
        if not 0 <= simulations <= _MOST_SIMULATIONS:
            raise InputError(f"simulations must be from 0 to {_MOST_SIMULATIONS:,}, not {simulations}.")
        if simulations:
            if not isinstance(policy, NetworkPolicy):
                raise InputError("Only a checkpoint's policy can search, so leave simulations at 0.")
            policy = SearchPolicy(policy.game, policy.model, SearchSettings(simulations=simulations), seed)
        self._policy = policy.to_openspiel()
        self._rng = np.random.default_rng(seed)

    def restart_at(self, state: pyspiel.State) -> None:
        """It keeps nothing between moves."""

    def provides_policy(self) -> bool:
        return True

    def get_policy(self, state: pyspiel.State) -> list[tuple[int, float]]:
        return list(self._policy.action_probabilities(state).items())

    def step_with_policy(self, state: pyspiel.State) -> tuple[list[tuple[int, float]], int]:
        policy = self.get_policy(state)
        chosen = sample_actions(np.array([[probability for _, probability in policy]]), self._rng)[0]
        return policy, policy[chosen][0]

    def step(self, state: pyspiel.State) -> int:
        return self.step_with_policy(state)[1]


class OpponentEnv(gymnasium.Env):
    """The agent takes `seat`, or a random one in each episode, and the policy plays every other.

    Observations are the network's features, and zeros once the game is over. `info["action_mask"]` has the legal
    actions. Gymnasium lets an agent choose any action, so an illegal one forfeits the game, with a warning.
    """

    def __init__(self, policy: Policy, seat: int | None = None) -> None:
        self._policy = policy
        self._game = spec = policy.game.spec
        if spec.players < 2:
            raise InputError(f"{spec.name} has one player, so there is no opponent to play.")
        if seat is not None and not 0 <= seat < spec.players:
            raise InputError(f"{spec.name} has seats 0 to {spec.players - 1}, not {seat}.")
        self._wanted_seat = seat
        largest = float(np.finfo(np.float32).max)
        low, high = (0.0, 1.0) if spec.binary_features else (-largest, largest)
        self.observation_space = gymnasium.spaces.Box(low, high, (spec.features,), np.float32)
        self.action_space = gymnasium.spaces.Discrete(spec.actions)
        self._is_running = False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._states = self._policy.game.states(1, int(self.np_random.integers(2**31)))
        random_seat = int(self.np_random.integers(self._game.players))
        self._seat = random_seat if self._wanted_seat is None else self._wanted_seat
        self._games = WithOpponents(self._states, np.array([self._seat]), self._choose)
        self._earned, self._paid = float(self._games.reset(_SLOT)[0, self._seat]), 0.0
        self._has_turn = self._is_running = True
        return self._observe()

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self._is_running:
            raise gymnasium.error.ResetNeeded("The game is over. Call reset().")
        illegal = not (self.action_space.contains(action) and self._mask[action])
        if illegal:
            warnings.warn("An illegal action forfeits the game: follow info['action_mask'].", stacklevel=2)
            self._has_turn, self._earned, truncated = False, self._game.min_utility, False
        else:
            step = self._games.step(_SLOT, np.array([action], np.int64))
            self._earned += float(step.rewards[0, self._seat])
            self._has_turn, truncated = bool(step.player[0] == self._seat), bool(step.truncated[0])
        self._is_running = self._has_turn and not truncated
        reward, self._paid = self._earned - self._paid, self._earned
        features, info = self._observe()
        return features, reward, not self._has_turn, truncated, info | {"illegal_action": illegal}

    def _choose(self, slots: np.ndarray) -> np.ndarray:
        return sample_actions(self._policy.probabilities(self._states, slots), self.np_random)

    def _observe(self) -> tuple[np.ndarray, dict[str, Any]]:
        features = np.zeros(self._game.features, np.float32)
        self._mask = np.zeros(self._game.actions, np.int8)
        if self._has_turn:
            seen = self._states.observe(_SLOT)
            features[:], self._mask[:] = seen.features[0], seen.mask[0]
        return features, {"action_mask": self._mask.copy(), "seat": self._seat}
