"""Gymnasium environments with discrete actions, as games of one player."""

from importlib.metadata import entry_points
from typing import Any

import gymnasium
import numpy as np

from selfplay.errors import InputError
from selfplay.games.base import TERMINAL
from selfplay.games.encodings import FIRST_GYMNASIUM
from selfplay.games.environments.driver import Driver, Turn
from selfplay.games.environments.game import EnvironmentGame
from selfplay.games.environments.names import parse_name
from selfplay.games.environments.tensors import FirstTensors, Tensors, mask_in


class GymGame(EnvironmentGame):
    """`gym:Id` or `gym:module:Id`, with any keyword arguments in brackets after it."""

    backend = "gymnasium"

    def __init__(self, name: str, folder: str | None = None, encoding: str | None = None) -> None:
        self.tensor_type = FirstTensors if encoding == FIRST_GYMNASIUM else Tensors
        super().__init__(parse_name(name, "gym:CartPole-v1 or gym:Id(key=value)"), folder)

    def make(self) -> Driver:
        target = self.name.target
        try:
            _load_plugin(target)
            environment = gymnasium.make(target, **self.name.arguments)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"Cannot make the Gymnasium environment '{target}': {self.blame(error)}"
            ) from error
        return (_MaskOnlyInInfo if self.tensor_type is FirstTensors else _GymDriver)(environment)


class _GymDriver(Driver):
    def __init__(self, environment: Any) -> None:
        self.environment = environment
        self.registered_limit = environment.spec and environment.spec.max_episode_steps
        has_masks = environment.has_wrapper_attr("action_masks")  # Stable-Baselines3's way
        masks = environment.get_wrapper_attr("action_masks") if has_masks else None
        self._masks = masks if callable(masks) else lambda: None

    def spaces(self) -> list[tuple[Any, Any]]:
        return [(self.environment.observation_space, self.environment.action_space)]

    def reset(self, seed: int | None) -> Turn:
        seen, info = self.environment.reset(seed=seed)
        return Turn(0, seen, self._mask(seen, info))

    def step(self, action: Any, rewards: np.ndarray) -> Turn:
        seen, rewards[:], over, cut_off, info = self.environment.step(action)
        return Turn(TERMINAL) if over else Turn(0, seen, self._mask(seen, info), cut_off)

    def _mask(self, seen: Any, info: Any) -> Any:
        if (mask := mask_in(seen)) is None and (mask := mask_in(info)) is None:
            return self._masks()
        return mask


class _MaskOnlyInInfo(_GymDriver):
    def _mask(self, seen: Any, info: Any) -> Any:
        return info.get("action_mask")


def _load_plugin(target: str) -> None:
    """Some packages, such as MinAtar, register their ids only from an entry point, which Gymnasium no longer loads."""
    if "/" in target and target not in gymnasium.registry:
        for plugin in entry_points(group="gymnasium.envs", name=target.partition("/")[0]):
            plugin.load()()
