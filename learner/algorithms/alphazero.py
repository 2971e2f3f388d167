"""AlphaZero: a network learns the policy and the values that search finds with its help."""

import math
from collections import deque
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field, model_validator

from learner.algorithm import Algorithm, CommonSettings, is_compiled
from learner.inputs import Inputs
from learner.policy_value import PolicyValueLearning
from selfplay.acting.experience import Experience, Player, PlayerSettings, Weights
from selfplay.acting.openings import start_games
from selfplay.errors import InputError
from selfplay.games.base import TERMINAL, Game
from selfplay.masks import sample_actions
from selfplay.networks.inference import Evaluate
from selfplay.networks.model import Arrays
from selfplay.networks.precision import WorkerNetwork
from selfplay.networks.settings import NetworkSettings
from selfplay.search.prediction_cache import PredictionCache
from selfplay.search.searcher import Searcher, SearchResult, bytes_per_tree
from selfplay.search.settings import SearchSettings

LONGEST_HORIZON = 200
LONGEST_SHORT_GAME = 50
# For compiled games with dense networks: enough to hide the cost of an exchange.
SIMULATIONS_PER_PLAY = 64_000
# New weights take milliseconds to prepare and empty the prediction cache, so they wait for this many moves with the old ones.
MOVES_PER_LOAD = 8
# Below this many multiplications, caching a network's answer costs as much as working it out.
CHEAPEST_CACHED = 100_000
_RULES_THAT_READ = {
    **dict.fromkeys(["considered_actions", "c_visit", "c_scale"], ("gumbel",)),
    **dict.fromkeys(
        ["exploration", "noise_share", "noise_concentration", "sampled_moves"], ("puct", "regularized")
    ),
    "first_play_reduction": ("puct",),
}


class AlphaZeroSettings(CommonSettings):
    kind: Literal["alphazero"] = "alphazero"
    search: SearchSettings = SearchSettings()
    reuse: float | None = Field(None, gt=0, le=1000)
    """How often a position is trained on, on average."""
    outcome_weight: float | None = Field(None, ge=0, le=1)
    """λ of the value target: 1 is the game's outcome alone, 0 the search's value alone."""
    opening_moves: int | None = Field(None, ge=0, le=1000)
    """Games start with up to this many random moves."""
    sampled_moves: int = Field(10, ge=0)
    """puct and regularized: moves drawn from the search's policy, before play turns greedy."""
    optimizer: Literal["adam", "muon"] = "adam"
    """`muon` learns more from each sample, and wants batches of thousands."""
    weight_decay: float = Field(0.05, ge=0, le=10)
    value_weight: float = Field(1.0, gt=0, le=1000)
    """Of the value's loss, beside the policy's."""

    @model_validator(mode="after")
    def _suit_the_rule(self) -> Self:
        changed = {*self.model_dump(exclude_defaults=True), *self.search.model_dump(exclude_defaults=True)}
        for key, rules in _RULES_THAT_READ.items():
            if key in changed and self.search.kind not in rules:
                raise ValueError(f"{key} is for search.kind {' or '.join(rules)}, not {self.search.kind}")
        if self.search.look_ahead and not self.search.proofs:
            raise ValueError("search.look_ahead needs search.proofs")
        return self


class AlphaZero(Algorithm[AlphaZeroSettings]):
    settings_type = AlphaZeroSettings
    headline = "greedy"

    @staticmethod
    def obstacle(game: Game) -> str | None:
        cause = game.search_obstacle()
        return (
            cause and f"AlphaZero cannot train here: {cause.rstrip('.')}. Use policy_gradient, nfsp or dqn."
        )

    def prepare(self, settings: AlphaZeroSettings, network: NetworkSettings) -> dict[str, Any]:
        spec = self.game.spec
        self.architecture = network.architecture(spec, "policy_value")
        self.inputs = Inputs(self.game)
        self.plays_fast = is_compiled(self.game) and not self.architecture.convolutional
        # Early in a long game the targets hold little but noise, and a high rate then switches most units off.
        is_long = spec.max_length > LONGEST_SHORT_GAME
        return {
            "learning_rate": 3e-3 if self.plays_fast and not is_long else 1e-3,
            "final_rate": 0.2,
            "anneal_steps": 200_000,
            "batch_size": 512 if self.plays_fast else 128,
            "replay_size": 2_000_000,
            "warm_up": 1024 if self.plays_fast else 256,
            "weight_averaging": 0.01 if self.plays_fast else 0.05,
            "reuse": 4.0 if self.plays_fast else 8.0,
            # A search's value rests on a guess at what is hidden, so there only the outcome can be trusted.
            "outcome_weight": 1.0 if spec.hidden else 0.9 if is_long else 0.8,
            "opening_moves": 0 if spec.hidden or spec.chance else min(20, spec.max_length // 2),
        }

    @property
    def sample_bytes(self) -> int:
        return self.inputs.bytes + 4 * (self.game.spec.actions + self.game.spec.players)

    @property
    def horizon(self) -> int:
        """A position waits until the moves after it carry 95% of its value target, and no longer."""
        weight = self.settings.outcome_weight
        fading = math.ceil(math.log(0.05) / math.log(max(weight, 1e-9))) if weight < 1 else math.inf
        return int(min(fading, self.game.spec.max_length, LONGEST_HORIZON))

    @property
    def _bytes_per_game(self) -> int:
        per_move = 4 * self.game.spec.features + 5 * self.game.spec.actions
        return bytes_per_tree(self.game, self.settings.search) + self.horizon * per_move

    def games_at_once(self, workers: PlayerSettings) -> int:
        room = workers.memory_mb * 2**20 // self._bytes_per_game
        if room < (workers.batch or 1):
            needed = math.ceil(self._bytes_per_game * (workers.batch or 1) / 2**20)
            raise InputError(
                f"A worker's trees need {needed:,} MiB, but workers.memory_mb is {workers.memory_mb:,}. "
                "Raise it, or lower workers.batch or algorithm.search.simulations."
            )
        return workers.batch or min(room, 512 if self.plays_fast else 32)

    def playing_bytes(self, workers: PlayerSettings) -> int:
        return self.games_at_once(workers) * (self._bytes_per_game + 4 * self.architecture.activations)

    def player(self, settings: PlayerSettings, seed: int) -> "AlphaZeroPlayer":
        return AlphaZeroPlayer(self, settings, seed)

    def learning(self, device: torch.device, rng: np.random.Generator) -> PolicyValueLearning:
        return PolicyValueLearning(self.settings, self.architecture, self.inputs, device, rng)


class Move(NamedTuple):
    """One move in each of a worker's games."""

    found: SearchResult
    rewards: np.ndarray  # [batch, players], over the utility scale
    over: np.ndarray  # bool [batch]


def value_targets(moves: list[Move], outcome_weight: float) -> np.ndarray:
    """λ-returns [moves, batch, players]. A game still going at the last move is taken at its search value."""
    targets = np.empty((len(moves), *moves[0].rewards.shape), np.float32)
    later = None
    for index in reversed(range(len(moves))):
        found, rewards, over = moves[index]
        rest = found.value - rewards if later is None else later
        onwards = rewards + np.where(over[:, None], 0, rest)
        later = targets[index] = found.value + outcome_weight * (onwards - found.value)
    return targets


class AlphaZeroPlayer(Player):
    def __init__(self, algorithm: AlphaZero, workers: PlayerSettings, seed: int) -> None:
        game, settings = algorithm.game, algorithm.settings
        self.algorithm, self.settings, self.spec = algorithm, settings, game.spec
        batch = algorithm.games_at_once(workers)
        simulations = batch * settings.search.simulations
        self._rounds = math.ceil(SIMULATIONS_PER_PLAY / max(simulations, 4096)) if algorithm.plays_fast else 1

        self._rng = np.random.default_rng(seed)
        self._searcher = Searcher(game, settings.search, batch, int(self._rng.integers(2**31)))
        self._slots = np.arange(batch)
        self._states = game.states(batch, int(self._rng.integers(2**31)))
        start_games(self._states, self._slots, settings.opening_moves, self._rng)
        self._ages, self._returns = np.zeros(batch, np.int64), np.zeros(batch)
        self._waiting: deque[Move] = deque()

        shape = algorithm.architecture
        self.network = WorkerNetwork(shape, workers)
        self._cache = None
        if shape.multiplications >= CHEAPEST_CACHED:
            fitting = workers.memory_mb * 2**20 // 8 // (8 + 4 * shape.outputs)
            self._cache = PredictionCache(self.network, shape, max(1, min(fitting, 4 * simulations)))
        self._evaluate: Evaluate = self._cache or self.network
        self._newer: Weights | None = None
        self._plays_since_load = self.plays_per_load = math.ceil(MOVES_PER_LOAD / self._rounds)

    def load(self, weights: Weights) -> None:
        self._newer = weights

    def _take_newer_weights(self) -> None:
        if self._newer and self._plays_since_load >= self.plays_per_load:
            self.network.load(self._newer.networks["exported"])
            self._version, self._newer, self._plays_since_load = self._newer.version, None, 0
            if self._cache:
                self._cache.clear()

    def play(self) -> Experience:
        self._take_newer_weights()
        self._plays_since_load += 1
        games, returns, evaluated = 0, 0.0, self.network.evaluations
        for _ in range(self._rounds):
            found = self._searcher.search(self._states, self._slots, self._evaluate, explore=True)
            step = self._states.step(self._slots, self._choose(found))
            over = step.player == TERMINAL
            self._waiting.append(Move(found, step.rewards / self.spec.utility_scale, over))
            self._ages += 1
            self._returns += step.rewards[:, 0]
            games, returns = games + int(over.sum()), returns + float(self._returns[over].sum())
            self._ages[over] = self._returns[over] = 0
            start_games(self._states, self._slots[over], self.settings.opening_moves, self._rng)
        moves = self._rounds * len(self._slots)
        work = {
            "simulations": moves * self.settings.search.simulations,
            "evaluations": self.network.evaluations - evaluated,
        }
        return Experience(self._version, games, moves, self._settled_samples(), returns, work)

    def _choose(self, found: SearchResult) -> np.ndarray:
        if self.settings.search.kind == "gumbel" and not self.spec.hidden:
            return found.action  # the noise has made it a sample already
        sampled = (self._ages < self.settings.sampled_moves) | self.spec.hidden
        return np.where(sampled, sample_actions(found.policy, self._rng), found.action)

    def _settled_samples(self) -> dict[str, Arrays]:
        count = len(self._waiting) - self.algorithm.horizon + 1
        if count <= 0:
            return {}
        targets = value_targets(list(self._waiting), self.settings.outcome_weight)[:count]
        settled = [self._waiting.popleft().found for _ in range(count)]
        features, mask, mover = map(np.concatenate, zip(*(found.seen for found in settled), strict=True))
        players = self.spec.players
        mover_first = (mover[:, None] + np.arange(players)) % players
        samples = self.algorithm.inputs.pack(features, mask, np.arange(len(mask)))
        samples["policy"] = np.concatenate([found.policy for found in settled])
        samples["value"] = np.take_along_axis(targets.reshape(-1, players), mover_first, axis=1)
        return {"replay": samples}
