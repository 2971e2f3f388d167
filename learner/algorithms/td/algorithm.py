"""TD(λ) on afterstates, as in TD-Gammon: a network learns what a position is worth before the dice."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from learner.algorithm import BufferPlan
from learner.algorithms.shared.lookahead import LookaheadAlgorithm, horizon
from learner.algorithms.td.design import defaults, design, pace_of
from learner.algorithms.td.imitation import BUFFER, decision_buffer, imitate, imitator_rate
from learner.algorithms.td.player import ROUNDS_PER_PLAY, TDPlayer
from learner.algorithms.td.settings import TDSettings
from learner.budget import USUAL_BUDGET, Budget
from learner.costs import count_within
from learner.losses import value_cross_entropy
from learner.recipe import Recipe
from learner.replay.buffers import Column, Columns
from selfplay.acting.experience import PlayerSettings
from selfplay.acting.player import Worker
from selfplay.games.base import Game
from selfplay.networks.definition import Heads
from selfplay.networks.model import IMITATOR
from selfplay.search.planners.afterstate_check import check_afterstates
from selfplay.search.planners.afterstates import afterstate_obstacle, decisions_at_once

if TYPE_CHECKING:
    from torch import Tensor

    from learner.replay.batch import Batch
    from learner.training.train_state import TrainState

_LEAST_PLAYS = 128


class TD(LookaheadAlgorithm[TDSettings]):
    settings_type = TDSettings
    policies = ("greedy", "search")
    window = 1 / 8

    def __init__(self, settings: TDSettings, game: Game, budget: Budget = USUAL_BUDGET) -> None:
        super().__init__(settings, game, budget)
        check_afterstates(game)

    @staticmethod
    def obstacle(game: Game) -> str | None:
        if cause := afterstate_obstacle(game):
            return f"td cannot train here: {cause}. Leave algorithm.kind out, for one that can."
        if not game.spec.chance:
            return f"td is for games with chance, and {game.spec.name} has none. Use alphazero."
        return None

    @classmethod
    def design(cls, recipe: Recipe) -> None:
        super().design(recipe)
        if not cls.obstacle(recipe.game):
            design(recipe)

    def heads(self) -> Heads:
        return {"value": self.game.spec.players}

    def other_networks(self) -> dict[str, Heads]:
        spec = self.game.spec
        return {IMITATOR: {"policy": spec.actions, "value": spec.players}} if self.settings.imitation else {}

    def defaults(self) -> dict[str, Any]:
        return defaults(self.game, self.budget, self.settings)

    def columns(self) -> Columns:
        return {"features": super().columns()["features"], "value": Column((self.game.spec.players,))}

    def buffers(self) -> dict[str, BufferPlan]:
        decisions = decision_buffer(self.observations, self.game.spec, self.settings.replay_size)
        return super().buffers() | ({BUFFER: decisions} if self.settings.imitation else {})

    def make_player(self, worker: Worker) -> TDPlayer:
        return TDPlayer(self, worker, self.games_at_once(worker.settings))

    def optimizer(self, network: str, parameters: Iterable[Tensor]) -> Any:
        optimizer = super().optimizer(network, parameters)
        if network == IMITATOR:
            for group in optimizer.param_groups:
                group["lr"] = imitator_rate(group["lr"])
        return optimizer

    def update(self, state: TrainState) -> dict[str, Tensor]:
        metrics = super().update(state)
        return metrics | imitate(state, self.settings) if self.settings.imitation else metrics

    def outputs(self, batch: Batch, state: TrainState, network: str) -> dict[str, Tensor]:
        return state.networks[network](batch["features"].float())

    def losses(self, outputs: dict[str, Tensor], batch: Batch, state: TrainState) -> dict[str, Tensor]:
        error = (outputs["value"].detach().tanh() - batch["value"]).abs().mean()
        return {"loss": value_cross_entropy(outputs["value"], batch["value"]), "td_error": error}

    def games_at_once(self, workers: PlayerSettings) -> int:
        """Few enough for the weights to change often, since values travel back only a few moves each time."""
        moves = pace_of(self.game, self.budget).moves / self.budget.cores
        usual = count_within(moves, _LEAST_PLAYS * ROUNDS_PER_PLAY, least=4, most=256)
        return workers.batch or min(usual, decisions_at_once(self.game))

    def playing_bytes(self, workers: PlayerSettings) -> int:
        spec = self.game.spec
        longest = horizon(max(map(self.settings.outcome_weight_at, (0, 1))), spec.max_length)
        waiting = 3 * 4 * spec.features * (longest + ROUNDS_PER_PLAY)
        return self.games_at_once(workers) * (waiting + 2 * spec.actions * self.game.state_bytes)
