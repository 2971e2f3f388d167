"""What is measured for each checkpoint of a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from evaluation.exact.figures import expected_returns, nash_conv
from evaluation.exact.forms.phantom import is_phantom
from evaluation.exact.tree import GameTree, NoExactValue
from evaluation.players.engines import Engine, engine_for
from evaluation.results import Result
from evaluation.sampled.matches import is_cooperative, mean_return, play_match, sample_returns
from evaluation.sampled.positions import SolvedPositions, error_rate_results
from evaluation.sampled.ratings import (
    INFORMATIVE_ELO_GAP,
    Rated,
    choose_opponents,
    fit_elo,
    fit_stakes,
    play_opponents,
)
from evaluation.settings import EvaluationSettings
from selfplay.games.base import Game
from selfplay.networks.model import Model
from selfplay.policies.policy import NetworkPolicy, Policy, UniformPolicy
from selfplay.search import SearchPolicy, SearchSettings
from selfplay.search.policy import network_policy

Metric = Literal["nash_conv", "return", "elo", "stakes"]

_GAMES_SAMPLED_FOR_STAKES = 16


@dataclass(frozen=True)
class Plan:
    """How a game's checkpoints are judged. `@best` follows `metric` for `policy`."""

    metric: Metric
    policy: str
    description: str
    """A sentence or two for the user: what is measured, and why not NashConv where it is not."""
    also: tuple[Metric, ...] = ()
    """Measured beside the headline, so a stop condition can use them too."""


@dataclass(frozen=True)
class Earlier:
    """An evaluated checkpoint that is still stored. Ratings need no other history, and are never revised."""

    step: int
    results: Sequence[Result]
    """As `evaluate` returned them."""
    load: Callable[[], Model]


class Evaluator:
    """Making one checks the settings against the game, and compiles a small game's tree into the cache.

    `positions_source` is the content of `settings.positions`, for a machine that lacks the file.
    `search` is how to search on those positions and against an engine, apart from the number of simulations.
    `metric` is the headline of a run that has one already, which it keeps.
    """

    def __init__(
        self,
        game: Game,
        settings: EvaluationSettings,
        headline: Literal["greedy", "network"],
        seed: int = 0,
        positions_source: bytes | None = None,
        search: SearchSettings | None = None,
        metric: Metric | None = None,
    ) -> None:
        self._game = game
        self._settings = settings
        self._seed = seed
        self._search = search or SearchSettings()
        self._positions = None
        if settings.positions is not None:
            self._positions = SolvedPositions.read(game, settings.positions, positions_source)
        self._tree: GameTree | None = None
        self.plan = self._choose_plan(headline, metric)
        self._engine = None
        if settings.engine is not None:
            self._engine = engine_for(settings.engine, game, settings.engine_seconds)
            also = f"Also {settings.engine_games:,} games against {settings.engine}."
            self.plan = replace(self.plan, description=f"{self.plan.description} {also}")

    def evaluate(self, model: Model, earlier: Sequence[Earlier] = ()) -> list[Result]:
        """The results of one checkpoint, the headline figure first. Only ratings read `earlier`."""
        if self._tree is not None:
            results = [
                result
                for kind in self._exact_policies(model)
                for result in self._exact(self._tree, model, kind)
            ]
        elif self.plan.metric == "return":
            mean = mean_return(self._policy(lambda: model), self._settings.episodes, self._seed)
            results = [Result("return", self.plan.policy, mean.value, False, mean.interval)]
        else:
            results = self._rate(model, earlier)
        if self._positions is not None:
            results += self._error_rates(self._positions, model)
        if self._engine is not None:
            results.append(self._score(self._engine, model))
        return results

    def _choose_plan(self, policy: str, kept: Metric | None) -> Plan:
        game, obstacle = self._game, "evaluator.exact is off."
        cooperative = kept not in ("elo", "stakes") and is_cooperative(game)
        if kept == "elo" and is_phantom(game):  # its tree takes gigabytes
            obstacle = "the run's earlier checkpoints have none."
        elif self._settings.exact:
            try:
                tree = GameTree.for_networks(game)
            except NoExactValue as refusal:
                obstacle = refusal.cause
            else:
                if cooperative and kept != "nash_conv":
                    self._tree = tree
                    description = f"The team's exact mean return, and NashConv, over {tree.size}."
                    return Plan("return", policy, description, also=("nash_conv",))
                if kept in (None, "nash_conv"):
                    self._tree = tree
                    also: tuple[Metric, ...] = ("return",) if cooperative else ()
                    return Plan("nash_conv", policy, f"Exact NashConv over {tree.size}.", also)
                obstacle = "the run's earlier checkpoints have none."
        why = f"There is no exact NashConv: {obstacle}"
        if cooperative or game.spec.players == 1:
            return Plan("return", policy, f"Mean return over {self._settings.episodes} episodes. {why}")
        if kept == "stakes" or (kept != "elo" and _is_played_for_stakes(game)):
            rating = "A rating in stakes: mean return per game"
            return Plan(
                "stakes", policy, f"{rating} against earlier checkpoints, with random play at 0. {why}"
            )
        return Plan("elo", policy, f"Elo against earlier checkpoints, with random play at 0. {why}")

    def _policy(self, load: Callable[[], Model]) -> NetworkPolicy:
        return network_policy(self._game, load(), greedy=self.plan.policy == "greedy")

    def _exact_policies(self, model: Model) -> list[str]:
        if (
            self.plan.policy == "greedy"
            and "network" in model.architecture.policies
            and not model.architecture.scores_are_values
        ):
            return ["greedy", "network"]
        return [self.plan.policy]

    def _exact(self, tree: GameTree, model: Model, kind: str) -> list[Result]:
        table = tree.tabulate(network_policy(self._game, model, greedy=kind == "greedy"))
        measure = {"nash_conv": nash_conv, "return": expected_returns}
        return [
            Result(metric, kind, float(measure[metric](tree, table).mean()), True)
            for metric in (self.plan.metric, *self.plan.also)
        ]

    def _rate(self, model: Model, earlier: Sequence[Earlier]) -> list[Result]:
        name, in_elo = self.plan.policy, self.plan.metric == "elo"
        rated = [
            Rated(result.value, partial(self._policy, checkpoint.load))
            for checkpoint in sorted(earlier, key=lambda checkpoint: checkpoint.step)
            for result in checkpoint.results
            if (result.metric, result.policy) == (self.plan.metric, name)
        ]
        opponents = choose_opponents(
            rated, self._settings.opponents, INFORMATIVE_ELO_GAP if in_elo else np.inf
        )
        # Not the count of earlier checkpoints, which stops growing once old ones are deleted.
        seed = self._seed + max((checkpoint.step + 1 for checkpoint in earlier), default=0)
        played = play_opponents(self._policy(lambda: model), opponents, self._settings, seed)
        rating = fit_elo(played) if in_elo else fit_stakes(played)
        results = [Result(self.plan.metric, name, rating.value, False, rating.interval)]
        return results + [
            Result("stakes/random", name, match.mean_return.value, False, match.return_interval)
            for _, match, against_random in played
            if against_random and not in_elo
        ]

    def _error_rates(self, positions: SolvedPositions, model: Model) -> list[Result]:
        policy, name = self._tested_policy(model)
        return error_rate_results(positions.error_rates(policy), name)

    def _score(self, engine: Engine, model: Model) -> Result:
        policy, name = self._tested_policy(model)
        with engine:
            match = play_match(policy, engine, self._settings.engine_games, self._seed)
        return Result(f"score/{engine.name}", name, match.score.value, False, match.interval)

    def _tested_policy(self, model: Model) -> tuple[Policy, str]:
        simulations = self._settings.simulations
        if not simulations or not model.architecture.can_search:
            return self._policy(lambda: model), self.plan.policy
        search = self._search.model_copy(update={"simulations": simulations})
        return SearchPolicy(self._game, model, search, self._seed), f"search:{simulations}"


def _is_played_for_stakes(game: Game) -> bool:
    """Whether wins differ in size. No game declares that, so see if an outright win can pay less than the most."""
    spec = game.spec
    returns = sample_returns([UniformPolicy(game)] * spec.players, _GAMES_SAMPLED_FOR_STAKES)
    prizes = returns.max(axis=1)
    winners = (returns == prizes[:, None]).sum(axis=1)
    outright = (winners == winners.min()) & (winners < spec.players)
    return not np.allclose(
        prizes[outright],
        prizes.max() if spec.environment else spec.max_utility,
        atol=1e-8 * spec.reward_scale,
    )
