"""What serves a GPU. Its logic runs on the CPU too, where a stand-in records the work."""

import numpy as np
import pytest
import torch

from learner.algorithms import OwnAlgorithmSettings, build_algorithm
from learner.gpu.captured import EAGER_STEPS
from learner.gpu.fast_path import take_fast_path
from learner.players import WorkerPlayer
from learner.settings import LearnerSettings
from learner.training.local import LocalTraining
from learner.training.trainer import Trainer
from selfplay.acting.experience import PlayerSettings
from selfplay.games import load_game
from selfplay.networks.settings import NetworkSettings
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


@pytest.mark.parametrize(("kind", "settings"), [("alphazero", {"search": {"simulations": 2}}), ("dqn", {})])
def test_replay_on_the_device_gives_the_same_batches_as_it_wraps_around(kind, settings):
    small = {"replay_size": 1500, "batch_size": 64, "reuse": 0.2, **settings}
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


def cannot_record(work):
    raise RuntimeError("not while capturing")


@pytest.mark.parametrize("words", ["other weights", "not while capturing"])
def test_a_graph_that_fails_leaves_no_trace_but_a_note(words):
    def prepare(state):
        def spoil():
            next(state.networks["trained"].parameters()).data += 1

        return state.capture("trained", recorder(spoil) if words == "other weights" else cannot_record)

    (eager, _), (fallen_back, captured) = weights_after(10, lambda state: None), weights_after(10, prepare)
    np.testing.assert_equal(fallen_back, eager)
    assert words in captured.note


OWN = """
import numpy as np
import torch

from learner import DQN, AlphaZero


class Loss(AlphaZero):
    def value_loss(self, logits, target):
        return (logits.tanh() - target).square().mean()


class QLoss(DQN):
    def td_loss(self, q, target):
        return (q - target).abs()


class Growing(AlphaZero):
    def draw(self, state):
        return super().draw(state)[: 8 + state.step // 7]


class ByStep(AlphaZero):
    def losses(self, outputs, batch, state):
        return {"loss": super().losses(outputs, batch, state)["loss"] * (1 + state.step % 2)}


class Counting(AlphaZero):
    calls = 0

    def value_loss(self, logits, target):
        self.calls += 1
        return super().value_loss(logits, target) * (1 + self.calls / 1e6)


class Drawing(AlphaZero):
    def value_loss(self, logits, target):
        return super().value_loss(logits, target) * (2 if np.random.random() < 1e-9 else 1)


class Optimizer(AlphaZero):
    def optimizer(self, network, parameters):
        return torch.optim.Adagrad(parameters, lr_decay=0.1)


class Store(AlphaZero):
    def store(self, state, experience):
        state.buffers["replay"].arrays["value"] *= 0.5
        return super().store(state, experience)
"""


@pytest.mark.parametrize(
    ("name", "on_device", "replays"),
    [
        ("Loss", True, 7),
        ("QLoss", True, 7),
        ("Growing", True, 4),
        ("ByStep", True, 0),
        ("Counting", True, 0),
        ("Drawing", True, 0),
        ("Optimizer", True, 0),
        ("Store", False, 0),
    ],
)
def test_a_subclass_keeps_as_much_of_the_fast_path_as_gives_the_same_weights(name, on_device, replays):
    settings = OwnAlgorithmSettings(kind=f"./own.py:{name}", batch_size=16, warm_up=16)
    given = settings, NetworkSettings(width=64), load_game("tic_tac_toe"), OWN
    plain, fast = (Trainer(build_algorithm(*given), LearnerSettings(device="cpu"), 0) for _ in range(2))
    algorithm = fast.algorithm
    captured = take_fast_path(algorithm, fast.train_state, 2**40, 1, record := recorder())
    player = WorkerPlayer(algorithm, PlayerSettings(batch=8, precision="fp32"), 0)
    player.load(plain.weights())
    experience = player.play()
    for trainer in (plain, fast):
        for _ in range(10):
            trainer.add(experience)
            trainer.update()
    np.testing.assert_equal(fast.state(), plain.state())
    assert (bool(fast.train_state._on_device), record.replays) == (on_device, replays)
    cause = {"ByStep": "state.step", "Counting": "self.calls", "Drawing": "random numbers"}.get(name, "None")
    assert cause in str(captured and captured.note)


@pytest.mark.parametrize(
    ("game", "kind", "settings"),
    [("pig(winscore=10)", "td", {}), ("tic_tac_toe", "muzero", {"search": {"simulations": 2}})],
)
def test_the_fast_path_also_serves(game, kind, settings):
    plain, fast = (training(game, kind, batch=8, batch_size=16, warm_up=16, **settings) for _ in range(2))
    take_fast_path(fast.trainer.algorithm, fast.trainer.train_state, 2**40, 1, record := recorder())
    np.testing.assert_equal(fast.train(10).state(), plain.train(10).state())
    assert record.replays == fast.trainer.step - EAGER_STEPS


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
