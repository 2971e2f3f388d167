"""The job file's `learner`, and the keys of `algorithm` that all algorithms share."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Optional, TypeVar

from pydantic import Field

from selfplay.settings import Settings

T = TypeVar("T")

# A job may leave such a setting null. An algorithm only reads it once it has the game's default.
if TYPE_CHECKING:
    ByGame = Annotated[T, "resolved"]
else:
    ByGame = Optional


def by_game(**limits: Any) -> Any:
    return Field(None, **limits)


class LearnerSettings(Settings):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes a GPU if one is free when the learner starts, and a replacement then waits for one too. `cuda`
    always waits. `cpu` asks for none."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`fp32`, or mixed `bf16`. `auto` takes bf16 for large networks, on hardware that has instructions for it."""


class CommonSettings(Settings):
    """A setting left out, or null, gets the value that suits the game; `selfplay check` shows it."""

    divided_among_learners: ClassVar[tuple[str, ...]] = ("batch_size", "replay_size", "warm_up")

    learning_rate: ByGame[float] = by_game(gt=0, le=10)
    """At the start. The optimiser is Adam unless a page says otherwise."""
    final_rate: ByGame[float] = by_game(gt=0, le=1)
    """The share of each rate that is left at the end of the schedule."""
    anneal_steps: int | None = Field(None, ge=1)
    """Updates over which every schedule runs its course. By default they [follow the
    run](algorithms/README.md#schedules)."""
    batch_size: ByGame[int] = by_game(ge=1, le=2**20)
    """Samples in one update."""
    replay_size: ByGame[int] = by_game(ge=1)
    """Samples that the buffer holds. By default it stays under 512 MiB. Under 10,000 gets a warning, except in a tiny
    game."""
    warm_up: ByGame[int] = by_game(ge=1)
    """Samples gathered before the first update."""
    warm_up_seconds: float | None = Field(None, gt=0)
    """The warm-up also ends after this long. 10, unless the job gives `warm_up`, or a limit of steps or games, which
    makes a [local run](local.md) repeatable."""
    weight_averaging: ByGame[float] = by_game(gt=0, le=1)
    """Checkpoints hold a moving average of the weights, which moves by this share per update. 1 turns it off."""


class AlgorithmSettings(CommonSettings):
    """For an algorithm that learns from replay."""

    reuse: ByGame[float] = by_game(gt=0, le=1000)
    """How often a sample is trained on, on average."""
