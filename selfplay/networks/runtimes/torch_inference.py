"""Running a network forward through PyTorch: in bf16, on a GPU, or where ONNX Runtime cannot."""

from typing import Self

import numpy as np
import torch

from selfplay.networks.definition import Arrays, Definition
from selfplay.networks.modules.network import Network
from selfplay.user_code import blaming_users_lines

# PyTorch plans a convolution anew for each batch size, so batches are padded to few sizes.
_ROWS_STEP = 4


class TorchForward:
    def __init__(self, definition: Definition, device: str = "cpu", bf16: bool = False) -> None:
        with torch.random.fork_rng(devices=[]):
            self._network = Network(definition).freeze().to(device)
        self._network.mixed_precision = bf16
        self._device = device

    def load(self, weights: Arrays) -> Self:
        self._network.load(weights)
        return self

    @torch.no_grad()
    @blaming_users_lines()
    def __call__(self, features: np.ndarray) -> Arrays:
        count = len(features)
        padded = np.pad(features, ((0, -count % _ROWS_STEP), (0, 0)), "edge")
        outputs = self._network(torch.from_numpy(padded).to(self._device))
        return {name: output[:count].contiguous().cpu().numpy() for name, output in outputs.items()}
