"""The `evaluator` section of the job file."""

from pydantic import Field

from selfplay.settings import Settings


class EvaluationSettings(Settings):
    exact: bool = True
    """Compute exact NashConv where the game allows it. Otherwise: a rating, or mean return."""
    games: int = Field(200, ge=2, le=100_000)
    """Games against each opponent when a checkpoint is rated."""
    opponents: int = Field(3, ge=0, le=100)
    """Earlier checkpoints that a checkpoint plays, beside the random baseline."""
    seconds: float = Field(10.0, gt=0)
    """No further match of a checkpoint starts after this long."""
    episodes: int = Field(100, ge=2, le=100_000)
    """Episodes behind the mean return of a one-player or cooperative game."""
    positions: str | None = None
    """A file of solved positions, on which every checkpoint's error rate is measured too."""
    simulations: int = Field(0, ge=0, le=100_000)
    """Search on each of those positions, and at each move against the engine. 0 tests the bare network."""
    engine: str | None = None
    """`gtp:COMMAND`, `uci:COMMAND`, `gnubg` or `gnubg:PLIES`, which every evaluated checkpoint plays too."""
    engine_games: int = Field(20, ge=2, le=100_000)
    engine_seconds: float = Field(60.0, gt=0, le=86_400)
    """An engine that takes longer over a move has stalled."""
