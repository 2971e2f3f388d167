"""Environments as people write them are learned, with the defaults."""

import numpy as np
import pytest

import tests.environments  # noqa: F401 (registers them)
from evaluation.sampled.matches import mean_return, play_match
from learner.memory import replay_warning
from learner.replay.buffers import Buffer, Column, PrioritizedBuffer
from selfplay.policies.policy import UniformPolicy
from tests.cluster.helpers import assert_same
from tests.learner.helpers import algorithm_for, policy_of, training

OWN = "pettingzoo:tests.environments"


def trained(game, steps, kind="dqn", **settings):
    return policy_of(training(game, kind, anneal_steps=steps, weight_averaging=0.05, **settings).train(steps))


@pytest.mark.parametrize("unit", [1e-4, 10, 1e6])
def test_dqn_takes_the_gamble_with_the_higher_mean_at_any_scale(unit):
    policy = trained(f"gym:Lottery-v0(unit={unit})", 150)
    assert mean_return(policy, 300).value == pytest.approx(3 * unit, rel=0.25)


@pytest.mark.parametrize(
    "bids", ["low=1000,high=1010", "low=-2e-6,high=-1e-6,bounded=false", "low=1e9,high=1000000001"]
)
def test_dqn_finds_the_highest_number_at_any_scale_and_offset(bids):
    assert mean_return(trained(f"gym:Auction-v0({bids})", 500), 200).value > 0.95


def test_dqn_finds_a_combination_of_dials():
    policy = trained("gym:Safe-v0", 100)
    assert (policy.game.spec.actions, mean_return(policy, 4).value) == (6, 1)


def test_dqn_sees_motion_in_stacked_pictures():
    policy = trained("gym:Drift-v0(side=32)", 100, network={"width": 4}, warm_up=256)
    assert mean_return(policy, 20).value == 1


def test_pictures_get_a_strided_network_and_a_replay_of_bytes_with_each_frame_once():
    algorithm = algorithm_for("gym:Drift-v0", "dqn", network={"kind": "auto"})
    assert algorithm.game.spec.tensor_shape == (12, 84, 84)
    assert algorithm.architecture.definition.kind == "convnet"
    assert algorithm.architecture.export.multiplications < 3e6
    assert algorithm.columns()["features"].dtype == np.uint8
    assert algorithm.settings.replay_size > 25_000
    assert replay_warning(algorithm) is None


@pytest.mark.parametrize("kind", [Buffer, PrioritizedBuffer])
def test_shared_frames_give_what_plain_columns_give(kind):
    rng = np.random.default_rng(0)
    frames = rng.integers(256, size=(40, 5), dtype=np.uint8)

    def buffer(frame_size):
        column = Column((2 * 5 + 1,), np.uint8, frame_size=frame_size)
        return kind(16, {"now": column, "later": column, "reward": Column()}, np.random.default_rng(1))

    def stacks(first):
        return np.array([[*frames[at : at + 2].flat, at] for at in range(first, first + 6)], np.uint8)

    plain, shared, restored = buffer(0), buffer(5), buffer(5)
    for first in range(0, 30, 6):
        for each in (plain, shared):
            each.add({"now": stacks(first), "later": stacks(first + 1), "reward": np.arange(6.0) + first})
    assert len(shared.state()["frames"]) == 16 + 2
    restored.restore(shared.state())
    places = plain.draw(32)
    for each in (shared, restored):
        assert np.array_equal(each.draw(32), places)
        assert_same(each.take(places), plain.take(places))


def test_dqn_beats_random_play_in_a_turn_based_environment():
    policy = trained(f"{OWN}:Matches", 300)
    assert play_match(policy, UniformPolicy(policy.game), 100, opening_moves=0).score.value > 0.85


@pytest.mark.parametrize(("kind", "steps"), [("policy_gradient", 40), ("nfsp", 200)])
def test_a_team_learns_to_meet_in_a_parallel_environment(kind, steps):
    local = training(f"{OWN}:Meeting", kind, anneal_steps=steps, weight_averaging=0.1, moves_per_batch=256)
    assert mean_return(policy_of(local.train(steps), greedy=True), 20).value == 1
