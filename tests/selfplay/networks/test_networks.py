import numpy as np
import pytest
import safetensors.numpy
import torch

from selfplay.games import GameSpec, load_game
from selfplay.masks import masked_argmax, masked_softmax, sample_actions
from selfplay.networks.runtimes.inference import Inference
from selfplay.networks.settings import NetworkSettings
from selfplay.policies.policy import NetworkPolicy
from tests.selfplay.networks.random_weights import model_of, untrained

SHAPES = [(7,), (3, 5), (2, 3, 4), (4, 1, 1), (1,)]


def random_network(spec, kind="auto", head="policy_value", layer_norm=False):
    network = untrained(spec, head, layer_norm, kind=kind, width=12)
    for weight in network.parameters():
        weight.data.normal_(std=0.2)
    return network


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("kind", "head", "layer_norm"),
    [
        ("mlp", "policy_value", False),
        ("mlp", "dueling_q", True),
        ("resnet", "policy_value", False),
        ("resnet", "q", False),
    ],
)
def test_a_row_gives_the_same_alone_in_a_batch_and_through_onnx(shape, kind, head, layer_norm):
    spec = GameSpec("made up", 3, 5, shape, -1, 1, 9, chance=False, hidden=False)
    network = random_network(spec, kind, head, layer_norm)
    assert all(weight.numel() for weight in network.parameters())
    features, mask = 5 * torch.randn(6, spec.features), torch.ones(6, 5, dtype=torch.bool)
    outputs, name = network(features, mask), network.definition.scores_head
    scores, values = outputs[name], outputs.get("value", torch.empty(6, 0))
    alone = network(features[:1], mask[:1])[name]
    torch.testing.assert_close(alone, scores[:1])
    alone.sum().backward()
    assert network.module.head.weight.grad.abs().sum() > 0

    infer = Inference(model_of(network))
    np.testing.assert_allclose(infer(features.numpy()).scores, scores.detach(), atol=1e-4)
    np.testing.assert_allclose(infer(features[:1].numpy()).scores, alone.detach(), atol=1e-4)
    np.testing.assert_allclose(infer(features.numpy()).values, values.detach().tanh(), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("backgammon", "mlp"), ("pig", "mlp"), ("connect_four", "mlp"), ("go(board_size=9)", "resnet")],
)
def test_auto_picks_by_the_shape_of_the_features(name, kind):
    assert NetworkSettings().resolved(load_game(name).spec).kind == kind


def test_weights_of_any_memory_format_survive_safetensors():
    network = untrained(load_game("connect_four").spec, kind="resnet").to(memory_format=torch.channels_last)
    saved = safetensors.numpy.load(safetensors.numpy.save(network.arrays()))
    for name, weight in network.module.state_dict().items():
        np.testing.assert_array_equal(saved[name], weight)


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int64])
def test_masks_of_any_type_give_the_same(dtype):
    game = load_game("tic_tac_toe")
    network, rng = random_network(game.spec), np.random.default_rng(0)
    features, mask = rng.random((4, game.spec.features), np.float32), np.tile(np.arange(9) % 2 == 0, (4, 1))
    expected = network(torch.tensor(features), torch.tensor(mask))["policy"].softmax(dim=1).detach()
    assert not expected[:, 1::2].any()
    torch.testing.assert_close(
        network(torch.tensor(features), torch.tensor(mask.astype(dtype)))["policy"].softmax(dim=1), expected
    )
    policy = NetworkPolicy(game, model_of(network), greedy=False)
    np.testing.assert_allclose(policy(features, mask.astype(dtype)), expected, atol=1e-6)


def test_a_huge_logit_on_an_illegal_action_is_ignored():
    logits, mask = np.float32([[0, 1000, np.log(3)]]), np.array([[True, False, True]])
    assert masked_softmax(logits, mask)[0] == pytest.approx([0.25, 0, 0.75])
    assert masked_argmax(logits, mask).tolist() == [2]


def test_actions_are_sampled_by_their_weights():
    drawn = sample_actions(np.tile([1.0, 0, 3, 0], (10_000, 1)), np.random.default_rng(0))
    assert np.bincount(drawn) / 10_000 == pytest.approx([0.25, 0, 0.75], abs=0.02)


@pytest.mark.parametrize(
    ("name", "backends"),
    [
        ("tic_tac_toe", ["native", "table", "openspiel"]),
        ("leduc_poker", ["table", "openspiel"]),
        ("othello", ["native", "openspiel"]),
    ],
)
def test_one_model_gives_the_same_probabilities_through_every_back_end(name, backends):
    games = [load_game(name, backend) for backend in backends]
    assert [game.backend for game in games] == backends
    model, rng, slot = model_of(random_network(games[0].spec)), np.random.default_rng(0), np.arange(1)
    policies = [NetworkPolicy(game, model, greedy=False) for game in games]
    for _ in range(3):
        state = games[0].openspiel.rules.new_initial_state()
        while not state.is_terminal():
            if not state.is_chance_node():
                first, *others = (
                    policy.probabilities(policy.game.hold([state]), slot) for policy in policies
                )
                for other in others:
                    np.testing.assert_array_equal(other, first)
            state.apply_action(rng.choice(state.legal_actions()))
