import gymnasium
import numpy as np
import pyspiel
import pytest
from gymnasium.utils.env_checker import check_env

from selfplay.errors import InputError
from selfplay.games import load_game
from selfplay.opponents import OpponentEnv, PolicyBot
from selfplay.policies.policy import UniformPolicy
from tests.evaluation.policies import FirstLegal


def test_openspiel_plays_two_bots_against_each_other():
    game = load_game("tic_tac_toe")
    state = game.openspiel.rules.new_initial_state()
    assert pyspiel.evaluate_bots(state, [PolicyBot(FirstLegal(game)) for _ in range(2)], 0) == [1, -1]
    assert state.history() == list(range(7))


def test_a_bot_samples_its_policy():
    game = load_game("tic_tac_toe")
    bot, state = PolicyBot(UniformPolicy(game)), game.openspiel.rules.new_initial_state().child(4)
    assert {bot.step(state) for _ in range(100)} == set(state.legal_actions())


@pytest.mark.filterwarnings("ignore:An illegal action")
@pytest.mark.parametrize("name", ["connect_four", "leduc_poker", "kuhn_poker(players=3)", "pig(winscore=10)"])
def test_the_environment_passes_gymnasiums_check(name):
    check_env(OpponentEnv(UniformPolicy(load_game(name))), skip_render_check=True)


@pytest.mark.parametrize(("seat", "expected"), [(0, [0, 0, 0, 1]), (1, [0, 0, -1])])
def test_the_agent_is_paid_for_its_own_moves_and_the_opponents(seat, expected):
    environment = OpponentEnv(FirstLegal(load_game("tic_tac_toe")), seat)
    _, info = environment.reset(seed=0)
    rewards, over = [], False
    while not over:
        _, reward, over, _, info = environment.step(np.argmax(info["action_mask"]))
        rewards.append(reward)
    assert rewards == expected


def test_an_illegal_action_forfeits_with_a_warning():
    environment = OpponentEnv(FirstLegal(load_game("tic_tac_toe")), seat=1)
    environment.reset(seed=0)
    with pytest.warns(UserWarning, match="action_mask"):
        _, reward, over, _, info = environment.step(0)
    assert (reward, over, info["illegal_action"]) == (-1, True, True)
    with pytest.raises(gymnasium.error.ResetNeeded):
        environment.step(1)


def test_a_game_of_one_has_no_opponent():
    with pytest.raises(InputError, match="one player"):
        OpponentEnv(UniformPolicy(load_game("catch")))


def test_nobody_plays_on_past_a_cut_off():
    game = load_game("pettingzoo:tests.environments:Walk")
    for seat in (0, 1):
        environment = OpponentEnv(FirstLegal(game), seat)
        environment.reset(seed=0)
        steps = [environment.step(0)[1:4] for _ in range(3)]
        assert [(reward, truncated) for reward, _, truncated in steps] == [(1, False), (1, False), (1, True)]
        with pytest.raises(gymnasium.error.ResetNeeded):
            environment.step(0)
