"""Whether this process can use a GPU, and with what arithmetic."""

import contextlib
import shutil
import warnings
from collections.abc import Iterator
from typing import Any

import torch


def has_nvidia_driver() -> bool:
    return shutil.which("nvidia-smi") is not None


def cuda_obstacle() -> str | None:
    """What keeps this process from a GPU, as words that follow its name."""
    unusable = f"found no CUDA device that works: PyTorch {torch.__version__}"
    if not torch.backends.cuda.is_built() and has_nvidia_driver():
        return f"{unusable} is built for CPUs only. Install a CUDA build of it"
    with warnings.catch_warnings(action="ignore"):  # they would say the same at length
        if not torch.cuda.is_available():
            # Devices are counted without starting CUDA, so also under a driver that is too old to.
            if torch.cuda.device_count():
                return f"{unusable} is built for CUDA {torch.version.cuda}, which needs a newer driver"
            return "found no CUDA device"
        try:
            # Only a kernel tells: the GPU may be too old or too new for the build, full, or another's alone.
            torch.ones(1, device="cuda").add_(1).item()
        except RuntimeError as error:
            built_for = ", ".join(torch.cuda.get_arch_list())
            return f"{unusable}, built for {built_for}, fails on this GPU ({first_line(error)})"
    return None


def first_line(error: BaseException) -> str:
    """CUDA's errors go on with general advice."""
    return str(error).strip().partition("\n")[0].rstrip(".")


@contextlib.contextmanager
def exact_fp32() -> Iterator[None]:
    """Left alone, cuDNN rounds fp32 to TF32, which has 10 bits where fp32 has 23."""
    cudnn: Any = torch.backends.cudnn

    def choose(conv: str, rnn: str) -> None:
        cudnn.allow_tf32 = (
            conv == "tf32"
        )  # the older flag, which `torch.export` needs to agree with the newer
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = conv, rnn

    before = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
    choose("ieee", "ieee")
    try:
        yield
    finally:
        choose(*before)
