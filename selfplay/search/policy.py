"""Policies that look ahead: a network, or none, strengthened by search."""

import math
from typing import NamedTuple

import numpy as np

from selfplay.errors import InputError
from selfplay.games.base import Game, States
from selfplay.games.nodes import nodes_of
from selfplay.masks import masked_softmax
from selfplay.networks.model import Model
from selfplay.networks.runtimes.inference import Evaluate, Inference, Prediction
from selfplay.policies.policy import NetworkPolicy, Policy
from selfplay.search.planners.afterstates import Afterstates
from selfplay.search.planners.model import LearnedModel, ModelGame, ModelSearcher
from selfplay.search.settings import SearchSettings
from selfplay.search.tree.searcher import Searcher, bytes_per_tree

_MEMORY = 512 * 2**20
_MOST_TREES = 256


class Analysis(NamedTuple):
    prior: np.ndarray  # [n, actions]: the network's own
    policy: np.ndarray  # [n, actions]: after the search
    action: np.ndarray  # [n]: the search's choice
    value: np.ndarray  # [n, players]: the return still to come, in the game's units
    action_values: np.ndarray  # [n, actions], NaN for a move not looked at; no columns from a tree

    def values_by_action(self, row: int) -> dict[int, float]:
        """The mover's return after each move that has a value."""
        values = self.action_values[row].tolist()
        return {action: value for action, value in enumerate(values) if not math.isnan(value)}


def network_policy(game: Game, model: Model, greedy: bool) -> NetworkPolicy:
    """How a checkpoint plays without search."""
    if model.architecture.values_afterstates:
        return AfterstatePolicy(game, model)
    return NetworkPolicy(game, model, greedy)


class AfterstatePolicy(NetworkPolicy):
    """Plays the turn whose result the network values most."""

    def __init__(self, game: Game, model: Model) -> None:
        super().__init__(game, model, greedy=True)
        self._afterstates = Afterstates(game, self.inference)

    def __call__(self, features: np.ndarray, mask: np.ndarray) -> np.ndarray:
        raise InputError(
            "This policy tries each move, so it needs states and not features. Use its to_openspiel(), or PolicyBot."
        )

    def probabilities(self, states: States, slots: np.ndarray) -> np.ndarray:
        return self.analyze(states, slots).policy

    def analyze(self, states: States, slots: np.ndarray) -> Analysis:
        return _by_afterstates(self._afterstates, states, slots, candidates=0)


def _by_afterstates(afterstates: Afterstates, states: States, slots: np.ndarray, candidates: int) -> Analysis:
    spec, count = states.game.spec, len(slots)
    prior, policy, action_values = (np.full((count, spec.actions), fill) for fill in (0.0, 0.0, np.nan))
    value = np.empty((count, spec.players))
    for rows in afterstates.batches(count):
        options = afterstates.options(nodes_of(states, slots[rows]))
        prior[rows, options.action[options.best()]] = 1
        if candidates:
            options = afterstates.a_turn_further(options, candidates)
        best = options.best()
        policy[rows, options.action[best]], value[rows] = 1, options.values[best]
        action_values[rows[options.parent], options.action] = options.own_values()
    scale = spec.utility_scale
    return Analysis(prior, policy, policy.argmax(axis=1), value * scale, action_values * scale)


class SearchPolicy(Policy):
    """Plays the search's choice; with hidden information, its policy. No model means a flat prior and value 0.

    A model of afterstates grows no tree. It looks a second turn ahead, after its best `simulations` moves.
    A learned model is searched in place of the rules.
    """

    def __init__(
        self,
        game: Game,
        model: Model | None,
        settings: SearchSettings,
        seed: int = 0,
        evaluate: Evaluate | None = None,
    ) -> None:
        """`evaluate` runs the model in place of fp32 on the CPU."""
        self._model = LearnedModel.of(model) if model and model.architecture.step else None
        self._searched = ModelGame(game.spec, self._model) if self._model else game
        if obstacle := self._searched.search_obstacle():
            raise InputError(f"{obstacle.rstrip('.')}.")
        if model and not model.architecture.can_search:
            raise InputError(
                "Search needs a policy and a value, and this checkpoint's algorithm has no such network."
            )
        if bytes_per_tree(self._searched, settings) > 8 * _MEMORY:
            raise InputError(
                f"A tree of {settings.simulations:,} simulations would pass 4 GiB. Ask for fewer."
            )
        self.game = game
        self.settings = settings
        self._evaluate = evaluate or (Inference(model) if model else self._know_nothing)
        self._rng = np.random.default_rng(seed)
        self._searchers: dict[Game, Searcher | ModelSearcher] = {}
        by_afterstates = model and model.architecture.values_afterstates
        self._afterstates = Afterstates(game, self._evaluate, seed) if by_afterstates else None

    def probabilities(self, states: States, slots: np.ndarray) -> np.ndarray:
        analysis = self.analyze(states, slots)
        if self._searched.spec.hidden:
            return analysis.policy
        return (np.arange(self.game.spec.actions) == analysis.action[:, None]).astype(np.float64)

    def analyze(self, states: States, slots: np.ndarray) -> Analysis:
        if self._afterstates:
            return _by_afterstates(self._afterstates, states, slots, self.settings.simulations)
        searcher = self._searcher(states.game, len(slots))
        parts = []
        for start in range(0, max(len(slots), 1), searcher.batch):
            some = slots[start : start + searcher.batch]
            if isinstance(searcher, ModelSearcher):
                found = searcher.search(states.observe(some), explore=False)
            else:
                found = searcher.search(states, some, self._evaluate, explore=False)
            prior = masked_softmax(self._evaluate(found.seen.features).scores, found.seen.mask)
            policy = found.policy / found.policy.sum(axis=1, keepdims=True, dtype=np.float64)
            value = found.value * self.game.spec.utility_scale
            parts.append((prior, policy, found.action, value, prior[:, :0]))
        return Analysis(*map(np.concatenate, zip(*parts, strict=True)))

    def _searcher(self, game: Game, wanted: int) -> Searcher | ModelSearcher:
        """One per back end that states arrive in."""
        each = bytes_per_tree(self._searched if self._model else game, self.settings)
        batch = max(1, min(wanted, _MOST_TREES, _MEMORY // each))
        if game not in self._searchers or self._searchers[game].batch < batch:
            given = self.settings, batch, int(self._rng.integers(2**31))
            self._searchers[game] = (
                ModelSearcher(game.spec, self._model, *given) if self._model else Searcher(game, *given)
            )
        return self._searchers[game]

    def _know_nothing(self, features: np.ndarray) -> Prediction:
        spec, count = self.game.spec, len(features)
        return Prediction(
            np.zeros((count, spec.actions), np.float32), np.zeros((count, spec.players), np.float32)
        )
