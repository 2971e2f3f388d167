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
    """The latest observations that the network sees together. By default 4 pictures, or 1 of anything else."""
    reward_scale: float | None = Field(None, ge=1e-30, le=1e30)
    """The size of a usual reward. By default it is measured in random play."""
    files: list[str] = Field(default_factory=list)
    """Files, folders or patterns that the environment reads. They are stored with the run."""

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
