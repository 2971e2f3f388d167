import numpy as np
import pytest

from evaluation.sampled.matches import play_match
from learner.algorithms.td import Move, afterstate_targets
from selfplay.errors import InputError
from selfplay.policies.policy import UniformPolicy
from tests.learner.algorithms.test_learning import best_over, nash_conv
from tests.learner.helpers import algorithm_for, policy_of, training
from tests.selfplay import hog


def test_it_nears_an_equilibrium_of_a_users_game():
    local = training(f"{hog.__file__}:Hog", "td", backend="table", batch=64, batch_size=256)
    assert nash_conv(policy_of(local.trainer)) > 0.1
    assert best_over(local, 1000, 125, nash_conv, 0.01) <= 0.01


def test_it_beats_random_play_and_its_untrained_self_at_backgammon():
    local = training("backgammon", "td", batch=32, batch_size=256, epsilon=0)
    untrained = policy_of(local.trainer)
    trained = policy_of(local.train(400))
    assert play_match(trained, UniformPolicy(trained.game), 100).score.value > 0.9
    assert play_match(trained, untrained, 100).score.value > 0.7


def test_targets_by_hand():
    def move(best, reward=0.0, chance=0.0, is_best=True, over=False):
        best, reward, chance = (np.array([[number]]) for number in (best, reward, chance))
        return Move(best, np.array([is_best]), reward, chance, np.array([over]), None, None, None)

    moves = [
        move(9, chance=1),
        move(4, is_best=False),
        move(2, reward=1),
        move(6, reward=2, chance=8, over=True),
        move(100),
    ]
    # From the end: 8, with nothing of the next game; halfway from 6 to 2 + 8; halfway from 2 to 1 + 8; 1 + 4.
    assert afterstate_targets(moves, 0.5).ravel().tolist() == [5, 5.5, 8, 8]


def test_lambda_follows_the_schedule():
    td = algorithm_for("backgammon", "td", outcome_weight=0.8, final_outcome_weight=0.2)
    assert list(map(td.outcome_weight, (0, 0.5, 1))) == pytest.approx([0.8, 0.4, 0.2])


@pytest.mark.parametrize(
    ("game", "cause"),
    [("kuhn_poker", "hides information"), ("tic_tac_toe", "has none"), ("gym:CartPole-v1", "cannot train")],
)
def test_other_kinds_of_game_are_refused(game, cause):
    with pytest.raises(InputError, match=cause):
        algorithm_for(game, "td")
