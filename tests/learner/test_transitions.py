"""From play to DQN's samples: whose rewards, which next state, and when to stop bootstrapping."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch

from learner.algorithms.dqn import bootstrap, transitions
from learner.inputs import Inputs, Seen
from selfplay.acting.episodes import END, NO_ROLE, Pairing, Seat
from selfplay.acting.experience import PlayerSettings
from selfplay.acting.rollouts import LockstepRollout, make_rollout
from selfplay.games import load_game
from selfplay.policy import UniformPolicy
from tests.learner.helpers import algorithm_for
from tests.selfplay.planted import Planted, to

SELF_PLAY = [Pairing(1, Seat(0), Seat(0))]


def scripted(*actions):
    remaining = iter(actions)
    return lambda features, mask: np.eye(mask.shape[1])[[next(remaining)]]


def played(game, behave, rounds, n_steps=1, discount=1.0, pairings=SELF_PLAY):
    episodes = LockstepRollout(game, 1, rounds, 0, seed=0).play([behave], pairings)
    settings = SimpleNamespace(n_steps=n_steps, discount=discount)
    return transitions(episodes, episodes.decisions.complete, Inputs(game), settings)


def test_the_target_ignores_illegal_actions_and_asks_both_networks():
    network = algorithm_for("kuhn_poker", "dqn", dueling=False).learning(torch.device("cpu"), None)
    seen = Seen(
        torch.zeros(2, network.online.architecture.features),
        torch.tensor([[True, False], [True, True]]),
        torch.arange(2),
    )
    for net, q in ((network.online, [-0.5, 5.0]), (network.target, [-0.5, -3.0])):
        net.head.weight.data.zero_()
        net.head.bias.data[:] = torch.tensor(q)
    assert bootstrap(network.online, network.online, seen).tolist() == [-0.5, 5]
    assert bootstrap(network.online, network.target, seen).tolist() == [-0.5, -3]


def test_a_filled_column_is_illegal_in_the_next_state():
    made = played(load_game("connect_four"), scripted(*[3] * 6, 0, 0), 8)
    assert made["action"][5] == 3
    assert made["mask"][5].all()
    assert made["next_mask"][5].tolist() == [column != 3 for column in range(7)]


def test_the_loser_s_last_transition_is_terminal_and_carries_the_loss():
    made = played(load_game("tic_tac_toe"), scripted(0, 3, 1, 4, 2), 5)
    assert made["reward"].tolist() == [0, 0, 0, -1, 1]
    assert made["discount"].tolist() == [1, 1, 1, 0, 0]
    np.testing.assert_array_equal(made["next_features"][:3], made["features"][2:])


def test_a_time_limit_bootstraps_from_the_final_observation():
    game = load_game("gym:CartPole-v1(max_episode_steps=3)")
    made = played(game, scripted(*[1] * 5), 5, discount=0.9)
    assert made["discount"].tolist() == pytest.approx([0.9] * 4)
    twin = gymnasium.make("CartPole-v1").unwrapped
    twin.reset()
    twin.state = made["features"][2, :4].astype(float)
    np.testing.assert_allclose(made["next_features"][2, :4], twin.step(1)[0], atol=1e-5)
    assert np.abs(made["features"][3, :4]).max() <= 0.05 < made["next_features"][2, 1]


RELAY = Planted(
    {
        0: (0, {0: to(1, 0.1, 0)}),
        1: (1, {0: to(2, 0.2, 0.5)}),
        2: (1, {0: to(3, 0.3, 0)}),
        3: (0, {0: to(9, 0.4, -1)}),
    },
    players=2,
)


def test_a_transition_carries_the_rewards_up_to_the_player_s_next_turn():
    made = played(RELAY, scripted(*[0] * 4), 4)
    assert made["reward"].tolist() == pytest.approx([0.6, 0.5, -1, 0.4])
    assert made["next_features"][:2, 0].tolist() == [3, 2]


def test_n_step_returns_are_discounted_and_stop_at_the_end():
    made = played(RELAY, scripted(*[0] * 4), 4, n_steps=3, discount=0.5)
    assert made["reward"].tolist() == pytest.approx([0.8, 0, -1, 0.4])
    assert not made["discount"].any()


def test_no_transition_spans_a_rival_s_random_move():
    made = played(RELAY, scripted(*[0] * 4), 4, n_steps=3, pairings=[Pairing(1, Seat(0, 1.0), Seat(0, 1.0))])
    assert made["features"][:, 0].tolist() == [1, 3]
    assert made["discount"].tolist() == [1, 0]


def test_open_decisions_are_finished_in_a_later_batch():
    rollout, behave = LockstepRollout(RELAY, 1, 1, 0, seed=0), scripted(*[0] * 4)
    batches = [rollout.play([behave], SELF_PLAY) for _ in range(4)]
    rewards = [batch.decisions.reward[batch.decisions.complete].tolist() for batch in batches]
    assert rewards == [[], [], [0.5], pytest.approx([0.6, -1, 0.4])]
    assert [batch.games for batch in batches] == [0, 0, 0, 1]


@pytest.mark.parametrize("backend", ["table", "openspiel"])
def test_both_rollouts_give_kuhn_poker_s_exact_means(backend):
    """The hero bets always, the rival at random: half fold, and half meet a bet that is won as often as lost."""
    game = load_game("kuhn_poker", backend)
    always_bet = lambda features, mask: np.tile([0.0, 1.0], (len(mask), 1))  # noqa: E731
    pairings = [Pairing(3, Seat(0), Seat(0, 1.0)), Pairing(1, Seat(1), Seat(1))]
    episodes = make_rollout(game, PlayerSettings(), 30_000, 0, seed=0).play(
        [always_bet, UniformPolicy(game)], pairings
    )
    made = episodes.decisions
    first_seat = episodes.features[made.row, -2] == 1
    opening = made.complete & first_seat & (made.role == 0)
    assert (made.action[opening] == 1).all()
    assert (made.next_turn[opening] == END).all()
    assert made.disturbed[opening].all()
    assert made.reward[opening].mean() * 2 == pytest.approx(0.5, abs=0.06)
    assert opening.sum() / episodes.games == pytest.approx(3 / 8, abs=0.02)
    assert (made.explored == (made.role == NO_ROLE)).all()
    # Uniform play is worth 1/8 to the first player.
    assert made.reward[made.complete & first_seat & (made.role == 1)].sum() * 2 / (
        episodes.games / 4
    ) == pytest.approx(1 / 8, abs=0.08)
