import dataclasses

import numpy as np
import pytest

from selfplay.errors import InputError
from selfplay.games import load_game
from selfplay.games.conformance import check_game


@pytest.mark.parametrize(
    ("name", "backend"),
    [
        ("tic_tac_toe", "native"),
        ("connect_four", "native"),
        ("hex(board_size=5)", "native"),
        ("othello", "native"),
        ("kuhn_poker(players=3)", "table"),
        ("leduc_poker", "table"),
        ("catch", "table"),
        ("leduc_poker", "openspiel"),
        ("pig(winscore=10)", "openspiel"),
        ("goofspiel(num_cards=4,imp_info=True)", "openspiel"),
        ("backgammon", "native"),
        ("go(board_size=5)", "native"),
        ("phantom_ttt", "native"),
        ("dark_hex", "openspiel"),
        ("gym:CartPole-v1", "auto"),
        ("gym:Taxi-v4", "auto"),
    ],
)
def test_our_games_conform(name, backend):
    game = load_game(name, backend=backend)
    assert backend in ("auto", game.backend)
    check_game(game, games=4)


def tampered(method, change):
    game = load_game("tic_tac_toe", backend="openspiel")
    make_states = game.states

    def states(count, seed=0):
        pool = make_states(count, seed)
        honest = getattr(pool, method)
        setattr(pool, method, lambda *args, **kwargs: change(honest(*args, **kwargs)))
        return pool

    game.states = states
    return game


@pytest.mark.parametrize(
    ("method", "change", "message"),
    [
        ("observe", lambda seen: seen._replace(mask=seen.mask.astype(np.uint8)), "mask should be bool"),
        ("observe", lambda seen: seen._replace(mask=seen.mask & False), "no action is legal"),
        ("observe", lambda seen: seen._replace(features=seen.features * 0), "end with the player to move"),
        ("step", lambda step: step._replace(rewards=step.rewards * np.nan), "rewards is not finite"),
        ("step", lambda step: step._replace(rewards=step.rewards * 2), "outside the stated range"),
        ("step", lambda step: step._replace(player=step.player * 0), "name different players"),
        ("step", lambda step: 1 / 0, r"(?s)ZeroDivisionError.*lead there: \d$"),
    ],
)
def test_planted_faults_are_found(method, change, message):
    with pytest.raises(InputError, match=message):
        check_game(tampered(method, change))


def test_a_game_that_outlasts_its_stated_length_is_shown_move_by_move():
    game = tampered("step", lambda step: step)
    game.spec = dataclasses.replace(game.spec, max_length=3)
    with pytest.raises(InputError, match=r"(?s)not over after its stated 3 moves.*: \d \d \d$"):
        check_game(game)
