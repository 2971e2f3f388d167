"""What is measured for each checkpoint of a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import pyspiel

from evaluation.estimates import Estimate
from evaluation.exact import nash_conv
from evaluation.matches import mean_return
from evaluation.positions import SolvedPositions, error_rate_results
from evaluation.ratings import Rated, rate
from evaluation.results import Result
from evaluation.settings import EvaluationSettings
from evaluation.tree import GameTree, NoExactValue
from selfplay.games.base import Game
from selfplay.networks.model import Model
from selfplay.policy import NetworkPolicy
from selfplay.search import SearchPolicy, SearchSettings


@dataclass(frozen=True)
class Plan:
    """How a game's checkpoints are judged. `@best` follows `metric` for `policy`."""

    metric: Literal["nash_conv", "elo", "return"]
    policy: str
    description: str
    """A sentence or two for the user: what is measured, and why not NashConv where it is not."""


@dataclass(frozen=True)
class Earlier:
    """An evaluated checkpoint that is still stored. Ratings need no other history, and are never revised."""

    step: int
    results: Sequence[Result]
    """As `evaluate` returned them, intervals included."""
    load: Callable[[], Model]


class Evaluator:
    """Making one checks the settings against the game, and compiles a small game's tree into the cache.

    `positions_source` is the content of `settings.positions`, for a machine that lacks the file.
    `search` is how to search on those positions, apart from the number of simulations.
    """

    def __init__(
        self,
        game: Game,
        settings: EvaluationSettings,
        headline: Literal["greedy", "network"],
        seed: int = 0,
        positions_source: bytes | None = None,
        search: SearchSettings | None = None,
    ) -> None:
        self._game = game
        self._settings = settings
        self._seed = seed
        self._search = search or SearchSettings()
        self._positions = None
        if settings.positions is not None:
            self._positions = SolvedPositions.read(game, settings.positions, positions_source)
        self._tree: GameTree | None = None
        self.plan = self._choose_plan(headline)

    def evaluate(self, model: Model, earlier: Sequence[Earlier] = ()) -> list[Result]:
        """The results of one checkpoint, the headline figure first. Only Elo reads `earlier`."""
        name = self.plan.policy
        policy = self._policy(lambda: model)
        if self._tree is not None:
            results = [self._nash_conv(self._tree, model, kind) for kind in self._exact_policies(model)]
        elif self.plan.metric == "return":
            mean = mean_return(policy, self._settings.episodes, self._seed)
            interval = mean.interval_within(policy.game.spec.min_utility, policy.game.spec.max_utility)
            results = [Result("return", name, mean.value, False, interval)]
        else:
            rating = rate(policy, self._ladder(earlier), self._settings, self._seed + len(earlier))
            results = [Result("elo", name, rating.value, False, rating.interval)]
        if self._positions is not None:
            results += self._error_rates(self._positions, model)
        return results

    def _choose_plan(self, headline: str) -> Plan:
        obstacle = "evaluator.exact is off."
        if self._settings.exact:
            try:
                self._tree = GameTree.from_game(self._game)
                return Plan("nash_conv", headline, f"Exact NashConv over {self._tree.size}.")
            except NoExactValue as refusal:
                obstacle = refusal.cause
        why = f"There is no exact NashConv: {obstacle}"
        if _has_no_opponents(self._game):
            return Plan("return", headline, f"Mean return over {self._settings.episodes} episodes. {why}")
        return Plan("elo", headline, f"Elo against earlier checkpoints, with random play at 0. {why}")

    def _policy(self, load: Callable[[], Model]) -> NetworkPolicy:
        return NetworkPolicy(self._game, load(), greedy=self.plan.policy == "greedy")

    def _exact_policies(self, model: Model) -> list[str]:
        if self.plan.policy == "greedy" and not model.architecture.scores_are_values:
            return ["greedy", "network"]
        return [self.plan.policy]

    def _nash_conv(self, tree: GameTree, model: Model, kind: str) -> Result:
        table = tree.tabulate(NetworkPolicy(self._game, model, greedy=kind == "greedy"))
        return Result("nash_conv", kind, float(nash_conv(tree, table)), True)

    def _error_rates(self, positions: SolvedPositions, model: Model) -> list[Result]:
        simulations = self._settings.simulations
        if not simulations or model.architecture.head != "policy_value":
            return error_rate_results(positions.error_rates(self._policy(lambda: model)), self.plan.policy)
        search = self._search.model_copy(update={"simulations": simulations})
        rates = positions.error_rates(SearchPolicy(self._game, model, search, self._seed))
        return error_rate_results(rates, f"search:{simulations}")

    def _ladder(self, earlier: Sequence[Earlier]) -> list[Rated]:
        return [
            Rated(Estimate.of_interval(result.value, result.interval), partial(self._policy, checkpoint.load))
            for checkpoint in sorted(earlier, key=lambda checkpoint: checkpoint.step)
            for result in checkpoint.results
            if result.metric == "elo" and result.policy == self.plan.policy and result.interval is not None
        ]


def _has_no_opponents(game: Game) -> bool:
    """In a co-operative game every match would be a draw."""
    if game.spec.players == 1:
        return True
    return game.openspiel.rules.get_type().utility == pyspiel.GameType.Utility.IDENTICAL
