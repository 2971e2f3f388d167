from collections import Counter

import numpy as np
import pyspiel
import pytest

from selfplay.cache import Refusal
from selfplay.errors import InputError
from selfplay.games import TERMINAL, enumeration, load_game
from selfplay.games.table import table_game
from selfplay.masks import sample_actions

ONE = np.arange(1)

TAKE_AWAY = """
class TakeAway:
    players, actions, max_moves, return_range, hidden_information = 2, 4, 40, (-1, 1), False

    def __init__(self):
        self.left, self.turn = 40, 0

    def to_move(self):
        return self.turn if self.left else None

    def legal_actions(self):
        return range(1, min(self.left, 3) + 1)

    def play(self, action):
        self.left, self.turn = self.left - action, 1 - self.turn

    def returns(self):
        return [0, 0] if self.left else [[-1, 1], [1, -1]][self.turn]

    def observe(self, player):
        return [self.left]
"""


def state_after(game, history):
    state = game.openspiel.rules.new_initial_state()
    for action in history:
        state.apply_action(action)
    return state


def history_of(table, node):
    return [*history_of(table, table.parent[node]), table.action[node]] if node else []


@pytest.mark.parametrize(
    "name",
    [
        "leduc_poker",
        "kuhn_poker(players=3)",
        "goofspiel(num_cards=4)",
        "cliff_walking(horizon=6)",
        "hex(board_size=2)",
        "python_kuhn_poker",
    ],
)
def test_a_table_plays_as_openspiel_does(name):
    game, rng = load_game(name, backend="table"), np.random.default_rng(0)
    states = game.states(1)
    for _ in range(30):
        states.reset(ONE)
        state, total = state_after(game, history_of(game.table, states.nodes[0])), 0
        while not state.is_terminal():
            seen, expected = states.observe(ONE), game.openspiel.hold([state]).observe(ONE)
            np.testing.assert_equal(tuple(seen), tuple(expected))
            assert game.hold([state]).nodes == states.nodes
            before, action = state.history(), sample_actions(seen.mask, rng)
            step = states.step(ONE, action)
            state, total = state_after(game, history_of(game.table, states.nodes[0])), total + step.rewards[0]
            assert state.history()[: len(before) + 1] == [*before, action[0]]
            assert (step.outcome[0] != 0) == (len(state.history()) > len(before) + 1)
            assert step.player[0] == (TERMINAL if state.is_terminal() else state.current_player())
        assert total.tolist() == state.returns()


def test_deals_and_resampled_states_follow_chance():
    # Without suits, the opponent holds the player's own rank half as often as each other rank.
    game = load_game("leduc_poker(suit_isomorphism=True)")
    slots = np.arange(6000)
    states = game.states(12_000)
    states.reset(slots)
    same_rank = [len(set(history_of(game.table, node))) == 1 for node in states.nodes[slots]]
    assert np.mean(same_rank) == pytest.approx(0.2, abs=0.02)

    states.copy(slots, game.hold([state_after(game, [0, 1])]), 0 * slots)
    deals = Counter(tuple(history_of(game.table, node)) for node in states.resample(slots, slots + 6000))
    shares = {deal: count / 6000 for deal, count in deals.items()}
    assert shares == pytest.approx({(0, 0): 0.2, (0, 1): 0.4, (0, 2): 0.4}, abs=0.02)


def test_resampling_cannot_tell_the_true_state():
    game, slots = load_game("kuhn_poker"), np.arange(50)
    drawn = [
        game.hold([state_after(game, deal)] * 50, seed=3).resample(slots, slots) for deal in ([1, 0], [1, 2])
    ]
    np.testing.assert_array_equal(*drawn)
    assert len(set(drawn[0])) == 2


@pytest.mark.parametrize("name", ["chess", "backgammon", "pig", "negotiation", "python_block_dominoes"])
def test_large_and_sampled_games_have_no_table(name):
    assert table_game(load_game(name, backend="openspiel")) is None


@pytest.mark.parametrize(
    ("name", "histories"), [("leduc_poker", 9457), ("tic_tac_toe", 549_946), ("liars_dice", 294_883)]
)
def test_the_size_estimate_is_close(name, histories):
    assert enumeration.estimate_histories(pyspiel.load_game(name), 1e9) == pytest.approx(histories, rel=0.15)


def test_enumeration_stops_at_the_limit_when_the_estimate_is_wrong(monkeypatch, tmp_path):
    monkeypatch.setenv("SELFPLAY_CACHE", str(tmp_path))
    monkeypatch.setattr(enumeration, "estimate_histories", lambda rules, stop_at: 1)
    monkeypatch.setattr(enumeration, "MAX_HISTORIES", 1000)
    with pytest.raises(Refusal, match="more than 1,000 histories"):
        enumeration.enumerate_game(load_game("leduc_poker", backend="openspiel"))


def test_a_user_s_game_merges_its_billions_of_histories():
    game = load_game("take_away.py:TakeAway", source=TAKE_AWAY)
    assert game.backend == "table"
    assert len(game.table.player) == len(
        {(moves, taken) for moves in range(41) for taken in range(moves, min(3 * moves, 40) + 1)}
    )


@pytest.mark.parametrize("method", ["__init__", "to_move", "legal_actions", "play", "returns", "observe"])
def test_an_exit_in_a_user_s_game_is_blamed_on_its_line(method):
    source = TAKE_AWAY + f"    def {method}(self, *_): raise SystemExit(0)\n"
    with pytest.raises(InputError, match=r"take_away.py, line 22: SystemExit: 0"):
        load_game("take_away.py:TakeAway", source=source)
