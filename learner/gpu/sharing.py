"""Which workers run their network on the learner's GPU, where the job leaves that to `workers.device: auto`."""

import psutil

from learner.algorithm import Algorithm
from learner.networks import published_architectures
from selfplay.acting.experience import PlayerSettings

# With fewer multiplications a row, a core is done with a batch in the few milliseconds until its turn on the GPU.
CHEAPEST_ON_A_GPU = 10_000_000
# Processes take turns on a GPU, so more would only wait.
_MOST_WORKERS = 8
# A process with CUDA takes up to a third of this, on the GPU and on the host. The rest is left to the learner.
_BYTES_A_WORKER = 3 * 2**30


def gains_from_a_gpu(algorithm: Algorithm, workers: PlayerSettings) -> bool:
    largest = max(each.export.multiplications for each in published_architectures(algorithm).values())
    return workers.device == "auto" and workers.precision != "int8" and largest >= CHEAPEST_ON_A_GPU


def room_for_workers() -> int:
    """On this process's GPU."""
    import torch

    free = min(torch.cuda.mem_get_info()[0], psutil.virtual_memory().available)
    return min(_MOST_WORKERS, free // _BYTES_A_WORKER)
