import numpy as np
import pytest
import torch

from evaluation.sampled.matches import mean_return, play_match
from learner.algorithms.muzero.stretches import (
    Played,
    Searched,
    StoredGames,
    stretch_columns,
    stretch_samples,
)
from learner.algorithms.muzero.unrolling import unroll
from learner.replay.observations import ObservationFormat
from learner.training.optimizers import AdamW
from selfplay.errors import InputError
from selfplay.games import TERMINAL, load_game
from selfplay.networks.modules.latent_module import Support
from selfplay.search import SearchPolicy, SearchSettings
from tests.learner.helpers import algorithm_for, policy_of, training

GAME = load_game("tic_tac_toe")


def moves_of(history, cut_after=None):
    states, slot, moves = GAME.states(1), np.arange(1), []
    states.reset(slot)
    for number, action in enumerate(history):
        seen, step = states.observe(slot), states.step(slot, np.array([action]))
        over, cut = step.player == TERMINAL, np.array([number == cut_after])
        played = Played(*seen, np.array([action]), step.rewards, over, cut)
        moves.append(Searched(played, np.eye(9, dtype="f")[[action]], np.float32([[0.5, -0.5]])))
        if over or cut:
            states.reset(slot)
    return moves


def samples_of(moves, count):
    columns = stretch_columns(ObservationFormat(GAME), GAME.spec, 3, with_positions=True)
    return stretch_samples(moves, count, columns, 0.9, 1.0, np.random.default_rng(0))


def test_a_stretch_ends_with_its_game_and_sees_everything_as_each_mover_does():
    sample = {name: column[3] for name, column in samples_of(moves_of([0, 3, 1, 4, 2, 8, 7, 6]), 4).items()}
    assert (sample["action1"], sample["action2"]) == (4, 2)
    assert sample["player"].tolist() == [1, 0, 0, 0]
    assert sample["reward"].tolist() == [[0, 0], [1, -1], [0, 0]]
    np.testing.assert_allclose(sample["value"], [[-0.9, 0.9], [1, -1], [0, 0], [0, 0]])
    assert (sample["over"].tolist(), sample["known"].all()) == ([False, True, True], True)
    assert [sample[f"policy{step}"].sum() for step in range(4)] == [1, 1, 0, 0]


def test_nothing_is_learned_across_a_cut_and_its_value_is_the_searchs():
    sample = {
        name: column[0] for name, column in samples_of(moves_of([0, 3, 0, 3, 1], cut_after=1), 1).items()
    }
    assert sample["known"].tolist() == [True, False, False]
    np.testing.assert_allclose(sample["value"][:2], [[0.45, -0.45], [-0.5, 0.5]])


def test_readers_follow_stored_games_move_by_move_until_they_say_otherwise():
    stored, earlier, read = StoredGames(50, 16, np.random.default_rng(0)), None, set()
    for move in range(300):
        number, never = move * 10 + np.arange(3), np.zeros(3, bool)
        stored.add(Played(number, never, never, number, never, never | (move % 7 == 6), never))
        now = stored.read()
        assert ((move - 50 < now.action // 10) & (now.action // 10 <= move)).all()
        if earlier:
            assert (now.action == earlier.action + 10)[~(earlier.over | earlier.cut)].all()
        earlier, _ = now, read.update(move - now.action // 10)
    assert len(read) == 50


@pytest.mark.parametrize(
    ("is_bounded", "number"), [(True, -0.3), (False, 0.01), (False, -7.0), (False, 5000.0)]
)
def test_numbers_of_any_size_are_fitted_alike(is_bounded, number):
    support = Support(is_bounded, players=1)
    logits = torch.zeros(1, support.size, requires_grad=True)
    optimizer = AdamW([logits], 0.3, betas=(0.8, 0.9))
    for step in range(300):
        optimizer.param_groups[0]["lr"] = 0.3 * (1 - step / 300)
        optimizer.zero_grad()
        support.loss(logits, torch.tensor([[number]])).backward()
        optimizer.step()
    assert support.number(logits).item() == pytest.approx(number, rel=0.03)


def test_it_learns_to_catch_every_ball_bare_and_in_its_model_with_half_its_searches_on_stored_games():
    settings = {"search": {"simulations": 8}, "unroll_steps": 3, "reanalysis_share": 0.5, "batch_size": 128}
    local = training("catch", "muzero", batch=32, **settings)
    for step in range(100, 2000, 100):
        if mean_return(policy := policy_of(local.train(step)), 100, 0).value == 1:
            break
    assert mean_return(policy, 100, 0).value == 1
    assert (
        mean_return(SearchPolicy(policy.game, policy.model, SearchSettings(simulations=8)), 100, 0).value
        > 0.9
    )
    added = local.trainer.train_state.buffers["replay"].added
    assert added / local.trainer.moves == pytest.approx(2, rel=0.15)


def test_the_board_can_be_read_from_a_state_that_the_model_predicts():
    settings = {"search": {"simulations": 2}, "unroll_steps": 2, "anneal_steps": 200, "batch_size": 128}
    local = training("tic_tac_toe", "muzero", batch=128, **settings)

    def wrong_features():
        state = local.trainer.train_state
        network, batch = state.networks["exported"], state.take("replay", np.arange(500))
        logits = network.module.decoder(unroll(network, batch, with_positions=False)["latent"][2])
        return ((logits > 0) != batch["features2"])[~batch["over"][:, 1]].float().mean()

    local.train(1)
    assert wrong_features() > 0.1
    local.train(200)
    assert wrong_features() < 0.01


def test_only_binary_features_are_reconstructed():
    assert algorithm_for("gym:CartPole-v1", "muzero").settings.reconstruction_weight == 0
    with pytest.raises(InputError, match="features of 0 and 1"):
        algorithm_for("gym:CartPole-v1", "muzero", reconstruction_weight=1)


def test_a_model_may_start_from_line_inputs():
    settings = {"search": {"simulations": 2}, "warm_up": 8, "network": {"inputs": "lines", "width": 8}}
    policy = policy_of(training("connect_four", "muzero", batch=4, **settings).train(2))
    search = SearchPolicy(policy.game, policy.model, SearchSettings(simulations=4))
    assert play_match(search, policy, 4).games == 4


@pytest.mark.parametrize("game", ["kuhn_poker", "goofspiel(num_cards=3)", "pettingzoo:rps_v2(max_cycles=5)"])
def test_hidden_information_is_refused(game):
    with pytest.raises(InputError, match="hidden information or simultaneous moves"):
        algorithm_for(game, "muzero")


@pytest.mark.parametrize(("game", "warns"), [("pig(winscore=10)", True), ("tic_tac_toe", False)])
def test_chance_gets_a_warning(game, warns):
    assert any("one result" in text for text in algorithm_for(game, "muzero").warnings()) == warns
