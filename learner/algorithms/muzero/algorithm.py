"""MuZero (Schrittwieser et al. 2020): AlphaZero's search in a model that is learned, so the game is never copied."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

import numpy as np
from pydantic import Field, model_validator

from learner.algorithm import EXPORTED, Algorithm
from learner.algorithms.muzero.stretches import (
    Played,
    Searched,
    StoredGames,
    stretch_columns,
    stretch_samples,
)
from learner.algorithms.shared.costs import is_compiled
from learner.algorithms.shared.horizon import horizon
from learner.replay.buffers import Columns
from learner.settings import AlgorithmSettings, ByGame, by_game
from selfplay.acting.experience import Experience, PlayerSettings, step_name
from selfplay.acting.openings import start_games
from selfplay.acting.player import Player, Worker
from selfplay.errors import InputError
from selfplay.games.base import TERMINAL, Game, Observation
from selfplay.games.chance import length_without_chance
from selfplay.masks import sample_actions
from selfplay.networks.definition import Arrays, Heads
from selfplay.networks.latent import ModelShape
from selfplay.search.planners.model import LearnedModel, ModelSearcher
from selfplay.search.settings import SearchSettings
from selfplay.search.tree.arrays import BYTES_PER_MOVE, NODE

if TYPE_CHECKING:
    from torch import Tensor

    from learner.replay.batch import Batch
    from learner.training.train_state import TrainState

ROUNDS_PER_PLAY = 8

T = TypeVar("T", Played, Observation)


class MuZeroSettings(AlgorithmSettings):
    kind: Literal["muzero"] = "muzero"
    search: SearchSettings = SearchSettings()
    unroll_steps: int = Field(5, ge=1, le=64)
    """Moves for which the model is trained to follow a game."""
    latent_size: ByGame[int] = by_game(ge=2, le=65_536)
    """Numbers in a latent state. `network` sets the representation that gives it.
    Default: 64, or 128 from 64 features"""
    model_width: ByGame[int] = by_game(ge=1, le=8192)
    """The hidden layers of the built-in dynamics and prediction have this many units, or twice as many.
    Default: 128"""
    discount: ByGame[float] = by_game(gt=0, le=1)
    """Per move.
    Default: 1; 0.997 in an environment of one player"""
    outcome_weight: ByGame[float] = by_game(ge=0, le=1)
    """λ of the value target.
    Default: 0.8"""
    reanalysis_share: ByGame[float] = by_game(ge=0, le=0.99)
    """Of the searches, those that go over stored games again with newer weights.
    Default: 0; 0.75 for environments"""
    consistency_weight: float = Field(2.0, ge=0, le=1000)
    """Of the distance from a predicted latent state to that of the position that came (Ye et al. 2021)."""
    reconstruction_weight: ByGame[float] = by_game(ge=0, le=1000)
    """Of the error in reading the features back from each latent state. Without it, states lose the board and search
    gains little. With both at 0, a sample holds one position and not `unroll_steps` more.
    Default: 0.5 where features are 0 or 1, else 0"""
    value_weight: float = Field(1.0, gt=0, le=1000)
    opening_moves: ByGame[int] = by_game(ge=0, le=1000)
    """Games start with up to this many random moves."""
    optimizer: Literal["adam", "muon"] = "muon"
    """Or `adam`, which learns the model far more slowly."""
    weight_decay: float = Field(0.01, ge=0, le=10)

    @model_validator(mode="after")
    def _needs_no_rules(self) -> Self:
        if self.search.look_ahead or self.search.afterstates:
            raise ValueError(
                "search.look_ahead and search.afterstates need the rules, which muzero does not use"
            )
        return self


class MuZero(Algorithm[MuZeroSettings]):
    settings_type = MuZeroSettings
    policies = ("greedy", "network", "search")
    augment = True
    smallest_replay = 10_000
    plays_leagues = False

    @staticmethod
    def obstacle(game: Game) -> str | None:
        spec = game.spec
        # No environment says what it hides. One of turns and no chance is most likely a board game.
        if spec.hidden and (not spec.environment or spec.simultaneous or not length_without_chance(game)):
            return (
                f"MuZero cannot train here: {spec.name} has hidden information or simultaneous moves. In the model, "
                "a rival would answer what it cannot see, and nobody would bluff. Use policy_gradient or nfsp."
            )
        return None

    def warnings(self) -> list[str]:
        if length_without_chance(self.game):
            return super().warnings()
        return [
            *super().warnings(),
            f"Chance plays a part in {self.game.spec.name}, but MuZero's model takes each move to have one result. It "
            "learns the mean over the draws, and plans as if no player saw them. That is harmless where only the "
            "start is random.",
        ]

    def heads(self) -> Heads:
        return {"policy": self.game.spec.actions, "value": self.game.spec.players}

    def learned_model(self) -> ModelShape:
        given, spec = self.settings, self.game.spec
        if given.reconstruction_weight and not spec.binary_features:
            raise InputError(
                f"algorithm.reconstruction_weight needs features of 0 and 1, unlike {spec.name}'s."
            )
        return ModelShape(
            latent_size=given.latent_size or (64 if spec.features < 64 else 128),
            width=given.model_width or 128,
            discount=given.discount or (0.997 if spec.environment and spec.players == 1 else 1.0),
            reconstructs=spec.binary_features and given.reconstruction_weight != 0,
        )

    def defaults(self) -> dict[str, Any]:
        spec, shape, compiled = self.game.spec, self.learned_model(), is_compiled(self.game)
        return {
            "latent_size": shape.latent_size,
            "model_width": shape.width,
            "discount": shape.discount,
            "reconstruction_weight": 0.5 * shape.reconstructs,
            "learning_rate": 2e-3 if self.settings.optimizer == "adam" else 0.01 if compiled else 5e-3,
            "final_rate": 0.1,
            "batch_size": 256 if compiled else 128,
            "replay_size": 1_000_000,
            "warm_up": 1024 if compiled else 256,
            "reuse": 2.0 if compiled else 4.0,
            "outcome_weight": 0.8,
            "reanalysis_share": 0.75 if spec.environment else 0.0,
            "opening_moves": 0 if spec.environment or spec.chance else min(20, spec.max_length // 2),
        }

    def columns(self) -> Columns:
        settings = self.settings
        with_positions = settings.consistency_weight > 0 or settings.reconstruction_weight > 0
        return stretch_columns(self.observations, self.game.spec, settings.unroll_steps, with_positions)

    def make_player(self, worker: Worker) -> MuZeroPlayer:
        return MuZeroPlayer(self, worker)

    def optimizer(self, network: str, parameters: Iterable[Tensor]) -> Any:
        from learner.training.optimizers import AdamW, Muon

        kind = Muon if self.settings.optimizer == "muon" else AdamW
        return kind(parameters, self.settings.learning_rate, self.settings.weight_decay)

    def draw(self, state: TrainState) -> np.ndarray:
        """A target is as old as the search that gave it, so only the newest quarter of all samples is used."""
        replay = state.buffers["replay"]
        return replay.draw(self.settings.batch_size, max(self.settings.warm_up, replay.added // 4))

    def train_on(self, batch: Batch, state: TrainState, network: str) -> dict[str, Tensor]:
        from learner.algorithms.muzero.unrolling import unroll

        outputs = unroll(state.networks[network], batch, with_positions=self.settings.consistency_weight > 0)
        metrics = self.losses(outputs, batch, state)
        state.optimize(network, metrics["loss"])
        return metrics

    def losses(self, outputs: dict[str, Tensor], batch: Batch, state: TrainState) -> dict[str, Tensor]:
        """`outputs` are those of `learner.algorithms.muzero.unrolling.unroll`."""
        from learner.algorithms.muzero.unrolling import unrolled_losses

        parts, settings = unrolled_losses(state.networks[self.main_network], outputs, batch), self.settings
        weights = {
            "value_loss": settings.value_weight,
            "consistency_loss": settings.consistency_weight,
            "reconstruction_loss": settings.reconstruction_weight,
        }
        first, *others = (weights.get(name, 1.0) * part for name, part in parts.items())
        return {"loss": sum(others, first)} | parts

    @property
    def horizon(self) -> int:
        """Moves that must follow a position before it is a sample."""
        return self.settings.unroll_steps + horizon(self.settings.outcome_weight, self.game.spec.max_length)

    @property
    def bytes_per_move(self) -> int:
        return 4 * self.game.spec.features + 5 * self.game.spec.actions + 8 * self.game.spec.players + 18

    @property
    def _bytes_per_search(self) -> int:
        spec, settings = self.game.spec, self.settings
        node = (
            NODE.itemsize + 4 * settings.latent_size + (4 + BYTES_PER_MOVE) * spec.actions + 12 * spec.players
        )
        waiting = 3 * (self.horizon + ROUNDS_PER_PLAY * settings.unroll_steps) * self.bytes_per_move
        return (settings.search.simulations + 1) * node + waiting

    def searches_at_once(self, workers: PlayerSettings) -> tuple[int, int]:
        """In games that are played, and in stored ones. They get half of the memory, and the store the rest."""
        share, room = self.settings.reanalysis_share, workers.memory_mb * 2**19 // self._bytes_per_search
        usual = min(room, 512 if is_compiled(self.game) else 32)
        games = workers.batch or max(1, round(usual * (1 - share)))
        again = math.ceil(games * share / (1 - share))
        if games + again > 2 * room:
            raise InputError(
                f"A worker's trees need {(games + again) * self._bytes_per_search / 2**20:,.0f} MiB, but "
                f"workers.memory_mb is {workers.memory_mb:,}. Raise it, or lower workers.batch, "
                "algorithm.reanalysis_share or algorithm.search.simulations."
            )
        return games, again

    def games_at_once(self, workers: PlayerSettings) -> int:
        return self.searches_at_once(workers)[0]

    def stored_moves(self, workers: PlayerSettings) -> int:
        fitting = workers.memory_mb * 2**19 // self.bytes_per_move
        return min(self.settings.replay_size, fitting) if self.settings.reanalysis_share else 0

    def playing_bytes(self, workers: PlayerSettings) -> int:
        searches = sum(self.searches_at_once(workers)) * self._bytes_per_search
        return searches + self.stored_moves(workers) * self.bytes_per_move


class MuZeroPlayer(Player):
    def __init__(self, algorithm: MuZero, worker: Worker) -> None:
        super().__init__(worker)
        self.algorithm, self.settings, self.spec = algorithm, algorithm.settings, algorithm.game.spec
        games, again = algorithm.searches_at_once(worker.settings)
        self._rng = rng = np.random.default_rng(worker.seed)
        self.network = self.networks[step_name(EXPORTED)]
        outputs = self.networks[EXPORTED].outputs, self.network.outputs
        model = LearnedModel(*outputs, self.settings.latent_size, self.settings.discount)
        self._searcher = ModelSearcher(
            self.spec, model, self.settings.search, games + again, int(rng.integers(2**31))
        )
        self._slots, self._states = np.arange(games), algorithm.game.states(games, int(rng.integers(2**31)))
        start_games(self._states, self._slots, self.settings.opening_moves, rng)
        rounds = max(1, algorithm.stored_moves(worker.settings) // games)
        self._stored = StoredGames(rounds, again, rng) if again else None
        self._again: Played | None = None
        self._waiting: deque[Searched] = deque()
        self._returns = np.zeros(games)

    def play(self) -> Experience:
        games, returns, evaluated = 0, 0.0, self.network.evaluations
        for _ in range(ROUNDS_PER_PLAY):
            played = self._move()
            self._returns += played.rewards[:, 0] * self.spec.utility_scale
            ended = self._slots[played.over | played.cut]
            games, returns = games + len(ended), returns + float(self._returns[ended].sum())
            self._returns[ended] = 0
            start_games(self._states, ended, self.settings.opening_moves, self._rng)
        simulations = ROUNDS_PER_PLAY * self._searcher.batch * self.settings.search.simulations
        work = {"simulations": simulations, "evaluations": self.network.evaluations - evaluated}
        moves = ROUNDS_PER_PLAY * len(self._slots)
        return Experience(self.version, games, moves, self._settled_samples(), returns, work)

    def _move(self) -> Played:
        """One search serves the games that are played and those that are read again."""
        seen, count, again = self._states.observe(self._slots), len(self._slots), self._again
        found = self._searcher.search(_joined(seen, again.seen) if again else seen, explore=True)
        # Gumbel's noise has made its action a sample already.
        is_sample = self.settings.search.kind == "gumbel"
        actions = found.action[:count] if is_sample else sample_actions(found.policy[:count], self._rng)
        step = self._states.step(self._slots, actions)
        over = step.player == TERMINAL
        played = Played(*seen, actions, step.rewards / self.spec.utility_scale, over, step.truncated & ~over)
        if again or not self._stored:  # the very first move has nothing stored beside it
            self._waiting.append(
                Searched(_joined(played, again) if again else played, found.policy, found.value)
            )
        if self._stored:
            self._stored.add(played)
            self._again = self._stored.read()
        return played

    def _settled_samples(self) -> dict[str, Arrays]:
        settings, count = self.settings, len(self._waiting) - self.algorithm.horizon
        if count <= 0:
            return {}
        samples = stretch_samples(
            list(self._waiting),
            count,
            self.algorithm.columns(),
            settings.discount,
            settings.outcome_weight,
            self._rng,
        )
        for _ in range(count):
            self._waiting.popleft()
        return {"replay": samples}


def _joined(first: T, second: T) -> T:
    return type(first)(*map(np.concatenate, zip(first, second, strict=True)))
