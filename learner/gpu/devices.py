"""Whether the learner can use a GPU, and if not, why."""

import torch

from learner.algorithm import Algorithm
from learner.gpu.trial import own_code_obstacle
from selfplay.errors import InputError
from selfplay.gpu.devices import cuda_obstacle


def choose_device(wanted: str, algorithm: Algorithm) -> tuple[str, str]:
    """The device, and a note on it."""
    if wanted == "cpu":
        return "cpu", "computing on the CPU"
    obstacle = cuda_obstacle()
    if not obstacle and (cause := own_code_obstacle(algorithm, "cuda")):
        obstacle = f"found that {cause}"
    if not obstacle:
        return "cuda", f"computing on {torch.cuda.get_device_name()}"
    if wanted == "cuda":
        raise InputError(f"learner.device is cuda, but the learner {obstacle}.")
    return "cpu", f"computing on the CPU, because it {obstacle}"
