"""From play to DQN's samples: whose rewards, which next state, and when to stop bootstrapping."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch

from learner.algorithms.dqn import bootstrap, transitions, usable_turns
from learner.replay.batch import ObservationBatch
from learner.replay.observations import ObservationFormat
from selfplay.acting import rollouts
from selfplay.acting.episodes import END, NO_ROLE, SELF_PLAY, Agent, Pairing
from selfplay.acting.experience import PlayerSettings
from selfplay.acting.player import Worker
from selfplay.acting.rollouts import LockstepRollout
from selfplay.games import load_game
from selfplay.networks.runtimes.inference import Inference
from selfplay.policies.policy import UniformPolicy
from tests.learner.helpers import training
from tests.selfplay.planted import Planted, to


def scripted(*actions):
    remaining = iter(actions)
    return lambda features, mask: np.eye(mask.shape[1])[[next(remaining)]]


def played(game, behave, rounds, n_steps=1, discount=1.0, pairings=SELF_PLAY):
    episodes = LockstepRollout(game, 1, rounds, 0, seed=0).play([behave], pairings)
    return transitions(
        episodes, np.flatnonzero(usable_turns(episodes)), ObservationFormat(game), n_steps, discount
    )


def test_the_target_ignores_illegal_actions_and_asks_both_networks():
    networks = training("kuhn_poker", "dqn", dueling=False).trainer.train_state.networks
    online, target = networks["q"], networks["target"]
    seen = ObservationBatch(
        torch.zeros(2, online.definition.spec.features),
        torch.tensor([[True, False], [True, True]]),
        torch.arange(2),
    )
    for network, q in ((online, [-0.5, 5.0]), (target, [-0.5, -3.0])):
        network.module.head.weight.data.zero_()
        network.module.head.bias.data[:] = torch.tensor(q)
    assert bootstrap(online, online, seen).tolist() == [-0.5, 5]
    assert bootstrap(online, target, seen).tolist() == [-0.5, -3]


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


def exploring_self_play(name, backend, epsilon, moves):
    """Every seat would always take its first legal action."""
    game, agent = load_game(name, backend), Agent(0, epsilon)
    first_legal = lambda features, mask: np.eye(mask.shape[1])[mask.argmax(axis=1)]  # noqa: E731
    rollout = Worker(game, PlayerSettings(memory_mb=10_000), 0, {}, repeatable=True).rollout(moves)
    return game, rollout.play([first_legal], [Pairing(1, agent, agent)])


@pytest.mark.parametrize(
    ("name", "backend", "stride"),
    [("leduc_poker", "table", 1), ("tic_tac_toe", "native", 512), ("pig(players=3)", "openspiel", 32)],
)
def test_no_transition_spans_a_rival_s_random_move(name, backend, stride):
    """`stride` decisions lie between two moves of one game."""
    _, episodes = exploring_self_play(name, backend, 0.3, 10_000)
    made = episodes.decisions
    kept = np.flatnonzero(made.complete & ~made.rivals_may_explore & (made.next_turn != END))
    assert len(kept) > 1000
    assert not any(made.explored[turn + stride : made.next_turn[turn] : stride].any() for turn in kept)
    assert made.explored.mean() > 0.05
    assert name != "tic_tac_toe" or made.explored.mean() == pytest.approx(0.3, abs=0.02)  # turns of one move


def test_the_kept_rolls_of_pig_bust_as_often_as_a_die_shows_one():
    game, episodes = exploring_self_play("pig(winscore=30)", "openspiel", 0.5, 30_000)
    rolls = np.flatnonzero(usable_turns(episodes) & (episodes.decisions.action == 0))
    made = transitions(episodes, rolls, ObservationFormat(game), 1, 1.0)
    turn_totals = [made[name][:, :31].argmax(axis=1) for name in ("features", "next_features")]
    busts = (turn_totals[1] <= turn_totals[0]) | (made["discount"] == 0)
    assert len(busts) > 5000
    assert busts.mean() == pytest.approx(1 / 6, abs=0.015)


PRESS_YOUR_LUCK = """
class Game:
    '''Player 0 takes 0.3, or tosses a coin: heads she goes on and takes 1, tails her rival goes on and does.'''
    players, actions, max_moves, return_range, hidden_information = 2, 2, 3, (-1, 1), False

    def __init__(self):
        self.node = "start"

    def to_move(self):
        return {"start": 0, "toss": "chance", "heads": 0, "tails": 1}.get(self.node)

    def legal_actions(self):
        return [0, 1]

    def chance_outcomes(self):
        return {0: 0.5, 1: 0.5}

    def play(self, action):
        after = {"start": [0.3, "toss"], "toss": ["heads", "tails"], "heads": [1, 0.5], "tails": [-1, 1]}
        self.node = after[self.node][action]

    def returns(self):
        return [0, 0] if isinstance(self.node, str) else [self.node, -self.node]

    def observe(self, player):
        return [self.node == name for name in ("start", "heads", "tails")]
"""


@pytest.mark.parametrize(("backend", "n_steps"), [("table", 1), ("table", 3), ("openspiel", 1)])
def test_dqn_learns_the_exact_action_values_of_a_game_with_chance(tmp_path, backend, n_steps):
    (tmp_path / "luck.py").write_text(PRESS_YOUR_LUCK)
    settings = {"epsilon": 0.6, "final_epsilon": 0.6, "target_period": 10, "batch_size": 512, "reuse": 16}
    settings["replay_size"] = 2048  # the first games were against a rival who had not yet learned
    local = training(
        f"{tmp_path}/luck.py:Game", "dqn", backend=backend, n_steps=n_steps, moves_per_batch=4096, **settings
    )
    q = Inference(local.train(400).model())(
        np.float32([[1, 0, 0, 1, 0], [0, 1, 0, 1, 0], [0, 0, 1, 0, 1]])
    ).scores
    np.testing.assert_allclose(q, [[0.3, 0], [1, 0.5], [1, -1]], atol=0.1)


def test_open_decisions_are_finished_in_a_later_batch():
    rollout, behave = LockstepRollout(RELAY, 1, 1, 0, seed=0), scripted(*[0] * 4)
    batches = [rollout.play([behave], SELF_PLAY) for _ in range(4)]
    rewards = [batch.decisions.reward[batch.decisions.complete].tolist() for batch in batches]
    assert rewards == [[], [], [0.5], pytest.approx([0.6, -1, 0.4])]
    assert [batch.games for batch in batches] == [0, 0, 0, 1]


@pytest.mark.parametrize("seconds_a_move", [0, 2])
def test_slow_moves_make_small_rounds_and_fast_ones_a_whole_batch(monkeypatch, seconds_a_move):
    game, rounds = load_game("kuhn_poker", "openspiel"), []
    monkeypatch.setattr(rollouts, "time", SimpleNamespace(monotonic=lambda: seconds_a_move * sum(rounds)))

    def always_bet(features, mask):
        rounds.append(len(mask))
        return np.tile([0.0, 1.0], (len(mask), 1))

    episodes = LockstepRollout(game, 4, 5, 0, seed=0, most_seconds=5).play([always_bet])
    assert rounds == ([1, 1, 1] if seconds_a_move else [1, 2, 3, 4, 4, 4, 2])
    assert episodes.moves == sum(rounds)
    rewards = episodes.decisions.reward[episodes.decisions.complete]
    assert (np.abs(rewards).tolist(), rewards.sum()) == ([1] * 2 * episodes.games, 0)


@pytest.mark.parametrize("backend", ["table", "openspiel"])
def test_both_rollouts_give_kuhn_poker_s_exact_means(backend):
    """The hero bets always, the rival at random: half fold, and half meet a bet that is won as often as lost."""
    game = load_game("kuhn_poker", backend)
    always_bet = lambda features, mask: np.tile([0.0, 1.0], (len(mask), 1))  # noqa: E731
    pairings = [Pairing(3, Agent(0), Agent(0, 1.0)), Pairing(1, Agent(1), Agent(1))]
    episodes = (
        Worker(game, PlayerSettings(), 0, {})
        .rollout(30_000)
        .play([always_bet, UniformPolicy(game)], pairings)
    )
    made = episodes.decisions
    first_seat = episodes.features[made.row, -2] == 1
    opening = made.complete & first_seat & (made.role == 0)
    assert (made.action[opening] == 1).all()
    assert (made.next_turn[opening] == END).all()
    assert made.reward[opening].mean() * 2 == pytest.approx(0.5, abs=0.06)
    assert opening.sum() / episodes.games == pytest.approx(3 / 8, abs=0.02)
    assert (made.explored == (made.role == NO_ROLE)).all()
    # Uniform play is worth 1/8 to the first player.
    assert made.reward[made.complete & first_seat & (made.role == 1)].sum() * 2 / (
        episodes.games / 4
    ) == pytest.approx(1 / 8, abs=0.08)
