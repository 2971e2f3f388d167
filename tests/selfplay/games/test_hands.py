import numpy as np
import pyspiel
import pytest

from selfplay.games.notation.hands import hand_of, move_name


def after(game, *history):
    state = pyspiel.load_game(game).new_initial_state()
    for action in history:
        state.apply_action(action)
    return state


@pytest.mark.parametrize(
    ("state", "text", "moves"),
    [
        (after("kuhn_poker", 2, 0, 0, 1), "holds king; after check, bet; stakes 1 to 2", ["fold", "call"]),
        (
            after("leduc_poker", 1, 4, 2, 1, 0),
            "holds jack of hearts; board jack of spades; after raise, call; stakes 3 to 3",
            ["check", "raise"],
        ),
        (after("liars_dice", 2, 4, 0, 10), "dice 3; after one 1, two 5s", ["two 6s", "liar"]),
    ],
)
def test_a_hand_in_words(state, text, moves):
    assert hand_of(state, 0).describe(0) == text
    assert [move_name(state, action) for action in state.legal_actions()] == moves


@pytest.mark.parametrize(
    "game",
    [
        "kuhn_poker(players=3)",
        "leduc_poker",
        "leduc_poker(players=3,suit_isomorphism=True)",
        "liars_dice(numdice=2)",
    ],
)
def test_a_hand_says_what_the_information_state_does_and_stakes_are_what_is_lost(game):
    rng, described = np.random.default_rng(0), {}
    for _ in range(300):
        state = after(game)
        while not state.is_terminal():
            if (seat := state.current_player()) >= 0:
                hand = hand_of(state, seat)
                assert described.setdefault((seat, state.information_state_string()), hand) == hand
            state.apply_action(rng.choice(state.legal_actions()))
        for stake, outcome in zip(hand_of(state, 0).stakes, state.returns(), strict=False):
            assert outcome >= 0 or outcome == -stake
    assert len({(key[0], hand.describe(key[0])) for key, hand in described.items()}) == len(described)
