"""What an algorithm supplies, so that one trainer, one worker and one evaluator serve them all.

Only the learner calls the methods that take tensors, so no module here imports PyTorch as it loads.
"""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np

from learner.algorithms.shared.costs import is_compiled, step_seconds
from learner.replay.buffers import Buffer, Columns, length, sample_bytes
from learner.replay.observations import ObservationFormat
from learner.settings import AlgorithmSettings, CommonSettings
from selfplay.acting.experience import Experience, PlayerSettings, Weights, step_name
from selfplay.acting.league import League
from selfplay.acting.openings import sample_features
from selfplay.acting.player import Player, Worker
from selfplay.acting.rollouts import bytes_per_move, tabulated
from selfplay.errors import InputError
from selfplay.games.base import Game
from selfplay.networks.definition import Arrays, Heads
from selfplay.networks.export.exports import StoredExports, architecture_of, exports_of
from selfplay.networks.latent import ModelShape
from selfplay.networks.model import Architecture
from selfplay.networks.runtimes.worker_network import WorkerNetwork
from selfplay.networks.settings import NetworkSettings
from selfplay.user_code import blaming_users_lines

if TYPE_CHECKING:
    from torch import Tensor

    from learner.replay.batch import Batch
    from learner.training.train_state import TrainState
    from selfplay.games.table import Table
    from selfplay.policies.policy import Policy
    from selfplay.records.decisions import RecordedDecisions

DEFAULT_BUFFER_BYTES = 512 * 2**20
MOST_BUFFER_BYTES = 256 * 2**30
PROCESS_BYTES = 250 * 2**20  # an actor with its libraries loaded
TORCH_BYTES = 150 * 2**20
_SAMPLES_PER_TABLE_ROW = 10
EXPORTED = "exported"
"""The moving average of the main network, which checkpoints hold."""

_USUAL_DEFAULTS = {
    "learning_rate": 1e-3,
    "final_rate": 0.2,
    "anneal_steps": 50_000,
    "batch_size": 128,
    "replay_size": 200_000,
    "warm_up": 1024,
    "weight_averaging": 0.02,
    "reuse": 4.0,
}

S = TypeVar("S", bound=CommonSettings)


class Algorithm(ABC, Generic[S]):
    """An algorithm fitted to a game. Every process builds its own, so it keeps no state of a run."""

    settings_type: ClassVar[type[CommonSettings]] = AlgorithmSettings
    policies: ClassVar[tuple[str, ...]] = ("greedy", "network")
    """What a checkpoint offers, of `greedy`, `network` and `search`. The first is its headline policy."""
    main_network: ClassVar[str] = "trained"
    published: ClassVar[tuple[str, ...]] = (EXPORTED,)
    """The networks that workers get."""
    augment: ClassVar[bool] = False
    """Each sample of a batch is turned by a random symmetry of the game."""
    layer_norm: ClassVar[bool] = False
    """In the built-in MLP."""
    smallest_replay: ClassVar[int] = 0
    """A job whose buffer holds fewer samples gets a warning, unless the game is tiny."""
    plays_leagues: ClassVar[bool] = True
    shared_out: ClassVar[tuple[str, ...]] = ("batch_size", "replay_size", "warm_up")
    """The settings that several learners divide among them."""
    ordered_buffers: ClassVar[tuple[str, ...]] = ()
    """Those whose samples refer to each other. They start empty when the number of learners changes."""

    def __init__(
        self,
        settings: S,
        network: NetworkSettings,
        game: Game,
        network_source: str | None = None,
        stored: StoredExports | None = None,
        most_games: int | None = None,
    ) -> None:
        if obstacle := self.obstacle(game):
            raise InputError(obstacle)
        self.game, self.settings = game, settings
        self.most_games = most_games
        """A new job's `stop.games`, for `defaults` to follow."""
        self.observations = ObservationFormat(game, self.table())
        self.architectures = self._build_architectures(network, network_source, stored)
        self.architecture = self.architectures[self.main_network]
        defaults = _USUAL_DEFAULTS | self.defaults()
        self.usual_anneal_steps = int(defaults.pop("anneal_steps"))
        self.settings = self._resolve(defaults)
        if self.buffer_bytes > MOST_BUFFER_BYTES:
            raise InputError(
                f"The buffers need {self.buffer_bytes / 2**30:,.0f} GiB for this game, and the limit is "
                f"{MOST_BUFFER_BYTES // 2**30} GiB. Lower algorithm.replay_size, or NFSP's reservoir_size."
            )

    # What it is made of. Until `defaults` has returned, settings that the job left out are None.

    @staticmethod
    def obstacle(game: Game) -> str | None:
        """Why the algorithm cannot train on this game, if it cannot."""
        return None

    @abstractmethod
    def heads(self) -> Heads:
        """The size of each output of the main network."""

    def other_networks(self) -> dict[str, Heads]:
        """The heads of any further networks that are trained."""
        return {}

    def learned_model(self) -> ModelShape | None:
        """With a shape, the main network is a learned model, and its checkpoints search that and not the rules."""
        return None

    def warnings(self) -> list[str]:
        """For `check`, and for the run's status."""
        return [self.replay_warning] if self.replay_warning else []

    def defaults(self) -> dict[str, Any]:
        """This game's value for settings that the job leaves null."""
        return {}

    def copies(self) -> dict[str, tuple[str, int]]:
        """Frozen networks, each with the network that it copies and the updates between two copies."""
        return {}

    def table(self) -> Table | None:
        """The game's table, if samples are to hold only a row's number of it."""
        return None

    def columns(self) -> Columns:
        """Of a sample in the replay buffer. By default `features` and `mask`."""
        return self.observations.columns()

    # On a worker.

    @abstractmethod
    def make_player(self, worker: Worker) -> Player: ...

    # In the learner.

    def buffers(self, rng: np.random.Generator) -> dict[str, Buffer]:
        return {"replay": Buffer(self.settings.replay_size, self.columns(), rng)}

    def upgrade_buffers(self, stored: Arrays, step: int) -> Arrays:
        """What an earlier release saved of the buffers, in today's form. One that is left out starts empty."""
        return stored

    def optimizer(self, network: str, parameters: Iterable[Tensor]) -> Any:
        """For the network of this name. Any of `torch.optim` will do."""
        from learner.training.optimizers import AdamW

        return AdamW(parameters, self.settings.learning_rate)

    def store(self, state: TrainState, experience: Experience) -> float:
        """Keep the samples, and return how many updates they pay for."""
        for name, samples in experience.samples.items():
            if name not in state.buffers:
                raise InputError(
                    f"The player sent samples for '{name}', but the buffers are {list(state.buffers)}."
                )
            state.buffers[name].add(samples)
        samples = experience.samples.get("replay", {})
        reuse = getattr(self.settings, "reuse", 1.0)
        return length(samples) * reuse / self.settings.batch_size if samples else 0.0

    def draw(self, state: TrainState) -> np.ndarray:
        """The places in the replay buffer of one update's samples."""
        return state.buffers["replay"].draw(self.settings.batch_size)

    def update(self, state: TrainState) -> dict[str, Tensor]:
        """One step of training. Returns metrics, `loss` among them."""
        return self.train_on_replay(state, self.main_network)

    def train_on_replay(self, state: TrainState, network: str) -> dict[str, Tensor]:
        """One gradient step of this network, on `losses`."""
        return self.train_on(state.take("replay", self.draw(state), self.augment), state, network)

    def train_on(self, batch: Batch, state: TrainState, network: str) -> dict[str, Tensor]:
        def step(batch: Batch) -> dict[str, Tensor]:
            metrics = self.losses(batch.outputs(state.networks[network]), batch, state)
            check_metrics(metrics)
            state.optimize(network, metrics["loss"])
            return {name: value.detach() for name, value in metrics.items()}

        return state.run_step(network, step, batch)

    @property
    def has_fixed_update(self) -> bool:
        """Every update runs the same operations on a batch of `replay`, so a GPU can hold both and replay it."""
        return False

    def record_samples(self, decisions: RecordedDecisions) -> Arrays:
        """The columns for one recorded game. Only an algorithm that defines this takes the job's `records`."""
        raise NotImplementedError

    def losses(self, outputs: dict[str, Tensor], batch: Batch, state: TrainState) -> dict[str, Tensor]:
        """`loss`, which is minimised, and any other metrics. `outputs` have a row for each sample, and are masked."""
        raise InputError(f"{type(self).__name__} needs a method losses, or else its own update.")

    # What the service asks of it.

    @property
    def headline(self) -> Literal["greedy", "network"]:
        return "greedy" if self.policies[0] == "greedy" else "network"

    def shard(self, learners: int) -> Self:
        """As one of so many learners runs it."""
        shard = copy.copy(self)
        shares = {key: math.ceil(getattr(self.settings, key) / learners) for key in self.shared_out}
        shard.settings = self.settings.model_copy(update=shares)
        return self if learners == 1 else shard

    def originals(self) -> dict[str, str]:
        """For every network in the learner, the trained one whose architecture it has."""
        copies = {name: original for name, (original, _) in self.copies().items()}
        if unknown := set(copies.values()) - self.architectures.keys():
            raise InputError(
                f"copies() names {sorted(unknown)}, but the networks are {list(self.architectures)}."
            )
        return {name: name for name in self.architectures} | copies | {EXPORTED: self.main_network}

    def published_architectures(self) -> dict[str, Architecture]:
        originals = self.originals()
        if unknown := set(self.published) - originals.keys():
            raise InputError(
                f"{type(self).__name__} publishes {sorted(unknown)}, but has only {list(originals)}."
            )
        found = {name: self.architectures[originals[name]] for name in self.published}
        return found | {step_name(name): each.step for name, each in found.items() if each.step}

    @blaming_users_lines()
    def player(
        self,
        settings: PlayerSettings,
        seed: int,
        repeatable: bool = False,
        pool: Callable[[str], Policy] | None = None,
        networks: dict[str, WorkerNetwork] | None = None,
    ) -> Player:
        """`pool` loads the members of the job's league. `networks` are for those that run elsewhere."""
        networks = networks or {
            name: WorkerNetwork(architecture, settings.precision, settings.device, repeatable)
            for name, architecture in self.published_architectures().items()
        }
        league = League(pool, self.game.spec.players) if pool else None
        player = self.make_player(Worker(self.game, settings, seed, networks, repeatable, league))
        if league:
            _follow_lineups(player, league)
        for method in ("load", "play"):
            setattr(player, method, blaming_users_lines()(getattr(player, method)))
        return player

    @property
    def step_seconds(self) -> float:
        return step_seconds(self.game, self.architecture.export.multiplications)

    @property
    def replay_warning(self) -> str | None:
        size, wanted = self.settings.replay_size, self.smallest_replay
        if table := tabulated(self.game):
            wanted = min(wanted, _SAMPLES_PER_TABLE_ROW * len(table.mask))
        if size >= wanted:
            return None
        return (
            f"The replay buffer holds {size:,} samples, which is too few to learn from. Raise algorithm.replay_size "
            f"to {wanted:,} or more, which takes {wanted * sample_bytes(self.columns()) / 2**20:,.1f} MiB."
        )

    @property
    def buffer_bytes(self) -> int:
        return self.settings.replay_size * sample_bytes(self.columns())

    def learner_bytes(self) -> int:
        """An estimate of the peak. Saving the buffers copies them twice."""
        # Each weight has a gradient, two moments, an average, and copies to publish and to save.
        sizes = self.architecture.export
        numbers = 16 * sizes.weights + 3 * self.settings.batch_size * sizes.activations
        return PROCESS_BYTES + TORCH_BYTES + 3 * self.buffer_bytes + 4 * numbers

    def worker_bytes(self, workers: PlayerSettings) -> int:
        """An estimate of the peak. Raises if the games cannot fit `workers.memory_mb`."""
        export = self.architecture.export
        needs_torch = bool(export.note) or workers.device == "cuda" or workers.precision == "bf16"
        return PROCESS_BYTES + TORCH_BYTES * needs_torch + 16 * export.weights + self.playing_bytes(workers)

    def playing_bytes(self, workers: PlayerSettings) -> int:
        moves = getattr(self.settings, "moves_per_batch", math.inf)
        return int(min(workers.memory_mb * 2**20, moves * bytes_per_move(self.game)))

    def _build_architectures(
        self, network: NetworkSettings, source: str | None, stored: StoredExports | None
    ) -> dict[str, Architecture]:
        heads = {self.main_network: self.heads(), **self.other_networks()}
        definitions = [
            network.definition(self.game.spec, each, self.layer_norm, source) for each in heads.values()
        ]
        if shape := self.learned_model():
            definitions[0] = network.model_definition(self.game.spec, self.heads(), shape, source)
        elif network.dynamics or network.prediction:
            raise InputError("network.dynamics and network.prediction are for muzero, which learns a model.")
        definitions[0].check_offers(self.policies)
        rows = 256 if is_compiled(self.game) else 32  # about as many as a worker asks about at once
        exports = exports_of(definitions, lambda: sample_features(self.game, rows), stored)
        return {
            name: architecture_of(
                definition, export, self.policies if name == self.main_network else (), stored
            )
            for name, definition, export in zip(heads, definitions, exports, strict=True)
        }

    def _resolve(self, defaults: dict[str, Any]) -> S:
        known = type(self.settings).model_fields
        if unknown := defaults.keys() - known.keys() - _USUAL_DEFAULTS.keys():
            raise InputError(
                f"{type(self).__name__} has defaults for {sorted(unknown)}, which are not its settings."
            )
        given = {name: value for name, value in self.settings if value is not None}
        self.settings = self.settings.model_copy(
            update={name: value for name, value in defaults.items() if name in known} | given
        )
        fitting = min(defaults["replay_size"], max(1, DEFAULT_BUFFER_BYTES // sample_bytes(self.columns())))
        size = given.get("replay_size", fitting)
        warm_up = given.get("warm_up", min(defaults["warm_up"], size))
        if warm_up > size:
            raise InputError(
                f"algorithm.warm_up is {warm_up:,} samples, but the buffer holds {size:,}, so learning would "
                "never start. Lower it, or raise algorithm.replay_size."
            )
        return self.settings.model_copy(update={"replay_size": size, "warm_up": warm_up})


def _follow_lineups(player: Player, league: League) -> None:
    if not league.is_used:
        raise InputError(
            "To play in a league, a player must get its games from worker.rollout as it is made."
        )
    load = player.load

    def load_both(weights: Weights) -> None:
        if weights.lineup:
            league.follow(weights.lineup)
        load(weights)

    player.load = load_both  # type: ignore[method-assign]


def check_metrics(metrics: Any) -> None:
    is_dictionary = isinstance(metrics, dict) and "loss" in metrics
    if not is_dictionary or not all(
        hasattr(value, "detach") and not value.ndim for value in metrics.values()
    ):
        raise InputError(
            "An algorithm's losses must be a dictionary with 'loss', of tensors that hold one number."
        )
