"""The score against an engine."""

from evaluation.measures.base import Checkpoint, Measure
from evaluation.players.engines import Engine
from evaluation.results import Result
from evaluation.sampled.matches import play_match


class EngineScore(Measure):
    name, direction = "score", 1

    def __init__(self, engine: Engine, games: int) -> None:
        self._engine, self._games = engine, games

    def measure(self, checkpoint: Checkpoint) -> list[Result]:
        with self._engine as engine:
            match = play_match(checkpoint.policy, engine, self._games, checkpoint.seed)
        if checkpoint.history:
            checkpoint.history.add_match(match.as_row(checkpoint.name, f"engine:{engine.name}"))
        return [Result(f"score/{engine.name}", checkpoint.label, match.score.value, False, match.interval)]
