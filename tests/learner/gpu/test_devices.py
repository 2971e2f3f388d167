import pytest
import torch

from learner.gpu.sharing import gains_from_a_gpu
from learner.settings import LearnerSettings
from learner.training.local import LocalTraining
from learner.training.trainer import Trainer
from selfplay.acting.experience import PlayerSettings
from tests.gpu_stand_ins import needs_cuda
from tests.learner.helpers import algorithm_for


def type_of_first_layer(trainer):
    network, types = trainer.train_state.networks[trainer.algorithm.main_network], []
    network.module.trunk.layers[0].register_forward_hook(lambda layer, _, result: types.append(result.dtype))
    network(torch.zeros(2, network.definition.spec.features, device=trainer.device))
    return types[0]


@pytest.mark.parametrize("kind", ["alphazero", "dqn", "nfsp", "policy_gradient"])
@pytest.mark.parametrize(
    ("device", "precision"),
    [
        ("cpu", "bf16"),
        pytest.param("cuda", "fp32", marks=needs_cuda),
        pytest.param("cuda", "bf16", marks=needs_cuda),
    ],
)
def test_other_devices_and_precisions_train_as_fp32_on_the_cpu_does(kind, device, precision):
    algorithm, losses = algorithm_for("kuhn_poker", kind, batch_size=64, warm_up=1), []
    trunk_types = []
    for settings in (
        LearnerSettings(device="cpu", precision="fp32"),
        LearnerSettings(device=device, precision=precision),
    ):
        training, trainer = LocalTraining(algorithm), Trainer(algorithm, settings, 0)
        training.player.load(trainer.weights())
        while trainer.step < 3:
            trainer.update() if trainer.can_update else trainer.add(training.player.play())
        losses.append(trainer.take_metrics()["loss"])
        trunk_types.append(type_of_first_layer(trainer))
    assert losses[1] == pytest.approx(losses[0], rel=0.03)
    assert trunk_types == [torch.float32, torch.bfloat16 if precision == "bf16" else torch.float32]
    assert precision == "fp32" or losses[1] != losses[0]


def test_an_update_turns_tf32_off_and_on_again():
    training, seen = LocalTraining(algorithm_for("kuhn_poker", "dqn", warm_up=1)), set()
    cudnn, conv = torch.backends.cudnn, torch.backends.cudnn.conv
    cudnn.allow_tf32 = True
    training.trainer.train_state.networks["q"].register_forward_hook(
        lambda *_: seen.add((conv.fp32_precision, cudnn.allow_tf32))
    )
    training.train(1)
    assert (seen, conv.fp32_precision) == ({("ieee", False)}, "tf32")


def test_by_default_only_a_large_network_plays_on_the_learners_gpu():
    small, large = (
        algorithm_for("connect_four", "dqn", network={"kind": "resnet", "width": width, "depth": 2})
        for width in (32, 96)
    )
    assert [gains_from_a_gpu(each, PlayerSettings()) for each in (small, large)] == [False, True]
    assert not any(
        gains_from_a_gpu(large, PlayerSettings(**own)) for own in ({"device": "cpu"}, {"precision": "int8"})
    )
