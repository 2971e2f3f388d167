"""AlphaZero: a network learns the policy and the values that search finds with its help."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from learner.algorithm import Algorithm
from learner.algorithms.alphazero.resignation import Resignation, resignation_obstacle
from learner.algorithms.shared.costs import count_within, is_compiled
from learner.algorithms.shared.horizon import horizon
from learner.algorithms.shared.losses import policy_cross_entropy, value_cross_entropy
from learner.algorithms.shared.search_targets import Move, afterstate_columns, final_columns, value_targets
from learner.replay.buffers import Column, Columns
from learner.settings import AlgorithmSettings, ByGame, by_game
from selfplay.acting.experience import Experience, PlayerSettings, Weights
from selfplay.acting.league import Opponents
from selfplay.acting.player import Player, Worker
from selfplay.errors import InputError
from selfplay.games.base import TERMINAL, Game, Observation
from selfplay.masks import masked_hardmax, sample_actions
from selfplay.networks.definition import Arrays, Heads
from selfplay.networks.runtimes.inference import Evaluate
from selfplay.search.planners.afterstate_check import check_afterstates
from selfplay.search.planners.afterstates import afterstate_obstacle, before_chance
from selfplay.search.settings import SearchSettings
from selfplay.search.tree.prediction_cache import PredictionCache
from selfplay.search.tree.searcher import Searcher, SearchResult, bytes_per_tree

if TYPE_CHECKING:
    from torch import Tensor

    from learner.replay.batch import Batch
    from learner.training.train_state import TrainState
    from selfplay.records.decisions import RecordedDecisions

LONGEST_SHORT_GAME = 50
# For compiled games with small networks: enough to hide the cost of an exchange.
SIMULATIONS_PER_PLAY = 64_000
# With more multiplications a row, the network and not the game sets the pace.
COSTLIEST_FAST_NETWORK = 1_000_000
# New weights take milliseconds to prepare and empty the cache, so they wait for this many moves with the old ones.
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


class AlphaZeroSettings(AlgorithmSettings):
    kind: Literal["alphazero"] = "alphazero"
    reuse: ByGame[float] = by_game(gt=0, le=1000)
    """How often a position is trained on. Batches come from the newer half of all positions so far.
    Default: 4 or 8"""
    search: SearchSettings = SearchSettings()
    outcome_weight: ByGame[float] = by_game(ge=0, le=1)
    """λ of the value target: 1 is the game's outcome alone, 0 the search's value alone.
    Default: 0.8; 0.9 if a game can pass 50 moves; 1 with hidden information"""
    opening_moves: ByGame[int] = by_game(ge=0, le=1000)
    """Games start with up to this many random moves, so that positions which good play avoids are trained too.
    Default: up to 20; 0 with chance or hidden information"""
    sampled_moves: int = Field(10, ge=0)
    """`puct` and `regularized`: moves drawn from the search's policy before play turns greedy."""
    optimizer: Literal["adam", "muon", "muon_adam"] = "adam"
    """`muon` (Jordan et al. 2024) learns more from each sample. Its steps cost more, so give it batches of thousands
    and a `learning_rate` near 0.01. `muon_adam` leaves biases and heads to Adam, as its authors do."""
    muon_block: int | None = Field(None, ge=1)
    """Muon takes a layer in blocks of this many units, such as 64, if they divide it. On a CPU a step is then far
    cheaper."""
    weight_decay: float = Field(0.05, ge=0, le=10)
    """Each update shrinks the weights by this times the learning rate."""
    value_weight: float = Field(1.0, gt=0, le=1000)
    """Of the value's loss, beside the policy's."""
    final_targets: dict[str, Annotated[float, Field(gt=0, le=1000)]] = Field(default_factory=dict)
    """What else to predict of a game's end, with each loss's weight. Native Go supplies `{ownership: 1.5, score: 0.5}`.
    Positions then reach the learner only after their game has ended."""
    full_search_share: float = Field(1.0, gt=0, le=1)
    quick_simulations: int = Field(4, ge=1, le=1_000_000)
    """Playout cap randomisation (Wu 2019): only this share of moves is searched in full and trained on. The others get
    the quick search."""
    resign_at: float | None = Field(None, gt=0, le=1)
    """A self-play game ends once two searches in a row find a value this far from 0, such as 0.95. For zero-sum games
    of two players, with nothing hidden and all rewards at the end."""

    @property
    def quick_search(self) -> SearchSettings | None:
        quick = self.search.model_copy(update={"simulations": self.quick_simulations})
        return quick if self.full_search_share < 1 else None

    @model_validator(mode="after")
    def _suit_the_rule(self) -> Self:
        changed = {*self.model_dump(exclude_defaults=True), *self.search.model_dump(exclude_defaults=True)}
        for key, rules in _RULES_THAT_READ.items():
            if key in changed and self.search.kind not in rules:
                raise ValueError(f"{key} is for search.kind {' or '.join(rules)}, not {self.search.kind}")
        if self.muon_block and self.optimizer == "adam":
            raise ValueError("muon_block needs the optimizer muon or muon_adam")
        if self.search.look_ahead and not self.search.proofs:
            raise ValueError("search.look_ahead needs search.proofs")
        if "quick_simulations" in changed and self.full_search_share == 1:
            raise ValueError("quick_simulations needs a full_search_share below 1")
        if self.full_search_share < 1 and self.quick_simulations >= self.search.simulations:
            raise ValueError("quick_simulations must be fewer than search.simulations")
        return self


class AlphaZero(Algorithm[AlphaZeroSettings]):
    settings_type = AlphaZeroSettings
    policies = ("greedy", "network", "search")
    augment = True
    smallest_replay = 10_000

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        if self.settings.resign_at and (cause := resignation_obstacle(self.game.spec)):
            raise InputError(f"algorithm.resign_at {cause}, which {self.game.spec.name} is not.")
        if self.settings.search.afterstates:
            spec = self.game.spec
            if cause := afterstate_obstacle(self.game) if spec.chance else f"{spec.name} has no chance":
                raise InputError(f"algorithm.search.afterstates cannot be used: {cause}.")
            check_afterstates(self.game, "alphazero without search.afterstates")

    @staticmethod
    def obstacle(game: Game) -> str | None:
        cause = game.search_obstacle()
        return (
            cause and f"AlphaZero cannot train here: {cause.rstrip('.')}. Use policy_gradient, nfsp or dqn."
        )

    def heads(self) -> Heads:
        return {"policy": self.game.spec.actions, "value": self.game.spec.players} | self._final_sizes()

    def _final_sizes(self) -> dict[str, int]:
        offered = self.game.final_targets
        if unknown := self.settings.final_targets.keys() - offered.keys():
            raise InputError(
                f"algorithm.final_targets names {min(unknown)!r:.80}, but {self.game.spec.name} supplies "
                f"{' and '.join(offered) or 'none'} on the {self.game.backend} back end."
            )
        return {name: size for name, size in offered.items() if name in self.settings.final_targets}

    @property
    def has_fixed_update(self) -> bool:
        return type(self) is AlphaZero  # a subclass may decide things in Python

    @property
    def plays_fast(self) -> bool:
        return is_compiled(self.game) and self.architecture.export.multiplications < COSTLIEST_FAST_NETWORK

    @property
    def _moves_a_second(self) -> int:
        """About what one worker makes, within the sizes that batches of slow games take."""
        return count_within(1.0, self.settings.search.simulations * self.step_seconds, least=16, most=128)

    def defaults(self) -> dict[str, Any]:
        spec = self.game.spec
        # Early in a long game the targets hold little but noise, and a high rate then switches most units off.
        is_long = spec.max_length > LONGEST_SHORT_GAME
        return {
            "learning_rate": 3e-3 if self.plays_fast and not is_long else 1e-3,
            "final_rate": 0.2,
            "anneal_steps": 200_000,
            "batch_size": 512 if self.plays_fast else max(32, self._moves_a_second),
            "replay_size": 2_000_000,
            "warm_up": 1024 if self.plays_fast else 2 * self._moves_a_second,
            "weight_averaging": 0.01 if self.plays_fast else 0.05,
            "reuse": 4.0 if self.plays_fast else 8.0,
            # A search's value rests on a guess at what is hidden, so there only the outcome can be trusted.
            "outcome_weight": 1.0 if spec.hidden else 0.9 if is_long else 0.8,
            "opening_moves": 0 if spec.hidden or spec.chance else min(20, spec.max_length // 2),
        }

    def columns(self) -> Columns:
        spec = self.game.spec
        columns = {"policy": Column.per_action(spec.actions), "value": Column((spec.players,))}
        for name, size in self._final_sizes().items():
            columns[name] = Column.per_action(size) if size == spec.actions else Column((size,))
            columns["ended"] = Column()
        if self.settings.search.afterstates:
            columns["afterstate"] = super().columns()["features"]
            columns |= {"afterstate_value": columns["value"], "has_afterstate": Column()}
        return super().columns() | columns

    def samples(self, moves: list[Move], count: int) -> Arrays:
        """On a worker: the columns of the first `count` of these moves, one move of all games after the other."""
        targets = value_targets(moves, self.settings.outcome_weight)
        searches = [move.search for move in moves[:count]]
        features, mask, mover = map(np.concatenate, zip(*(search.seen for search in searches), strict=True))
        players = self.game.spec.players
        mover_first = (mover[:, None] + np.arange(players)) % players
        samples = self.observations.pack(features, mask, np.arange(len(mask)))
        if self.settings.search.afterstates:
            samples |= afterstate_columns(moves, count, targets, like=samples["features"])
        return samples | {
            "policy": np.concatenate([search.policy for search in searches]),
            "value": np.take_along_axis(targets[:count].reshape(-1, players), mover_first, axis=1),
            **final_columns(moves, count, self._final_sizes(), players),
        }

    def record_samples(self, decisions: RecordedDecisions) -> Arrays:
        """As if a worker had played this one game."""
        scale, count = self.game.spec.utility_scale, len(decisions.action)
        moves = []
        for row in np.arange(count)[:, None]:
            seen, action = Observation(*(column[row] for column in decisions.seen)), decisions.action[row]
            search = SearchResult(seen, decisions.policy[row], action, decisions.value[row] / scale)
            moves.append(Move(search, action, decisions.rewards[row] / scale, row == count - 1))
        return self.samples(moves, count)

    def make_player(self, worker: Worker) -> AlphaZeroPlayer:
        return AlphaZeroPlayer(self, worker)

    def optimizer(self, network: str, parameters: Iterable[Tensor]) -> Any:
        from learner.training.optimizers import AdamW, Muon, MuonAndAdam

        settings, sizes = self.settings, self.heads().values()
        given = parameters, settings.learning_rate, settings.weight_decay
        if settings.optimizer == "muon_adam":
            return MuonAndAdam(*given, settings.muon_block, head_sizes={*sizes, sum(sizes)})
        return Muon(*given, settings.muon_block) if settings.optimizer == "muon" else AdamW(*given)

    def draw(self, state: TrainState) -> np.ndarray:
        """The window is the newer half of all positions so far: the first, poor games are soon left behind."""
        replay = state.buffers["replay"]
        return replay.draw(self.settings.batch_size, max(self.settings.warm_up, replay.added // 2))

    def losses(self, outputs: dict[str, Tensor], batch: Batch, state: TrainState) -> dict[str, Tensor]:
        policy_loss = self.policy_loss(outputs["policy"], batch["policy"])
        value_loss = self.value_loss(outputs["value"], batch["value"])
        loss = policy_loss + self.settings.value_weight * value_loss
        metrics = {"policy_loss": policy_loss, "value_loss": value_loss}
        for name, weight in self.settings.final_targets.items():
            metrics[f"{name}_loss"] = value_cross_entropy(outputs[name], batch[name], batch["ended"][:, None])
            loss = loss + weight * metrics[f"{name}_loss"]
        if self.settings.search.afterstates:
            values = state.networks[self.main_network](batch["afterstate"].float())["value"]
            known = batch["has_afterstate"][:, None]
            metrics["afterstate_loss"] = value_cross_entropy(values, batch["afterstate_value"], known)
            loss = loss + self.settings.value_weight * metrics["afterstate_loss"]
        return {"loss": loss} | metrics

    def policy_loss(self, logits: Tensor, target: Tensor) -> Tensor:
        return policy_cross_entropy(logits, target)

    def value_loss(self, logits: Tensor, target: Tensor) -> Tensor:
        """The network's value is tanh(logits). Both are [n, players], the mover's first."""
        return value_cross_entropy(logits, target)

    @property
    def horizon(self) -> int:
        outcome_weight = 1.0 if self.settings.final_targets else self.settings.outcome_weight
        # An afterstate's target begins a move later.
        return horizon(outcome_weight, self.game.spec.max_length) + self.settings.search.afterstates

    @property
    def _bytes_per_game(self) -> int:
        per_move = (
            4 * (1 + self.settings.search.afterstates) * self.game.spec.features + 5 * self.game.spec.actions
        )
        searches = filter(None, (self.settings.search, self.settings.quick_search))
        return sum(bytes_per_tree(self.game, search) for search in searches) + self.horizon * per_move

    def games_at_once(self, workers: PlayerSettings) -> int:
        room = workers.memory_mb * 2**20 // self._bytes_per_game
        if room < (workers.batch or 1):
            needed = math.ceil(self._bytes_per_game * (workers.batch or 1) / 2**20)
            raise InputError(
                f"A worker's trees need {needed:,} MiB, but workers.memory_mb is {workers.memory_mb:,}. "
                "Raise it, or lower workers.batch or algorithm.search.simulations."
            )
        return workers.batch or min(room, 512 if self.plays_fast else min(32, self._moves_a_second))

    def playing_bytes(self, workers: PlayerSettings) -> int:
        return self.games_at_once(workers) * (self._bytes_per_game + 4 * self.architecture.export.activations)


class AlphaZeroPlayer(Player):
    def __init__(self, algorithm: AlphaZero, worker: Worker) -> None:
        super().__init__(worker)
        game, settings, workers = algorithm.game, algorithm.settings, worker.settings
        self.algorithm, self.settings, self.spec = algorithm, settings, game.spec
        batch = algorithm.games_at_once(workers)
        simulations = batch * settings.search.simulations
        self._rounds = math.ceil(SIMULATIONS_PER_PLAY / max(simulations, 4096)) if algorithm.plays_fast else 1

        self._rng = np.random.default_rng(worker.seed)
        self._searcher = Searcher(game, settings.search, batch, int(self._rng.integers(2**31)))
        self._slots = np.arange(batch)
        self._states = game.states(batch, int(self._rng.integers(2**31)))
        self._opponents = Opponents(worker.league, self._states, batch, self._rng)
        self._opponents.start(self._slots, settings.opening_moves)
        self._quick_searcher = settings.quick_search and Searcher(
            game, settings.quick_search, batch, int(self._rng.integers(2**31))
        )
        self._resignation = Resignation(settings.resign_at, batch, self._rng) if settings.resign_at else None
        self._ages, self._returns = np.zeros(batch, np.int64), np.zeros(batch)
        self._waiting: deque[Move] = deque()
        self._moves_played, self._began_untrained = 0, False

        self.network = self.networks[algorithm.published[0]]
        self._cache = None
        if algorithm.architecture.export.multiplications >= CHEAPEST_CACHED:
            fitting = workers.memory_mb * 2**20 // 8 // (8 + 4 * (game.spec.actions + game.spec.players))
            self._cache = PredictionCache(self.network, game.spec, max(1, min(fitting, 4 * simulations)))
        self._evaluate: Evaluate = self._cache or self.network
        self._newer: Weights | None = None
        self._plays_since_load = self.plays_per_load = math.ceil(MOVES_PER_LOAD / self._rounds)

    def load(self, weights: Weights) -> None:
        self._newer = weights
        self._began_untrained |= weights.version == 0

    def _take_newer_weights(self) -> None:
        if self._newer and self._plays_since_load >= self.plays_per_load:
            super().load(self._newer)
            self._newer, self._plays_since_load = None, 0
            if self._cache:
                self._cache.clear()

    def play(self) -> Experience:
        self._take_newer_weights()
        self._plays_since_load += 1
        games, returns, simulations, evaluated = 0, 0.0, 0, self.network.evaluations
        errors: list[float] = []
        for _ in range(self._rounds):
            is_quick = self._quick_searcher and self._rng.random() >= self.settings.full_search_share
            searcher = self._quick_searcher if self._quick_searcher and is_quick else self._searcher
            self._waiting.append(move := self._move(searcher))
            simulations += len(self._slots) * searcher.settings.simulations
            games, returns = games + int(move.over.sum()), returns + float(self._returns[move.over].sum())
            if self._resignation:
                errors += self._resignation.finish(move.over, self._returns)
            self._ages[move.over] = self._returns[move.over] = 0
            self._opponents.start(self._slots[move.over], self.settings.opening_moves)
        self._moves_played += self._rounds
        moves = self._rounds * len(self._slots)
        work = {"simulations": simulations, "evaluations": self.network.evaluations - evaluated}
        samples = self._settled_samples()
        return Experience(self.version, games, moves, samples, returns, work, {"resign_error": errors})

    def _move(self, searcher: Searcher) -> Move:
        is_full = searcher is self._searcher
        found = searcher.search(self._states, self._slots, self._evaluate, explore=is_full)
        actions = self._choose(found)
        before = before_chance(self._states, self._slots, actions) if searcher.settings.afterstates else None
        step = self._opponents.step(self._slots, actions)
        rewards, over = step.rewards, step.player == TERMINAL
        if self._resignation:
            verdicts = self._resignation.verdicts(found.value[:, 0]) * ~over
            rewards += np.outer(verdicts, [1, -1]) * self.spec.utility_scale
            over |= verdicts != 0
        self._ages += 1
        self._returns += rewards[:, 0]
        final = None
        if self.settings.final_targets:
            self._play_out(self._slots[over & (step.player != TERMINAL)])
            final = self._states.final_targets(self._slots[over])
        return Move(found, actions, rewards / self.spec.utility_scale, over, final, is_full, before)

    def _play_out(self, slots: np.ndarray) -> None:
        """A resigned game has no final targets until it is over, so the bare network ends it."""
        while len(slots):
            seen = self._states.observe(slots)
            actions = masked_hardmax(self.network(seen.features).scores, seen.mask).argmax(axis=1)
            slots = slots[self._states.step(slots, actions).player != TERMINAL]

    def _choose(self, found: SearchResult) -> np.ndarray:
        if self.settings.search.kind == "gumbel" and not self.spec.hidden:
            return found.action  # the noise has made it a sample already
        sampled = (self._ages < self.settings.sampled_moves) | self.spec.hidden
        return np.where(sampled, sample_actions(found.policy, self._rng), found.action)

    def _settled_samples(self) -> dict[str, Arrays]:
        horizon = self.algorithm.horizon
        if self._began_untrained and not self.algorithm.plays_fast:
            # A slow game would take minutes to its first sample, so the wait grows from nothing.
            horizon = min(horizon, 1 + self.settings.search.afterstates + self._moves_played // 2)
        count = len(self._waiting) - horizon + 1
        if count <= 0:
            return {}
        samples = self.algorithm.samples(list(self._waiting), count)
        is_full = np.array([self._waiting.popleft().is_full for _ in range(count)])
        if not is_full.all():
            samples = {name: column[is_full.repeat(len(self._slots))] for name, column in samples.items()}
        return {"replay": samples}
