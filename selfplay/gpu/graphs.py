"""CUDA graphs. Launched one by one, a network's operations take far longer than their arithmetic."""

import contextlib
import gc
import warnings
from collections.abc import Callable, Iterator, Sequence

import torch

Work = Callable[[], None]
Recorder = Callable[[Work], Work]
"""Gives what repeats the work on the same tensors. Values in Python stay as they were when it was recorded."""

_MOST_BRANCHES = 8  # cuBLAS takes up to 32 MiB for each


def record_graph(work: Work) -> Work:
    """Raises the work's own error, if it cannot be recorded."""
    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()  # a graph has memory of its own
    # `torch.cuda.graph` would hide that error behind its own, and stay on this stream.
    with (
        _apart_from_other_graphs(),
        torch.cuda.stream(torch.cuda.Stream()),
        warnings.catch_warnings(action="ignore"),
    ):
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            with waits_refused():
                work()
        except BaseException:
            with contextlib.suppress(RuntimeError):
                graph.capture_end()
            raise
        graph.capture_end()
    return graph.replay


@contextlib.contextmanager
def _apart_from_other_graphs() -> Iterator[None]:
    """One that is collected during a recording voids it. One that dies later takes cuBLAS's workspace with it."""
    collects = gc.isenabled()
    gc.disable()
    torch._C._cuda_clearCublasWorkspaces()
    try:
        yield
    finally:
        torch._C._cuda_clearCublasWorkspaces()
        if collects:
            gc.enable()


@contextlib.contextmanager
def waits_refused() -> Iterator[None]:
    """An operation that would wait for the GPU raises instead."""
    before = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


def side_by_side(works: Sequence[Work]) -> None:
    """Does works that are independent. In a graph they become parallel branches, as each fills little of a GPU."""
    if not (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()):
        for work in works:
            work()
        return
    trunk = torch.cuda.current_stream()
    branches = [torch.cuda.Stream() for _ in works[:_MOST_BRANCHES]]
    for branch in branches:
        branch.wait_stream(trunk)
    try:
        for index, work in enumerate(works):
            with torch.cuda.stream(branches[index % len(branches)]):
                work()
    finally:
        for branch in branches:
            trunk.wait_stream(branch)
