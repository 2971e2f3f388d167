"""The learner's loop without Ray: pacing, counters, metrics, and saving and restoring it all."""

import json
import math
from typing import Literal

import numpy as np
import torch

from learner.algorithm import Algorithm
from selfplay.acting.experience import Experience, Weights
from selfplay.errors import InputError
from selfplay.networks.model import Arrays, Model
from selfplay.networks.modules import has_bf16
from selfplay.settings import Settings

# Reading a loss makes the host wait for the GPU, so there it is checked only this often, and before any export.
_GPU_CHECK_STEPS = 64
# In a smaller network, converting to bf16 costs more than it saves.
_CHEAPEST_MIXED = 100_000


class TrainingError(RuntimeError):
    """Training has diverged. Nothing that it produced since the last export may be used."""


class LearnerSettings(Settings):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes a GPU if the cluster has one at the start; `cuda` waits for one."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """bf16 is mixed precision. `auto` takes it for large networks, on hardware that has instructions for it."""


class Trainer:
    def __init__(self, algorithm: Algorithm, settings: LearnerSettings, seed: int) -> None:
        self.algorithm = algorithm
        self.device, self.device_note = _choose_device(settings.device)
        self._rng = np.random.default_rng(seed)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.learning = algorithm.learning(torch.device(self.device), self._rng)
        large = algorithm.architecture.multiplications >= _CHEAPEST_MIXED
        mixed = settings.precision == "bf16" or (
            settings.precision == "auto" and large and has_bf16(self.device)
        )
        for network in self.learning.networks.values():
            network.mixed_precision = mixed
        self.step = self.games = self.moves = 0
        self._owed = self._last_earned = 0.0
        self._totals: dict[str, torch.Tensor] = {}
        self._updates = 0
        self._arrivals: list[tuple[int, float, int]] = []  # games, returns, lag

    @property
    def warm_up(self) -> float:
        """The share of the samples needed for the first update that have arrived."""
        return min(1.0, len(next(iter(self.learning.buffers.values()))) / self.algorithm.settings.warm_up)

    @property
    def can_update(self) -> bool:
        return self._owed >= 1

    @property
    def has_room(self) -> bool:
        """False while workers are more than one batch ahead of the learner."""
        return self._owed < 1 + self._last_earned

    def add(self, experience: Experience) -> None:
        self.games += experience.games
        self.moves += experience.moves
        self._arrivals.append((experience.games, experience.returns, self.step - experience.version))
        earned = self.learning.add(experience, self.step)
        if self.warm_up == 1:
            self._last_earned = earned
            self._owed += earned

    def update(self) -> None:
        for name, value in self.learning.update(self.step).items():
            self._totals[name] = self._totals.get(name, 0) + value.detach()
        self.step += 1
        self._updates += 1
        self._owed = max(0.0, self._owed - 1)
        if self.device == "cpu" or self.step % _GPU_CHECK_STEPS == 0:
            self._check_loss()

    def take_metrics(self) -> dict[str, float]:
        """Means since the last call."""
        self._check_loss()
        metrics = {name: total.item() / self._updates for name, total in self._totals.items()}
        if self._arrivals:
            games, returns, lag = np.sum(self._arrivals, axis=0).tolist()
            metrics["weights_lag"] = lag / len(self._arrivals)
            if games:
                metrics["first_player_return"] = returns / games
        self._totals, self._updates, self._arrivals = {}, 0, []
        return metrics

    def weights(self) -> Weights:
        return Weights(self.step, {name: self._arrays(name) for name in self.learning.published})

    def model(self) -> Model:
        """The exported policy, as a snapshot."""
        return Model(self.algorithm.architecture, self._arrays("exported"))

    def state(self) -> Arrays:
        """Networks, optimisers and counters: with `replay_state`, all that resuming needs."""
        state = {
            "counters": np.array([self.step, self.games, self.moves]),
            "random": np.frombuffer(json.dumps(self._rng.bit_generator.state).encode(), np.uint8),
        }
        for name in self.learning.networks:
            state |= _nest(f"network/{name}", self._arrays(name))
        for name, optimizer in self.learning.optimizers.items():
            for index, moments in optimizer.state_dict()["state"].items():
                arrays = {key: value.to("cpu", copy=True).numpy() for key, value in moments.items()}
                state |= _nest(f"optimizer/{name}/{index}", arrays)
        return state

    def replay_state(self) -> Arrays:
        state: Arrays = {}
        for name, buffer in self.learning.buffers.items():
            state |= _nest(name, buffer.state())
        return state

    def restore(self, state: Arrays, replay: Arrays | None) -> None:
        """Without `replay`, the buffers warm up again."""
        self.step, self.games, self.moves = state["counters"].tolist()
        for name, network in self.learning.networks.items():
            network.load_state_dict(_tensors(_within(f"network/{name}", state)))
        for name, optimizer in self.learning.optimizers.items():
            saved = optimizer.state_dict()
            for index in saved["param_groups"][0]["params"]:
                if moments := _within(f"optimizer/{name}/{index}", state):
                    saved["state"][index] = _tensors(moments)
            optimizer.load_state_dict(saved)
        if replay:
            for name, buffer in self.learning.buffers.items():
                buffer.restore(_within(name, replay))
        self._rng.bit_generator.state = json.loads(state["random"].tobytes())

    def _check_loss(self) -> None:
        if self._updates and not math.isfinite(loss := self._totals["loss"].item()):
            raise TrainingError(
                f"The loss became {loss} by step {self.step}. Try a lower algorithm.learning_rate."
            )

    def _arrays(self, name: str) -> Arrays:
        self._check_loss()
        arrays = self.learning.networks[name].arrays()
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise TrainingError(
                f"Weights became NaN by step {self.step}. Try a lower algorithm.learning_rate."
            )
        return arrays


def _choose_device(wanted: str) -> tuple[str, str]:
    if wanted == "cpu":
        return "cpu", "computing on the CPU"
    if torch.cuda.is_available():
        return "cuda", f"computing on {torch.cuda.get_device_name()}"
    if wanted == "cuda":
        raise InputError("learner.device is cuda, but PyTorch finds no CUDA device on the learner's node.")
    return "cpu", "found no CUDA device, so computing on the CPU"


def _nest(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def _within(prefix: str, arrays: Arrays) -> Arrays:
    return {
        name.removeprefix(f"{prefix}/"): array
        for name, array in arrays.items()
        if name.startswith(f"{prefix}/")
    }


def _tensors(arrays: Arrays) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}
