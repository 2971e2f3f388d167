import numpy as np

from learner.algorithms.shared.search_targets import Move, value_targets
from learner.replay.buffers import Column
from learner.replay.observations import ObservationFormat
from selfplay.games import TERMINAL, load_game
from selfplay.search import SearchResult


def moves_of(name, history, search_value):
    states, slot = load_game(name).states(1), np.arange(1)
    states.reset(slot)
    found = SearchResult(None, None, None, np.float32([search_value]))
    steps = [states.step(slot, np.array([action])) for action in history]
    return [Move(found, None, step.rewards, step.player == TERMINAL) for step in steps]


def test_every_outcome_target_of_a_draw_is_zero():
    moves = moves_of("tic_tac_toe", [0, 1, 2, 4, 3, 5, 7, 6, 8], [0.7, -0.7])
    assert value_targets(moves, 1.0).ravel().tolist() == [0] * 18


def test_targets_blend_the_outcome_with_search_values_and_stop_at_a_game_s_end():
    moves = moves_of("tic_tac_toe", [0, 3, 1, 4, 2], [0, 0]) + moves_of("tic_tac_toe", [0, 1], [-0.5, 0.5])
    targets = value_targets(moves, 0.75)[:, 0]
    assert targets[:, 0].tolist() == [0.75**5, 0.75**4, 0.75**3, 0.75**2, 0.75, -0.5, -0.5]
    assert (targets[:, 1] == -targets[:, 0]).all()


def test_a_symmetry_moves_stones_mask_policy_and_action_together():
    game, count = load_game("tic_tac_toe"), 100
    states, slots = game.states(count), np.arange(count)
    states.reset(slots)
    states.step(slots, np.full(count, 1))
    seen, inputs = states.observe(slots), ObservationFormat(game)
    batch = inputs.pack(seen.features, seen.mask, slots) | {
        "action": np.full(count, 1),
        "policy": np.eye(9)[[1] * count],
    }
    columns = inputs.columns() | {"action": Column.action(), "policy": Column.per_action(9)}
    turned = inputs.augment(batch, columns, np.random.default_rng(0))
    assert set(turned["action"]) == {1, 3, 5, 7}
    for marked in (turned["features"][:, 9:18], ~turned["mask"], turned["policy"]):
        np.testing.assert_array_equal(marked.argmax(axis=1), turned["action"])
