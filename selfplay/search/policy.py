"""A network, or none, strengthened by search."""

from typing import NamedTuple

import numpy as np

from selfplay.errors import InputError
from selfplay.games.base import Game, States
from selfplay.masks import masked_softmax
from selfplay.networks.inference import Evaluate, Inference, Prediction
from selfplay.networks.model import Model
from selfplay.policy import Policy
from selfplay.search.searcher import Searcher, bytes_per_tree
from selfplay.search.settings import SearchSettings

_MEMORY = 512 * 2**20
_MOST_TREES = 256


class Analysis(NamedTuple):
    prior: np.ndarray  # [n, actions]: the network's own
    policy: np.ndarray  # [n, actions]: after the search
    action: np.ndarray  # [n]: the search's choice
    value: np.ndarray  # [n, players]: the return still to come, in the game's units


class SearchPolicy(Policy):
    """Plays the search's choice; with hidden information, its policy. No model means a flat prior and value 0."""

    def __init__(
        self,
        game: Game,
        model: Model | None,
        settings: SearchSettings,
        seed: int = 0,
        evaluate: Evaluate | None = None,
    ) -> None:
        """`evaluate` runs the model in place of fp32 on the CPU."""
        if obstacle := game.search_obstacle():
            raise InputError(f"{obstacle.rstrip('.')}.")
        if model and not model.architecture.can_search:
            raise InputError(
                "Search needs a policy and a value, and this checkpoint's algorithm has no such network."
            )
        if bytes_per_tree(game, settings) > 8 * _MEMORY:
            raise InputError(
                f"A tree of {settings.simulations:,} simulations would pass 4 GiB. Ask for fewer."
            )
        self.game = game
        self.settings = settings
        self._evaluate = evaluate or (Inference(model) if model else self._know_nothing)
        self._rng = np.random.default_rng(seed)
        self._searchers: dict[Game, Searcher] = {}

    def probabilities(self, states: States, slots: np.ndarray) -> np.ndarray:
        analysis = self.analyze(states, slots)
        if self.game.spec.hidden:
            return analysis.policy
        return (np.arange(self.game.spec.actions) == analysis.action[:, None]).astype(np.float64)

    def analyze(self, states: States, slots: np.ndarray) -> Analysis:
        searcher = self._searcher(states.game, len(slots))
        parts = []
        for start in range(0, max(len(slots), 1), searcher.batch):
            found = searcher.search(
                states, slots[start : start + searcher.batch], self._evaluate, explore=False
            )
            prior = masked_softmax(self._evaluate(found.seen.features).scores, found.seen.mask)
            policy = found.policy / found.policy.sum(axis=1, keepdims=True, dtype=np.float64)
            parts.append((prior, policy, found.action, found.value * self.game.spec.utility_scale))
        return Analysis(*map(np.concatenate, zip(*parts, strict=True)))

    def _searcher(self, game: Game, wanted: int) -> Searcher:
        """One per back end that states arrive in."""
        batch = max(1, min(wanted, _MOST_TREES, _MEMORY // bytes_per_tree(game, self.settings)))
        if game not in self._searchers or self._searchers[game].batch < batch:
            self._searchers[game] = Searcher(game, self.settings, batch, int(self._rng.integers(2**31)))
        return self._searchers[game]

    def _know_nothing(self, features: np.ndarray) -> Prediction:
        spec, count = self.game.spec, len(features)
        return Prediction(
            np.zeros((count, spec.actions), np.float32), np.zeros((count, spec.players), np.float32)
        )
