"""The job file's `environment`, and what a run stores of it."""

from typing import Literal

from pydantic import BaseModel, Field, field_validator

from selfplay.inputs import InputScale
from selfplay.settings import Settings

SCHEMES = ("gym:", "pettingzoo:")
DEFAULT_TIME_LIMIT = 10_000
"""For environments that set none: a policy that walks in circles must not hold its slot for ever."""

MaskForm = Literal["auto", "parts", "combinations"]
RewardSource = Literal["auto", "step", "last"]
TimeLimit = Literal["auto", "end", "cut_off"]


def is_environment(name: str) -> bool:
    return name.startswith(SCHEMES)


def module_of(name: str) -> str | None:
    """The module that an environment's name has imported, if any."""
    scheme, *parts = name.partition("(")[0].split(":")
    names_one = len(parts) > (scheme == "gym")
    return parts[0].strip() if is_environment(name) and names_one else None


class EnvironmentSettings(Settings):
    frames: int | None = Field(None, ge=1, le=64)
    """How many of a player's latest observations the network sees together.
    Default: 4 for pictures, else 1"""
    reward_scale: float | None = Field(None, ge=1e-30, le=1e30)
    """The size of a usual reward or, where many add up, of a usual return.
    Default: measured"""
    mask: MaskForm = "auto"
    """What a mask has an entry for, where its size does not tell: each value of the action's `parts`, or each of their
    `combinations`."""
    rewards: RewardSource = "auto"
    """For a turn-based PettingZoo environment whose two accounts disagree: `step` reads `rewards` after each step, and
    `last` reads what `last()` gives."""
    time_limit: TimeLimit = "auto"
    """For PettingZoo: whether truncation is the game's true `end`, or a `cut_off` at which values are bootstrapped.
    With `auto` it is the end only in a game that has no other."""
    max_steps: int | None = Field(None, ge=1, le=10**9)
    """Steps for each agent after which an episode is cut off, unless Gymnasium's `max_episode_steps` is set.
    Default: 10,000, or twice the environment's own limit"""
    files: list[str] = Field(default_factory=list)
    """Files, folders or patterns such as `maps/*.txt`, relative to the module's folder and inside it. Up to 64 MiB and
    10,000 files. Default: those that it opens in a trial of random play"""

    @field_validator("files", mode="before")
    @classmethod
    def _is_a_list(cls, files: object) -> object:
        return [files] if isinstance(files, str) else files or []


class Calibration(BaseModel, frozen=True):
    """Fixed as a run starts, so that every process reads the environment alike."""

    frames: int = 1
    reward_scale: float | None = None
    """None if random play met no reward."""
    input_scale: InputScale | None = None
    shared_rewards: bool = False
    # These are as in the settings. One that is still `auto` is settled once play shows the answer.
    mask: MaskForm = "parts"
    rewards: RewardSource = "step"
    time_limit: TimeLimit = "end"
    max_steps: int = DEFAULT_TIME_LIMIT
