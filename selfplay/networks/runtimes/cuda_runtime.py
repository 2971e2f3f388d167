"""A network on a GPU. A call is one CUDA graph, which also copies the features there and the outputs back."""

import functools
from collections.abc import Callable

import numpy as np

from selfplay.errors import InputError
from selfplay.networks.definition import Arrays
from selfplay.networks.runtimes.runtime import Forward
from selfplay.networks.runtimes.torch_runtime import TorchRuntime
from selfplay.user_code import blaming_users_lines

# A graph serves one size, so batches are padded to a power of two. Fewer rows than this take no less time.
_FEWEST_ROWS = 32


class CudaRuntime(TorchRuntime):
    def serves(self) -> bool:
        return self.device == "cuda"

    @functools.cached_property
    def _torch_device(self) -> str:
        from selfplay.gpu.devices import cuda_obstacle

        if obstacle := cuda_obstacle():
            raise InputError(f"A network is to run on cuda, but its process {obstacle}.")
        return "cuda"

    @functools.cached_property
    def _forward_of_size(self) -> Callable[[int], Forward]:
        from selfplay.gpu.recorded_network import RecordedNetwork

        return functools.cache(functools.partial(RecordedNetwork, self._network))

    @blaming_users_lines()
    def _forward(self, features: np.ndarray) -> Arrays:
        return self._forward_of_size(max(_FEWEST_ROWS, 1 << (len(features) - 1).bit_length()))(features)
