"""The one array program under PyTorch and JAX."""

import runpy
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pyspiel
import pytest
import torch

import evaluation
from evaluation.exact.policy_files import mapping_of_table
from selfplay.errors import InputError
from tests.evaluation.policies import random_table, tree_of

BOARD = "hex(board_size=2)"
DICE = "pig(winscore=2,horizon=4,diceoutcomes=2)"


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


@pytest.mark.parametrize("game", ["kuhn_poker", "leduc_poker", BOARD, DICE])
def test_values_and_gradients_agree_everywhere(game):
    tree = tree_of(game)
    nash_conv = partial(evaluation.nash_conv, tree)
    tables = np.stack([random_table(tree, seed) for seed in range(3)])

    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(nash_conv)))(jnp.asarray(tables))
    assert values.dtype == jnp.float64
    assert np.asarray(values) == pytest.approx([nash_conv(table) for table in tables], abs=1e-12)
    if tree.game.spec.hidden:
        policies = [
            {name: list(row.items()) for name, row in mapping_of_table(tree, table).items()}
            for table in tables
        ]
        theirs = [pyspiel.nash_conv(tree.game.openspiel.rules, policy) for policy in policies]
        assert np.asarray(values) == pytest.approx(theirs, abs=1e-9)

    torch_gradients, torch_values = torch.vmap(torch.func.grad_and_value(nash_conv))(torch.tensor(tables))
    np.testing.assert_allclose(torch_values, values, atol=1e-12)
    np.testing.assert_allclose(torch_gradients, gradients, atol=1e-12)

    for seed in range(10, 15):
        towards = 1e-7 * (random_table(tree, seed) - tree.uniform_policy())
        slope = (nash_conv(tables[0] + towards) - nash_conv(tables[0] - towards)) / 2
        assert slope == pytest.approx(float((gradients[0] * towards).sum()), abs=1e-13)


@pytest.mark.parametrize("game", ["kuhn_poker", BOARD])
@pytest.mark.parametrize("convert", [np.asarray, torch.tensor, jnp.asarray], ids=["numpy", "torch", "jax"])
def test_answers_come_in_the_kind_of_the_table(game, convert):
    tree = tree_of(game)
    table = random_table(tree, 0)
    theirs = convert(table.astype(np.float32))

    def answers(table):
        return [*evaluation.best_response(tree, table), evaluation.expected_returns(tree, table)]

    traced = jax.jit(answers) if convert is jnp.asarray else answers
    for answer, expected in zip(traced(theirs), answers(table), strict=True):
        assert isinstance(answer, type(theirs))
        assert convert is np.asarray or answer.dtype == theirs.dtype
        np.testing.assert_allclose(answer, expected, atol=1e-6)


@pytest.mark.parametrize("game", ["kuhn_poker", BOARD])
def test_torch_computes_on_the_table_s_device(game):
    tree = tree_of(game)
    table = torch.tensor(tree.uniform_policy(), device="meta")
    assert evaluation.nash_conv(tree, table).device == table.device
    assert evaluation.best_response(tree, table).policy.device == table.device


@pytest.mark.parametrize("convert", [partial(torch.tensor, requires_grad=True), jnp.asarray])
def test_concrete_tables_are_validated_in_every_library(convert):
    tree = tree_of("kuhn_poker")
    with pytest.raises(InputError, match=r"sums to 0\.8"):
        evaluation.nash_conv(tree, convert(0.8 * tree.uniform_policy()))


def test_the_traced_program_does_not_grow_with_the_game_s_size():
    def equations(game):
        tree = tree_of(game)
        return len(jax.make_jaxpr(partial(evaluation.nash_conv, tree))(tree.uniform_policy()).eqns)

    small, large = "first_sealed_auction(max_value=3)", "first_sealed_auction(max_value=12)"
    assert len(tree_of(large)) > 3 * len(tree_of(small))
    assert equations(large) == equations(small)


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_the_example_descends_to_an_equilibrium_of_kuhn_poker(framework):
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "descend_nash_conv.py"))
    tree = tree_of("kuhn_poker")
    assert evaluation.nash_conv(tree, example[f"descend_with_{framework}"](tree)) < 0.01
