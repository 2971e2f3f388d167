import numpy as np
import pytest
from scipy import ndimage

from selfplay.games import load_game
from selfplay.games.base import TERMINAL
from selfplay.masks import sample_actions
from tests.selfplay.twins import go_events, play_side_by_side


@pytest.mark.parametrize(
    ("name", "games", "events"),
    [
        ("go(board_size=2)", 100, {"superko", "move limit"}),
        ("go(board_size=3,komi=0.0,max_game_length=60)", 200, {"ko", "superko"}),
        ("go(board_size=5,komi=-2.5)", 100, {"ko", "superko", "move limit", "two passes"}),
        ("go(board_size=9,handicap=1)", 10, {"ko", "two passes"}),
        ("go", 2, {"captures"}),
    ],
)
def test_the_rules_are_openspiels(name, games, events):
    assert events <= play_side_by_side(load_game(name), games, look=go_events).keys()


@pytest.mark.parametrize("name", ["go(board_size=19,handicap=2)", "go(board_size=5,max_game_length=5000)"])
def test_other_variants_stay_with_openspiel(name):
    assert load_game(name).backend == "openspiel"


def test_the_planes_say_what_their_description_does():
    def check(state, features, action):
        *stones, empty, _ = np.reshape(state.observation_tensor(0), (4, 5, 5)) > 0
        expected = np.zeros((10, 25))
        for side in range(2):
            chains, count = ndimage.label(stones[state.current_player() ^ side])
            for chain in (chains == label + 1 for label in range(count)):
                liberties = (ndimage.binary_dilation(chain) & empty).sum()
                expected[3 * side + min(liberties, 3) - 1, chain.ravel()] = 1
        expected[6] = empty.ravel() > state.legal_actions_mask()[:-1]
        last = state.history()[-1] if state.history() else -1
        expected[7], expected[8], expected[9] = np.arange(25) == last, last == 25, 1
        np.testing.assert_array_equal(features[:-2].reshape(10, 25), expected)
        return np.flatnonzero(expected.any(axis=1)).tolist()

    assert set(range(10)) <= play_side_by_side(load_game("go(board_size=5)"), 12, look=check).keys()


def test_a_game_turned_by_any_of_eight_symmetries_is_a_game_with_the_same_result():
    game, rng, slots = load_game("go(board_size=5,komi=0.5)"), np.random.default_rng(0), np.arange(8)
    features, actions = game.symmetries
    assert len(np.unique(actions, axis=0)) == 8
    states = game.states(8)
    for _ in range(5):
        states.reset(slots)
        while True:
            seen = states.observe(slots)
            np.testing.assert_array_equal(seen.features[0, features], seen.features)
            np.testing.assert_array_equal(seen.mask[0, actions], seen.mask)
            step = states.step(slots, (actions == sample_actions(seen.mask[:1], rng)).argmax(axis=1))
            assert (step.rewards == step.rewards[0]).all()
            assert (step.player == step.player[0]).all()
            if step.player[0] == TERMINAL:
                break


def test_the_final_targets_are_the_area_count_from_each_side():
    game, rng, slot = (
        load_game("go(board_size=5,komi=2.5,max_game_length=20)"),
        np.random.default_rng(0),
        np.arange(1),
    )
    for _ in range(30):
        state = game.openspiel.rules.new_initial_state()
        while not state.is_terminal():
            state.apply_action(rng.choice(state.legal_actions()))
        black, white, empty, _ = np.reshape(state.observation_tensor(0), (4, 5, 5)) > 0
        areas = [ndimage.binary_propagation(stones, mask=stones | empty) for stones in (black, white)]
        owner = np.append(areas[0].astype(int) - areas[1], 0)
        lead = owner.sum() - 2.5
        targets = game.hold([state]).final_targets(slot)
        np.testing.assert_array_equal(targets["ownership"][0], [owner, -owner])
        np.testing.assert_allclose(targets["score"][0, :, 0], np.array([lead, -lead]) / (abs(lead) + 5), 1e-6)
