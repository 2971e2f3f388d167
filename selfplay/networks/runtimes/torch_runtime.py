"""A network in PyTorch: in bf16, or where ONNX Runtime cannot run it or is slower."""

import functools
from typing import TYPE_CHECKING

import numpy as np

from selfplay.networks.definition import Arrays
from selfplay.networks.runtimes.runtime import Forward, Runtime
from selfplay.user_code import blaming_users_lines

if TYPE_CHECKING:
    from selfplay.networks.modules.network import Network

# PyTorch plans a convolution anew for each batch size, so batches are padded to few sizes.
_ROWS_STEP = 4


class TorchRuntime(Runtime):
    needs_torch = True

    def serves(self) -> bool:
        export = self.architecture.export
        is_faster = export.is_faster_in_torch and not self.repeatable and self.precision != "int8"
        return is_faster or export.graph is None or self.precision == "bf16"

    def load(self, weights: Arrays) -> Forward:
        self._network.load(weights)
        return self._forward

    @functools.cached_property
    def _torch_device(self) -> str:
        return "cpu"

    @functools.cached_property
    def _network(self) -> "Network":
        from selfplay.networks.modules.network import Network

        network = Network.for_loading(self.architecture.definition).freeze().to(self._torch_device)
        network.mixed_precision = self.precision == "bf16"
        return network

    @blaming_users_lines()
    def _forward(self, features: np.ndarray) -> Arrays:
        padded = np.pad(features, ((0, -len(features) % _ROWS_STEP), (0, 0)), "edge")
        return {name: output[: len(features)] for name, output in self._network.predict(padded).items()}
