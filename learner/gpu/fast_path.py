"""Replay on the GPU, and steps from a recorded graph, for every algorithm whose overrides allow them."""

from learner.algorithm import Algorithm
from learner.gpu.captured import CapturedStep, Recorder, record_cuda_graph
from learner.memory import buffer_bytes
from learner.replay.buffers import Buffer
from learner.training.optimizers import AdamW, Muon, MuonAndAdam
from learner.training.train_state import TrainState


def take_fast_path(
    algorithm: Algorithm,
    state: TrainState,
    free_bytes: int,
    learners: int,
    record: Recorder = record_cuda_graph,
) -> CapturedStep | None:
    """Returns the main network's step, if it is to be recorded."""
    # These two may change stored samples, which the copy on the device would miss.
    overrides = any(
        getattr(type(algorithm), name) is not getattr(Algorithm, name) for name in ("store", "update")
    )
    if overrides or algorithm.observations.table or type(state.buffers["replay"]) is not Buffer:
        return None
    has_frames = any(column.frame_size for column in algorithm.columns().values())
    if not has_frames and buffer_bytes(algorithm) < free_bytes / 2:
        state.keep_on_device("replay")
    # Another optimiser may count its steps on the host, where no graph would advance them.
    is_recordable = all(type(each) in (AdamW, Muon, MuonAndAdam) for each in state.optimizers.values())
    if not is_recordable or learners > 1:
        return None
    return state.capture(algorithm.main_network, record, lambda: _own_state(algorithm))


def _own_state(algorithm: Algorithm) -> str | None:
    """An attribute that a subclass adds may be a counter, a running mean or a generator."""
    added = vars(algorithm).keys() - Algorithm.__annotations__.keys()
    return f"the algorithm keeps self.{min(added)}, which a CUDA graph cannot follow" if added else None
