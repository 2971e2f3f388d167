import importlib

import numpy as np
import pytest

from evaluation.evaluator import Evaluator
from evaluation.sampled.matches import play_match
from evaluation.settings import EvaluationSettings
from learner.algorithms import default_algorithm, suitable_algorithms
from selfplay.errors import InputError
from selfplay.games import TERMINAL, load_game
from selfplay.games.chance import length_without_chance
from selfplay.games.conformance import check_game
from selfplay.games.environments.petting_zoo import PettingZooGame
from selfplay.policies.policy import FeaturePolicy, UniformPolicy
from tests.selfplay.games.test_gym import SLOT, started

OWN = "pettingzoo:tests.environments"


class FirstLegal(FeaturePolicy):
    def __init__(self, game):
        self.game = game

    def __call__(self, features, mask):
        return np.eye(mask.shape[1])[mask.argmax(axis=1)]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ["connect_four_v3", "leduc_holdem_v4"])
def test_a_game_goes_as_in_pettingzoo_s_own_loop(name):
    game, rng = PettingZooGame(f"pettingzoo:{name}"), np.random.default_rng(0)
    plain = importlib.import_module(f"pettingzoo.classic.{name}").env()
    for seed in range(10):
        states = started(game, seed=seed)
        plain.reset(seed=int(np.random.default_rng(seed).integers(2**31)))
        returns, expected = np.zeros(2), np.zeros(2)
        for agent in plain.agent_iter():
            seen, reward, over, _, _ = plain.last()
            expected[plain.possible_agents.index(agent)] += reward
            action = None if over else int(rng.choice(np.flatnonzero(seen["action_mask"])))
            plain.step(action)
            if not over:
                ours, planes = states.observe(SLOT), np.moveaxis(seen["observation"], -1, 0)
                assert plain.possible_agents[ours.player[0]] == agent
                assert np.array_equal(ours.mask[0], seen["action_mask"])
                assert np.array_equal(ours.features[0, -2 - planes.size : -2], planes.ravel())
                step = states.step(SLOT, np.array([action]))
                returns += step.rewards[0]
        assert (step.player[0], returns.tolist()) == (TERMINAL, expected.tolist())


def test_an_agent_may_leave_before_the_end():
    states = started(PettingZooGame(f"{OWN}:Matches(players=3,count=6)"))
    steps = [states.step(SLOT, SLOT) for _ in range(6)]
    assert [step.player[0] for step in steps] == [1, 2, 0, 1, 0, TERMINAL]
    assert sum(step.rewards[0] for step in steps).tolist() == [1, -1, 0]


def test_a_parallel_round_hides_the_earlier_choice_and_pads_unlike_spaces():
    game, seen = PettingZooGame(f"{OWN}:Meeting"), []
    assert (game.spec.actions, game.spec.tensor_shape, game.spec.simultaneous) == (3, (3,), True)
    for action in range(3):
        states = started(game)
        states.step(SLOT, np.array([action]))
        seen.append(states.observe(SLOT))
    assert all(np.array_equal(each.features, seen[0].features) for each in seen)
    assert seen[0].mask.tolist() == [[True, True, False]]


@pytest.mark.parametrize(
    ("name", "metric", "has_chance", "algorithm"),
    [
        ("pettingzoo:classic.connect_four_v3", "elo", False, "dqn"),
        ("pettingzoo:pettingzoo.classic.leduc_holdem_v4", "stakes", True, "policy_gradient"),
        ("pettingzoo:rps_v2(max_cycles=5)", "stakes", False, "policy_gradient"),
        (f"{OWN}:Meeting", "return", True, "policy_gradient"),
    ],
)
def test_how_it_is_trained_and_judged(name, metric, has_chance, algorithm):
    game = load_game(name)
    check_game(game, 3)
    assert suitable_algorithms(game) == ["dqn", *["muzero"] * (algorithm == "dqn"), "nfsp", "policy_gradient"]
    assert default_algorithm(game) == algorithm
    assert Evaluator(game, EvaluationSettings(), "network").plan.metric == metric
    assert (length_without_chance(game) == 0) == has_chance


@pytest.mark.parametrize("name", ["connect_four_v3", "leduc_holdem_v4"])
def test_the_games_of_a_round_share_their_deal_and_opening(name):
    policy = FirstLegal(PettingZooGame(f"pettingzoo:{name}"))
    match = play_match(policy, policy, 20)
    assert match.wins == match.losses > 0
    assert match.mean_return == (0, 0)
    assert match.distinct_games > 1 or name == "leduc_holdem_v4"


def test_an_environment_that_ignores_its_seed_has_matches_but_no_openings():
    policy = UniformPolicy(PettingZooGame(f"{OWN}:Matches(seeded=false)"))
    assert play_match(policy, policy, 20).games == 20
    with pytest.raises(InputError, match="does not follow the seed"):
        play_match(policy, policy, 200, opening_moves=6)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("pettingzoo:connect_four", "connect_four_v3"),
        ("pettingzoo:connect_four_v2", "connect_four_v3"),
        ("pettingzoo:connect_four_v3(colour=1)", "colour"),
        ("pettingzoo:./envs/duel.py", "as in pettingzoo:duel. It"),
        ("pettingzoo:", "not of the form"),
        (OWN, "as in pettingzoo:tests.environments:Matches"),
        (f"{OWN}:Safe", "no AECEnv or ParallelEnv"),
    ],
)
def test_bad_names_are_refused(name, message):
    with pytest.raises(InputError, match=message):
        PettingZooGame(name)
