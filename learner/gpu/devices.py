"""Whether the learner can use a GPU, and if not, why."""

import torch

from selfplay.errors import InputError


def choose_device(wanted: str) -> tuple[str, str]:
    """The device, and a note on it."""
    if wanted == "cpu":
        return "cpu", "computing on the CPU"
    if not (obstacle := cuda_obstacle()):
        return "cuda", f"computing on {torch.cuda.get_device_name()}"
    if wanted == "cuda":
        raise InputError(f"learner.device is cuda, but the learner {obstacle}.")
    return "cpu", f"{obstacle}, so computing on the CPU"


def cuda_obstacle() -> str | None:
    build = f"this PyTorch is built for CUDA {torch.version.cuda}"
    if not torch.cuda.is_available():
        # Devices are counted without starting CUDA, so also under a driver that is too old to.
        if torch.cuda.device_count():
            return f"found no CUDA device that works: {build}, which needs a newer driver than the node's"
        return "found no CUDA device"
    major, minor = torch.cuda.get_device_capability()
    built_for = [int("".join(filter(str.isdecimal, name))) for name in torch.cuda.get_arch_list()]
    if torch.version.cuda and 10 * major + minor < min(built_for, default=0):
        return f"found no CUDA device that works: {build}, which has no code for a {torch.cuda.get_device_name()}"
    return None
