"""The job file's `environment`, and what a run stores of it."""

from pydantic import BaseModel, Field, field_validator

from selfplay.inputs import InputScale
from selfplay.settings import Settings

SCHEMES = ("gym:", "pettingzoo:")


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
    files: list[str] = Field(default_factory=list)
    """Files, folders or patterns such as `maps/*.txt`, relative to the module's folder and inside it. Up to 64 MiB and
    10,000 files."""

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
