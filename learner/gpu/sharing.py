"""Which workers run their network on the learner's GPU, where the job leaves that to `workers.device: auto`."""

import contextlib
import gc
import os
import re
import sys
from collections.abc import Callable

import psutil

from learner.algorithm import Algorithm
from learner.memory import buffer_bytes
from learner.networks import published_architectures
from selfplay.acting.experience import PlayerSettings

# With fewer multiplications a row, a core is done with a batch in the few milliseconds until its turn on the GPU.
CHEAPEST_ON_A_GPU = 10_000_000
# Processes take turns on a GPU, so more would only wait.
_MOST_WORKERS = 8
# On the GPU and on the host. CUDA itself takes about a third, tensors another, and the rest is left to the learner.
_BYTES_A_WORKER, _TENSOR_BYTES = 3 * 2**30, 2**30
# The last is cuDNN's way to say that it is short of memory.
_GPU_FAULT = re.compile("cuda|cudnn|cublas|nvidia|unable to find an engine", re.IGNORECASE)


def gains_from_a_gpu(algorithm: Algorithm, workers: PlayerSettings) -> bool:
    largest = max(each.export.multiplications for each in published_architectures(algorithm).values())
    return workers.device == "auto" and workers.precision != "int8" and largest >= CHEAPEST_ON_A_GPU


def room_for_workers(algorithm: Algorithm) -> int:
    """On this learner's GPU, before its buffers fill."""
    import torch

    free = min(torch.cuda.mem_get_info()[0], psutil.virtual_memory().available) - buffer_bytes(algorithm)
    return max(0, min(_MOST_WORKERS, free // _BYTES_A_WORKER))


def on_borrowed_gpu(device_id: str, work: Callable[[], None]) -> None:
    """The job did not ask for it, so a fault of the GPU only ends the work, and the learner keeps its memory."""
    os.environ["CUDA_VISIBLE_DEVICES"] = device_id
    import torch

    try:
        torch.cuda.set_per_process_memory_fraction(_TENSOR_BYTES / torch.cuda.mem_get_info()[1])
        work()
    except Exception as error:
        if not _GPU_FAULT.search(str(error)):
            raise
        print(f"A worker leaves the learner's GPU for its core: {error}", file=sys.stderr)
    gc.collect()
    with contextlib.suppress(RuntimeError):
        torch.cuda.empty_cache()
