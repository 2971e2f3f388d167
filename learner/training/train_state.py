"""The networks, optimisers and buffers that the learner keeps for an algorithm."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from learner.gpu.captured import CapturedStep, Metrics, Recorder, record_cuda_graph
from learner.gpu.device_replay import DeviceReplay
from learner.replay.batch import Batch
from learner.replay.buffers import Buffer
from learner.replay.observations import ObservationFormat
from learner.training.optimizers import parameters_of
from learner.training.peers import Peers
from selfplay.errors import InputError
from selfplay.networks.definition import Arrays
from selfplay.networks.modules.network import Network

MOST_GRADIENT_NORM = 10.0


class TrainState:
    """What an algorithm's update works on. It is saved and restored for it."""

    def __init__(
        self, observations: ObservationFormat, device: torch.device, rng: np.random.Generator
    ) -> None:
        self.device, self.rng = device, rng
        self.networks: dict[str, Network] = {}
        self.optimizers: dict[str, Any] = {}
        self.buffers: dict[str, Buffer] = {}
        """The first is the one that must warm up."""
        self.peers: Peers | None = None
        """The other learners, if there are any."""
        self.step = 0
        self.progress = 0.0
        """How far the run's schedules have got, from 0 to 1."""
        self.rate_share = 1.0
        """What is left of each learning rate."""
        self._observations = observations
        self._parameters: dict[str, list[Tensor]] = {}
        self._buffer_names: dict[str, list[str]] = {}
        self._on_device: dict[str, DeviceReplay] = {}
        self._captured: dict[str, CapturedStep] = {}
        self._awaited: deque[tuple[torch.cuda.Event, Callable[[], None]]] = deque()

    def add_network(self, name: str, network: Network) -> None:
        self.networks[name] = network.to(self.device)
        stored = network.module.state_dict()
        self._parameters[name] = [weight for weight in network.parameters() if weight.is_floating_point()]
        self._buffer_names[name] = [key for key, _ in network.module.named_buffers() if key in stored]

    def add_copy(self, name: str, original: str) -> None:
        self.add_network(name, self.networks[original].clone().freeze())

    def add_optimizer(self, name: str, optimizer: Any) -> None:
        for group in optimizer.param_groups:
            group["initial_lr"] = group["lr"]
        self.optimizers[name] = optimizer

    def keep_on_device(self, buffer: str) -> None:
        self._on_device[buffer] = DeviceReplay(
            self.buffers[buffer], self._observations.symmetries, self.device
        )

    def capture(
        self,
        network: str,
        record: Recorder = record_cuda_graph,
        obstacle: Callable[[], str | None] = lambda: None,
    ) -> CapturedStep:
        """From now on, `run_step` replays this network's step from a graph."""

        def changed() -> list[list[Tensor]]:
            moments = [each for state in self.optimizers[network].state.values() for each in state.values()]
            return [self._parameters[network], [*moments, *self.networks[network].buffers()]]

        self._captured[network] = CapturedStep(changed, record, obstacle)
        return self._captured[network]

    def run_step(self, network: str, step: Callable[[Batch, "TrainState"], Metrics], batch: Batch) -> Metrics:
        if not (captured := self._captured.get(network)) or captured.note:
            return step(batch, self)
        watched = cast(TrainState, _Watched(self, captured))
        return captured(lambda batch: step(batch, watched), batch, self.progress)

    def when_computed(self, tensor: Tensor, use: Callable[[np.ndarray], None]) -> None:
        """Hands the values to `use`. On a GPU that is at some later call, so that no update waits for them."""
        values = tensor.detach().to("cpu", non_blocking=True).numpy()
        if self.device.type != "cuda":
            use(values)
            return
        (copied := torch.cuda.Event()).record()
        self._awaited.append((copied, partial(use, values)))
        while self._awaited and self._awaited[0][0].query():
            self._awaited.popleft()[1]()

    def batch(self, samples: Arrays) -> Batch:
        return Batch(samples, self._observations, self.device)

    def take(self, buffer: str, places: np.ndarray, augment: bool = False) -> Batch:
        """These samples of a buffer. With `augment`, each gets a random symmetry of the game."""
        if mirror := self._on_device.get(buffer):
            return Batch(mirror.take(places, augment, self.rng), self._observations, self.device, places)
        samples = self.buffers[buffer].take(places)
        if augment:
            samples = self._observations.augment(samples, self.buffers[buffer].columns, self.rng)
        return Batch(samples, self._observations, self.device, places)

    def optimize(self, name: str, loss: Tensor | None) -> None:
        """One gradient step of this network. Every learner must take it, so one with no samples passes None."""
        if loss is None and not self.peers:
            return
        if loss is not None and not loss.requires_grad:
            raise InputError(
                f"The loss of '{name}' depends on no weight. Is it detached, or made with NumPy?"
            )
        optimizer = self.optimizers[name]
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"] * self.rate_share
        optimizer.zero_grad()
        if loss is not None:
            loss.backward()
        if self.peers:
            self.peers.average_gradients(parameters_of(optimizer))
        torch.nn.utils.clip_grad_norm_(parameters_of(optimizer), MOST_GRADIENT_NORM, foreach=True)
        optimizer.step()

    @torch.no_grad()
    def move_towards(self, name: str, original: str, share: float) -> None:
        """Move a copy's weights by this share of the way to its original's."""
        torch._foreach_lerp_(self._parameters[name], self._parameters[original], share)
        for key in self._buffer_names[name]:
            buffer, source = (self.networks[each].module.get_buffer(key) for each in (name, original))
            # Running statistics are averaged with the weights. Counters, and masks of -inf, cannot be.
            buffer.copy_(
                buffer.lerp(source, share).where(source.isfinite(), source)
                if source.is_floating_point()
                else source
            )


class _Watched:
    """The state, for a recorded step. A graph repeats only the work on tensors, so most of the state rules it out."""

    def __init__(self, state: TrainState, captured: CapturedStep) -> None:
        self._state, self._captured = state, captured

    def __getattr__(self, name: str) -> Any:
        if name not in ("networks", "optimize", "device", "progress"):
            self._captured.note = f"its losses use state.{name}, which a CUDA graph cannot follow"
        return getattr(self._state, name)
