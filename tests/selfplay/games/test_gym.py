import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from selfplay.errors import InputError
from selfplay.games import load_game
from selfplay.games.base import TERMINAL
from selfplay.games.conformance import check_game
from selfplay.games.environments.actions import Actions
from selfplay.games.environments.gym import GymGame
from selfplay.games.environments.settings import DEFAULT_TIME_LIMIT, Calibration, EnvironmentSettings
from selfplay.games.environments.tensors import Tensors
from tests.environments import Drift, Safe

SLOT = np.arange(1)

DIAL = """\
import gymnasium
import numpy as np
from gymnasium import spaces

class Dial(gymnasium.Env):
    action_space = spaces.Discrete(3, start=-1)
    observation_space = spaces.Dict(last=spaces.Discrete(3, start=-1), level=spaces.Box(0, 9, (1,)))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return {"last": 0, "level": np.float32([5])}, {"action_mask": np.int8([1, 0, 1])}

    def step(self, action):
        return {"last": action, "level": np.float32([5 + action])}, float(action), False, False, {}

gymnasium.register("Dial-v0", Dial)
"""


def started(game, count=1, seed=0):
    states = game.states(count, seed)
    states.reset(np.arange(count))
    return states


def test_episodes_follow_the_seed_and_differ_between_slots_and_resets():
    game, slots = load_game("gym:CartPole-v1"), np.arange(4)
    states = started(game, 4, seed=1)
    first = states.observe(slots).features
    assert np.array_equal(first, started(game, 4, seed=1).observe(slots).features)
    states.reset(slots)
    others = [states.observe(slots).features, started(game, 4, seed=2).observe(slots).features]
    assert len(np.unique(np.concatenate([first, *others]), axis=0)) == 12


def test_a_time_limit_is_not_an_end_and_leaves_the_final_observation():
    states = started(GymGame("gym:CartPole-v1(max_episode_steps=2)"))
    plain = gymnasium.make("CartPole-v1").unwrapped
    plain.reset()
    plain.state = states.observe(SLOT).features[0, :4]
    steps = [states.step(SLOT, np.array([1])) for _ in range(2)]
    expected = [plain.step(1)[0] for _ in range(2)][-1]
    assert [(step.truncated[0], step.player[0]) for step in steps] == [(False, 0), (True, 0)]
    assert states.observe(SLOT).features[0, :4] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("arguments", ["is_slippery=False", " is_slippery = false "])
def test_keyword_arguments_reach_the_environment(arguments):
    game = GymGame(f"gym:FrozenLake-v1({arguments})")
    assert game.spec.name == "gym:FrozenLake-v1(is_slippery=False)"
    assert game.spec.binary_features
    states = started(game)
    step = [states.step(SLOT, np.array([action])) for action in (1, 1, 2, 1, 2, 2)][-1]
    assert (step.rewards[0, 0], step.player[0], step.truncated[0]) == (1, TERMINAL, False)


def test_an_environment_in_a_module_with_a_mask_offset_actions_and_a_dictionary(tmp_path, monkeypatch):
    (tmp_path / "dial_module.py").write_text(DIAL)
    monkeypatch.syspath_prepend(tmp_path)
    states = started(load_game("gym:dial_module:Dial-v0"))
    assert states.game.spec.max_length == DEFAULT_TIME_LIMIT
    assert states.observe(SLOT).mask.tolist() == [[True, False, True]]
    assert states.step(SLOT, np.array([0])).rewards[0, 0] == -1
    assert states.observe(SLOT).features.tolist() == [[1, 0, 0, 4, 1]]
    assert states.observe(SLOT).mask.all()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gym:Pendulum-v1", "continuous actions"),
        ("gym:CartPool-v1", "Did you mean: `CartPole`"),
        ("gym:absent_module:Thing-v0", "absent_module"),
        ("gym:CartPole-v1(colour=1)", "colour"),
        ("gym:FrozenLake-v1(map_name=8x8)", "map_name='8x8'"),
        ("gym:FrozenLake-v1(desc=print(1))", "Cannot read the arguments"),
        ("gym:./shop.py:Shop-v0", "as in gym:shop:Shop-v0"),
        ("gym:", "not of the form"),
    ],
)
def test_bad_names_are_refused(name, message):
    with pytest.raises(InputError, match=message):
        GymGame(name)


def test_an_environment_named_as_a_game_s_class_gets_the_right_form():
    with pytest.raises(InputError, match="Name it as gym:module:Id"):
        load_game("./dial.py:Dial", source=DIAL.rpartition("gymnasium.register")[0])


def test_it_cannot_be_searched():
    game = GymGame("gym:CartPole-v1")
    assert "cannot be copied" in game.search_obstacle()
    states = started(game)
    states.reset(SLOT)
    with pytest.raises(InputError, match="cannot be copied"):
        states.step(SLOT, SLOT, into=SLOT)


@pytest.mark.parametrize("place", ["rllib", "pettingzoo", "info", "method"])
def test_a_mask_is_used_wherever_a_library_puts_it(place):
    game = load_game(f"gym:Errands-v0(mask_in={place})")
    check_game(game, 5)
    states = started(game)
    states.step(SLOT, np.array([2]))
    assert states.observe(SLOT).mask.tolist() == [[True, True, False, True]]


@pytest.mark.parametrize(
    ("dials", "mask", "legal", "last"),
    [
        (spaces.MultiDiscrete([3, 2]), None, [0, 1, 2, 3, 4, 5], [2, 1]),
        (spaces.MultiDiscrete([3, 2], start=[-1, 5]), [1, 1, 0, 0, 1], [1, 3], [0, 6]),
        (spaces.MultiDiscrete([3, 2]), (np.int8([1, 0, 1]), np.int8([1, 0])), [0, 4], [2, 0]),
        (spaces.MultiDiscrete([3, 2]), np.eye(3, 2), [0, 3], [1, 1]),
        (spaces.MultiDiscrete([2, 2]), (np.int8([1, 0]), np.int8([1, 1])), [0, 1], [0, 1]),
        (spaces.MultiBinary(2), np.int8([1, 2]), [2, 3], [1, 1]),
        (spaces.MultiBinary(3), np.int8([0, 2, 1]), [1, 3], [0, 1, 1]),
        (spaces.Tuple([spaces.Discrete(3), spaces.Discrete(2)]), (None, np.int8([1, 0])), [0, 2, 4], [2, 0]),
        (spaces.MultiBinary(3), None, list(range(8)), [1, 1, 1]),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2, start=7)]), None, [0, 1, 2, 3], [1, 8]),
    ],
)
def test_an_action_of_several_parts_has_an_id_for_each_combination(monkeypatch, dials, mask, legal, last):
    monkeypatch.setattr(gymnasium.spec("Safe-v0"), "kwargs", {"dials": dials, "mask": mask})
    states = started(load_game("gym:Safe-v0", environment=Calibration(mask="auto")))
    assert np.flatnonzero(states.observe(SLOT).mask).tolist() == legal
    states.step(SLOT, np.array(legal[-1:]))
    assert list(Safe.tried) == last


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dials": spaces.MultiDiscrete([10] * 30)}, "over 100,000 combinations"),
        ({"mask": [1, 1]}, "must have 6 entries, or 5"),
        ({"mask": [0] * 6}, "at least one action"),
    ],
)
def test_too_many_combinations_and_bad_masks_are_refused(monkeypatch, arguments, message):
    monkeypatch.setattr(gymnasium.spec("Safe-v0"), "kwargs", arguments)
    with pytest.raises(InputError, match=message):
        load_game("gym:Safe-v0")


def test_the_first_encoding_keeps_a_dictionary_s_mask_as_an_input_only():
    states = started(load_game("gym:Errands-v0(mask_in=rllib)", strict=False, encoding="gymnasium-1"))
    states.step(SLOT, np.array([2]))
    assert states.observe(SLOT).features.tolist() == [[1, 1, 0, 1, 1, 1, 0, 1, 1]]
    assert states.observe(SLOT).mask.all()


def test_rewards_that_add_up_are_scaled_by_their_return():
    """CartPole pays 1 a step, and random play lasts about 22 steps."""
    assert load_game("gym:CartPole-v1").spec.reward_scale == 16


def test_frames_are_stacked_oldest_first_and_never_cross_episodes():
    game = GymGame("gym:Drift-v0")
    game.use(Calibration(frames=3))
    states, plain = started(game), Drift()
    for seed in (int(np.random.default_rng(0).integers(2**31)), None):
        first, second = plain.reset(seed)[0], plain.step(0)[0]
        states.step(SLOT, SLOT)
        expected = np.moveaxis([first, first, second], -1, 1)
        assert np.array_equal(states.observe(SLOT).features[0, :-1], expected.ravel())
        states.reset(SLOT)


@pytest.mark.parametrize(
    ("given", "tensor", "frames"),
    [
        ((84, 84, 3), (3, 84, 84), 4),
        ((210, 160, 3), (3, 210, 160), 4),
        ((3, 64, 96), (3, 64, 96), 4),
        ((84, 84), (1, 84, 84), 4),
        ((4, 84, 84), (4, 84, 84), 1),
        ((4, 84, 84, 3), (12, 84, 84), 1),
        ((10, 10, 4), (4, 10, 10), 1),
        ((8, 8, 111), (111, 8, 8), 1),
    ],
)
def test_planes_come_first_and_only_single_pictures_are_stacked(given, tensor, frames):
    tensors = Tensors("it", spaces.Box(0, 255, given, np.uint8))
    assert (tensors.shape, tensors.usual_frames) == (tensor, frames)


def test_a_space_of_an_environments_own_is_refused():
    class Mission(gymnasium.Env):
        action_space, observation_space = gymnasium.spaces.Discrete(2), gymnasium.Space()

    gymnasium.register("Mission-v0", Mission, disable_env_checker=True)
    with pytest.raises(InputError, match="no fixed size"):
        load_game("gym:Mission-v0")


def test_environments_are_closed_with_their_pool(monkeypatch):
    game, closed = load_game("gym:CartPole-v1"), []
    monkeypatch.setattr("gymnasium.envs.classic_control.CartPoleEnv.close", lambda self: closed.append(self))
    game.states(3)
    assert len(closed) == 3


@pytest.mark.parametrize("method", ["__init__", "reset", "step", "close"])
@pytest.mark.parametrize(
    ("statement", "error"), [("exit(0)", "SystemExit: 0"), ("1 / 0", "ZeroDivisionError")]
)
def test_an_environment_s_exit_or_error_is_blamed_on_its_line(
    tmp_path, monkeypatch, method, statement, error
):
    name = f"quits_{method.strip('_')}_{error[:4]}"
    source = DIAL.replace("Dial", name).replace(
        "\ngymnasium.register",
        f"    def {method}(self, action=0, seed=None, options=None): {statement}\n\ngymnasium.register",
    )
    (tmp_path / f"{name}.py").write_text(
        source.replace("import numpy as np", "import numpy as np; from sys import exit")
    )
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=f"{name}.py, line 15: {error}"):
        started(load_game(f"gym:{name}:{name}-v0")).step(SLOT, SLOT)


@pytest.mark.parametrize("mask", [[1, 0, 0, 1], np.eye(2), [[1, 0], [0, 1]]])
def test_a_mask_that_can_be_read_in_two_ways_needs_its_key(monkeypatch, mask):
    monkeypatch.setattr(
        gymnasium.spec("Safe-v0"), "kwargs", {"dials": spaces.MultiDiscrete([2, 2]), "mask": mask}
    )
    with pytest.raises(InputError, match=r"Set environment\.mask"):
        load_game("gym:Safe-v0")
    as_stored = Calibration(frames=1)
    for setup, legal in (EnvironmentSettings(mask="combinations"), [0, 3]), (as_stored, [1]):
        assert (
            started(load_game("gym:Safe-v0", environment=setup)).observe(SLOT).mask[0].nonzero()[0].tolist()
            == legal
        )


@pytest.mark.parametrize(
    ("named", "setup", "length"),
    [(True, None, 12_000), (False, None, 12_000), (True, EnvironmentSettings(max_steps=7), 7)],
)
def test_an_episode_lasts_up_to_the_environment_s_own_limit(named, setup, length):
    states = started(load_game(f"gym:Marathon-v0(named={named})", environment=setup))
    assert [states.step(SLOT, SLOT).truncated[0] for _ in range(length)].index(True) == length - 1


@pytest.mark.parametrize(
    ("settings", "most"),
    [
        ("", 10_000),  # a number that `step` only divides by is no limit
        ("episode_len=30000", 60_000),
        ("timeout=30000, budget=1000000", 60_000),
        ("config={'max_steps': 30000}", 60_000),
        ("options={'max_ticks': 30000}", 60_000),
    ],
)
def test_a_limit_is_found_that_random_play_never_meets(settings, most):
    assert load_game(f"gym:Tightrope-v0({settings})").spec.max_length == most


def test_switches_take_no_mask_of_booleans_which_would_leave_no_choice():
    with pytest.raises(InputError, match="8 entries, or 6"):
        Actions("panel", spaces.MultiBinary(3)).legal(np.array([True, False, True]))
