import itertools

import numpy as np
import onnxruntime
import pytest
import torch

from selfplay.acting.openings import start_games
from selfplay.errors import InputError
from selfplay.games import load_game
from selfplay.networks.modules.lines.layout import Layer
from selfplay.networks.modules.lines.sums import LineSums
from selfplay.networks.runtimes.inference import Inference
from selfplay.policies.export import to_onnx
from selfplay.policies.policy import NetworkPolicy
from tests.selfplay.networks.random_weights import model_of, untrained


def plain_inputs(features, rows, columns, length):
    board = set(itertools.product(range(rows), range(columns)))
    cells = sorted(board)
    own, other = (
        {cell for cell in board if plane[cell]} for plane in features[:-2].reshape(2, rows, columns)
    )
    directions = [(0, 1), (1, 0), (1, 1), (1, -1)]
    lines = [
        {(r + i * up, c + i * right) for i in range(length)} for r, c in cells for up, right in directions
    ]
    lines, sides, empty = (
        [line for line in lines if line <= board],
        [(own, other), (other, own)],
        board - own - other,
    )

    def held(count):
        return [len(line & mine) >= count and not line & theirs for mine, theirs in sides for line in lines]

    threats = [
        cell in empty and any(line - mine == {cell} for line in lines) for mine, _ in sides for cell in cells
    ]
    playable = [(r, c) in empty and (r - 1, c) not in empty for r, c in cells]
    fewer = [flag for count in range(max(1, length - 3), length - 1) for flag in held(count)]
    return [*features, *held(length - 1), *threats, *fewer, *playable]


@pytest.fixture(params=[(6, 7, 4), (4, 5, 3), (3, 8, 5), (2, 3, 2)])
def board(request):
    rows, columns, length = request.param
    game, slots = load_game(f"connect_four(rows={rows},columns={columns},x_in_row={length})"), np.arange(301)
    states = game.states(len(slots))
    start_games(states, slots, rows * columns, np.random.default_rng(0))
    features = states.observe(slots).features
    network = untrained(game.spec, inputs="lines", first_width=21, width=10)
    network.module.head.weight.data.normal_()
    network.game = game
    return network, features, np.float32([plain_inputs(row, *request.param) for row in features])


def test_the_line_inputs_say_what_plain_python_finds(board):
    network, features, expected = board
    np.testing.assert_array_equal(network.module.trunk.with_lines(torch.tensor(features)), expected)


def test_summed_weights_give_the_dense_product_and_its_gradient(board):
    network, features, inputs = board
    first, second = network.module.trunk.layers
    summed, dense = (
        network.module.trunk(torch.tensor(features)),
        second(first(torch.tensor(inputs)).relu()).relu(),
    )
    torch.testing.assert_close(summed, dense)
    gradients = (torch.autograd.grad(each.square().mean(), first.parameters()) for each in (summed, dense))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("mean", [-50, 0, 50])
def test_rounded_weights_give_nearly_the_same_sums_and_do_not_overflow(board, mean):
    network, features, inputs = board
    weight = np.random.default_rng(0).normal(mean, size=(70, inputs.shape[1])).astype(np.float32)
    found = LineSums(network.module.trunk.layout, Layer(weight, weight[:, 0]), rounded=True)(features)
    exact = inputs @ weight.T + weight[:, 0]
    np.testing.assert_allclose(found, exact, atol=0.01 * np.abs(exact).max())


def test_workers_and_exported_graphs_agree_with_the_learner(board):
    network, features, _ = board
    scores = network(torch.tensor(features))["policy"].detach()
    np.testing.assert_allclose(Inference(model_of(network))(features).scores, scores, atol=1e-5)
    exported = onnxruntime.InferenceSession(
        to_onnx(NetworkPolicy(network.game, model_of(network), False), {})
    )
    (found,) = exported.run(["scores"], {"features": features, "mask": np.ones(scores.shape, bool)})
    np.testing.assert_allclose(found, scores, atol=1e-5)


def test_features_of_another_width_are_refused(board):
    network, features, _ = board
    with pytest.raises(ValueError, match="features a row"):
        Inference(model_of(network))(np.hstack([features, features]))


def test_other_games_are_refused_line_inputs():
    with pytest.raises(InputError, match="connect_four"):
        untrained(load_game("othello").spec, inputs="lines")
