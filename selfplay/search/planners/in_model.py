"""Tree search in a learned model, as in MuZero. It needs what the mover sees, and no copy of the game."""

from functools import cached_property

import numpy as np

from selfplay.games.base import Game, States
from selfplay.networks.model import Architecture, Model
from selfplay.networks.runtimes.inference import Evaluate
from selfplay.policies.policy import Analysis
from selfplay.search.planners.model import LearnedModel, ModelGame, ModelSearcher
from selfplay.search.planners.over_rules import analysis_of
from selfplay.search.planners.planner import Planner
from selfplay.search.settings import SearchSettings
from selfplay.search.tree.searcher import bytes_per_tree


class ModelPlanner(Planner):
    sees_all = True

    @staticmethod
    def serves(game: Game, architecture: Architecture | None, settings: SearchSettings) -> bool:
        return bool(architecture and architecture.step)

    @staticmethod
    def obstacle(game: Game) -> None:
        return None

    @staticmethod
    def network_of(model: Model | None, evaluate: Evaluate) -> LearnedModel:
        assert model is not None
        return LearnedModel.of(model)

    @staticmethod
    def bytes_per_search(game: Game, network: LearnedModel, settings: SearchSettings) -> int:
        return bytes_per_tree(ModelGame(game.spec, network), settings)

    @cached_property
    def _searcher(self) -> ModelSearcher:
        return ModelSearcher(self.game.spec, self.network, self.settings, self.batch, self.seed)

    def analyze(self, states: States, slots: np.ndarray) -> Analysis:
        found = self._searcher.search(states.observe(slots), explore=False)
        return analysis_of(found, self.network.start(found.seen.features)["policy"], self.game)
