"""Searching a learned model. It stands in for the rules behind the interface of a game, so the same search runs."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from selfplay.games.base import TERMINAL, Game, GameSpec, Observation, States, Step
from selfplay.kernels import AHEAD, kernel, prefetch_row
from selfplay.networks.definition import Arrays
from selfplay.networks.model import Model
from selfplay.networks.runtimes.inference import Inference, Prediction
from selfplay.search.settings import SearchSettings
from selfplay.search.tree.searcher import Searcher, SearchResult


class LearnedModel(NamedTuple):
    """Both functions give `latent`, `policy` and `value`. `step` adds `reward` and `next_player`.

    Values and rewards are over the utility scale, the mover's first. A logit of -inf rules a move out.
    """

    start: Callable[[np.ndarray], Arrays]
    """From a position's features."""
    step: Callable[[np.ndarray], Arrays]
    """From a latent state, then the action and the mover, both one-hot."""
    latent_size: int
    discount: float = 1.0

    @classmethod
    def of(cls, model: Model) -> Self:
        whole, step = model.architecture.definition, model.architecture.step
        assert step is not None
        outputs = Inference(model).outputs, Inference(Model(step, model.weights)).outputs
        return cls(*outputs, whole.heads["latent"], whole.args["discount"])


class ModelGame(Game):
    backend = "model"

    def __init__(self, spec: GameSpec, model: LearnedModel) -> None:
        # A model's guess that the game is over proves nothing.
        self.spec = dataclasses.replace(spec, hidden=False, chance=False, rewards_at_end=False)
        self.model, self.discount = model, model.discount
        self.state_bytes = 4 * (model.latent_size + spec.actions + spec.players) + 8

    def states(self, count: int, seed: int = 0) -> "LatentStates":
        return LatentStates(self, count)


class _Pool(NamedTuple):
    latent: np.ndarray  # float32 [slots, latent size]
    predicted: np.ndarray  # float32 [slots, actions + players]: logits, and then values
    player: np.ndarray  # int64 [slots]


class LatentStates(States):
    """The network is asked as a state is made. So its features are that answer, which `read_prediction` reads."""

    game: ModelGame

    def __init__(self, game: ModelGame, count: int) -> None:
        self.game, spec = game, game.spec
        latent = np.zeros((count, game.model.latent_size), np.float32)
        predicted = np.zeros((count, spec.actions + spec.players), np.float32)
        self.pool = _Pool(latent, predicted, np.zeros(count, np.int64))

    def reset(self, slots: np.ndarray) -> None:
        raise NotImplementedError("A model starts only from a position that is shown to it.")

    def start_from(self, seen: Observation) -> np.ndarray:
        """Fills the first slots, and returns them. Only here are the legal moves known."""
        slots, outputs = np.arange(len(seen.mask)), self.game.model.start(seen.features)
        logits = np.where(seen.mask, outputs["policy"], -np.inf)
        _store(self.pool, slots, outputs["latent"], logits, outputs["value"], seen.player)
        return slots

    def step(self, slots: np.ndarray, actions: np.ndarray, into: np.ndarray | None = None) -> Step:
        count, spec = len(slots), self.game.spec
        inputs = np.zeros((count, self.game.model.latent_size + spec.actions + spec.players), np.float32)
        _write_inputs(self.pool, slots, actions, spec.actions, inputs)
        outputs = self.game.model.step(inputs)
        rewards, player = np.empty((count, spec.players), np.float32), np.empty(count, np.int64)
        step = Step(rewards, player, np.zeros(count, np.int64), np.zeros(count, np.bool_))
        _read_step(self.pool, slots, outputs["reward"], outputs["next_player"], spec.utility_scale, step)
        into = slots if into is None else into
        _store(self.pool, into, outputs["latent"], outputs["policy"], outputs["value"], player)
        return step

    def observe(self, slots: np.ndarray) -> Observation:
        predicted = self.pool.predicted.take(slots, axis=0)
        return Observation(
            predicted, predicted[:, : self.game.spec.actions] > -np.inf, self.pool.player[slots]
        )

    def copy(self, slots: np.ndarray, source: Self, source_slots: np.ndarray) -> None:
        for column, given in zip(self.pool, source.pool, strict=True):
            column[slots] = given[source_slots]

    def read_prediction(self, features: np.ndarray) -> Prediction:
        actions = self.game.spec.actions
        return Prediction(features[:, :actions].copy(), features[:, actions:].copy())


class ModelSearcher:
    """Searches up to `batch` positions at a time. It needs what their movers see, and no state of the game."""

    def __init__(
        self, spec: GameSpec, model: LearnedModel, settings: SearchSettings, batch: int, seed: int = 0
    ) -> None:
        if settings.q_range == "auto" and math.inf in (-spec.min_utility, spec.max_utility):
            settings = settings.model_copy(update={"q_range": "tree"})
        game, self.batch = ModelGame(spec, model), batch
        self.roots = game.states(batch)
        self.searcher = Searcher(game, settings.model_copy(update={"afterstates": False}), batch, seed)

    def search(self, seen: Observation, explore: bool) -> SearchResult:
        roots = self.roots
        found = self.searcher.search(roots, roots.start_from(seen), roots.read_prediction, explore)
        return found._replace(seen=seen)


@kernel
def _write_inputs(
    pool: _Pool, slots: np.ndarray, actions: np.ndarray, action_count: int, inputs: np.ndarray
) -> None:
    size = pool.latent.shape[1]
    for row, slot in enumerate(slots):
        prefetch_row(pool.latent, slots[min(row + AHEAD, len(slots) - 1)], size // 16 + 1)
        state, given = pool.latent[slot], inputs[row]
        for index in range(size):
            given[index] = state[index]
        inputs[row, size + actions[row]] = inputs[row, size + action_count + pool.player[slot]] = 1


@kernel
def _read_step(
    pool: _Pool, slots: np.ndarray, rewards: np.ndarray, next_player: np.ndarray, scale: float, out: Step
) -> None:
    players = rewards.shape[1]
    for row, slot in enumerate(slots):
        likeliest = 0
        for seat in range(players):
            out.rewards[row, (pool.player[slot] + seat) % players] = scale * rewards[row, seat]
            if next_player[row, seat + 1] > next_player[row, likeliest]:
                likeliest = seat + 1
        out.player[row] = TERMINAL if likeliest == players else likeliest


@kernel
def _store(
    pool: _Pool,
    slots: np.ndarray,
    latent: np.ndarray,
    logits: np.ndarray,
    values: np.ndarray,
    player: np.ndarray,
) -> None:
    actions = logits.shape[1]
    for row, slot in enumerate(slots):
        soon = slots[min(row + AHEAD, len(slots) - 1)]
        prefetch_row(pool.latent, soon, latent.shape[1] // 16 + 1)
        prefetch_row(pool.predicted, soon, 1)
        prefetch_row(pool.player, soon, 1)
        pool.player[slot], state, given = player[row], pool.latent[slot], latent[row]
        for index in range(len(state)):
            state[index] = given[index]
        for action in range(actions):
            pool.predicted[slot, action] = logits[row, action]
        for seat in range(values.shape[1]):
            pool.predicted[slot, actions + seat] = values[row, seat]
