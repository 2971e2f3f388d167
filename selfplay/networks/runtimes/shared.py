"""Shared inference: workers send their positions to a process that runs those of many workers as one batch."""

from collections.abc import Callable, Sequence

import numpy as np

from selfplay.networks.definition import Arrays
from selfplay.networks.model import Architecture
from selfplay.networks.runtimes.inference import Inference
from selfplay.networks.runtimes.worker_network import WorkerNetwork


class SharedNetwork(WorkerNetwork):
    """A worker's end. `forward` computes with the newest weights, whichever this was last told to load."""

    def __init__(self, architecture: Architecture, forward: Callable[[np.ndarray], Arrays]) -> None:
        super().__init__(architecture, "fp32")
        self._forward = forward
        self._sent_as = np.uint8 if architecture.definition.spec.binary_features else np.float32

    def _build(self, precision: str, sample: np.ndarray) -> Inference:
        return Inference(self._model, self._send)

    def _send(self, features: np.ndarray) -> Arrays:
        # What comes back may be read-only, for which kernels would be compiled again.
        outputs = self._forward(features.astype(self._sent_as, copy=False))
        return {name: output.copy() for name, output in outputs.items()}


def run_together(network: WorkerNetwork, requests: Sequence[np.ndarray]) -> list[Arrays]:
    """The outputs for each request's features, from one call of the network."""
    outputs = network.outputs(np.concatenate(requests, dtype=np.float32))
    ends = np.cumsum([len(features) for features in requests])[:-1]
    parts = {name: np.split(output, ends) for name, output in outputs.items()}
    return [{name: each[index] for name, each in parts.items()} for index in range(len(requests))]
