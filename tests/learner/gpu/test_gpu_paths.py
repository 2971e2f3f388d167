"""What serves a GPU. Its logic runs on the CPU too, where a stand-in records the work."""

import numpy as np
import pytest
import torch

from learner.gpu.captured import EAGER_STEPS
from learner.settings import LearnerSettings
from learner.training.local import LocalTraining
from learner.training.trainer import Trainer
from tests.learner.helpers import algorithm_for, training

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")


def weights_after(steps, prepare, kind="alphazero", **settings):
    local = training("tic_tac_toe", kind, batch=64, **settings)
    prepared = prepare(local.trainer.train_state)
    return local.train(steps).model().weights, prepared


def recorder(spoil=lambda: None):
    """Like a graph, it does nothing while recording, and later reads only the tensors that it was given."""

    def record(work):
        results = {}

        def replay():
            results.update(work())
            record.replays += 1
            spoil()

        return replay, results

    record.replays = 0
    return record


@pytest.mark.parametrize("kind", ["alphazero", "dqn"])
def test_replay_on_the_device_gives_the_same_batches_as_it_wraps_around(kind):
    small = {"replay_size": 1500, "batch_size": 64, "reuse": 0.1}
    on_host, _ = weights_after(40, lambda state: None, kind, **small)
    on_device, _ = weights_after(40, lambda state: state.keep_on_device("replay"), kind, **small)
    np.testing.assert_equal(on_device, on_host)


@pytest.mark.parametrize("optimizer", ["adam", "muon", "muon_adam"])
def test_a_recorded_step_is_checked_and_then_replayed(optimizer):
    record = recorder()
    eager, _ = weights_after(10, lambda state: None, optimizer=optimizer)
    replayed, captured = weights_after(
        10, lambda state: state.capture("trained", record), optimizer=optimizer
    )
    np.testing.assert_equal(replayed, eager)
    assert (captured.note, record.replays >= 10 - EAGER_STEPS) == (None, True)


@pytest.mark.parametrize(
    ("fault", "words"), [("differs", "other weights"), ("raises", "not while capturing")]
)
def test_a_graph_that_fails_leaves_no_trace_but_a_note(fault, words):
    def prepare(state):
        def spoil():
            next(state.networks["trained"].parameters()).data += 1
            if fault == "raises":
                raise RuntimeError("not while capturing")

        return state.capture("trained", recorder(spoil))

    (eager, _), (fallen_back, captured) = weights_after(10, lambda state: None), weights_after(10, prepare)
    np.testing.assert_equal(fallen_back, eager)
    assert words in captured.note


@needs_cuda
@pytest.mark.parametrize(
    ("kind", "settings"),
    [("alphazero", {}), ("alphazero", {"optimizer": "muon"}), ("dqn", {}), ("dqn", {"prioritized": True})],
)
def test_on_a_gpu_no_update_waits_and_the_graph_passes_its_check(kind, settings):
    algorithm = algorithm_for("connect_four", kind, **settings)
    player, trainer = LocalTraining(algorithm).player, Trainer(algorithm, LearnerSettings(device="cuda"), 0)
    player.load(trainer.weights())
    try:
        while trainer.step < 20:
            torch.cuda.set_sync_debug_mode("error" if trainer.step > EAGER_STEPS + 1 else "default")
            trainer.update() if trainer.can_update else trainer.add(player.play())
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.notes == []
    assert trainer.take_metrics()["loss"] > 0
