"""What AlphaZero chooses for a job that gives only its game and its limit."""

import numpy as np
import pytest

from cluster.jobs.loading import load_job
from evaluation.sampled.matches import play_match
from learner import AlphaZero, AlphaZeroSettings
from learner.algorithms.alphazero.resignation import PlayedForScore
from learner.algorithms.alphazero.survey import survey
from learner.budget import Budget
from learner.recipe import Recipe
from learner.training.local import LocalTraining
from learner.training.schedule import Limits
from selfplay.games import load_game
from selfplay.networks.settings import NetworkSettings
from selfplay.policies.policy import UniformPolicy
from tests.learner.helpers import policy_of

GO = "go(board_size=7,komi=8.5)"
PLACING = """
import numpy as np

class Placing:
    players, actions, max_moves, return_range, hidden_information = 2, 49, 30, (-1, 1), False

    def __init__(self):
        self.stones, self.count = np.zeros((2, 7, 7), np.float32), 0

    def to_move(self):
        return self.count % 2 if self.count < 30 else None

    def legal_actions(self):
        return [action for action in range(49) if not self.stones[(slice(None), *self.cell(action))].any()]

    def cell(self, action):
        return divmod(action * STRIDE % 49, 7)

    def play(self, action):
        self.stones[(self.to_move(), *self.cell(action))] = 1
        self.count += 1

    def observe(self, player):
        return self.stones

    def returns(self):
        return [0, 0]
"""


def designed(game, seconds=600, cores=1, algorithm=AlphaZero, **given):
    recipe = Recipe(
        load_game(game), Budget(Limits(seconds=seconds), cores), {"algorithm": {}, "network": {}} | given
    )
    algorithm.design(recipe)
    return AlphaZeroSettings(**recipe.sections["algorithm"]), NetworkSettings(**recipe.sections["network"])


@pytest.mark.parametrize(
    ("game", "kind"),
    [
        (GO, "boardnet"),
        ("hex(board_size=9)", "boardnet"),
        ("hex(board_size=5)", "mlp"),
        ("othello", "mlp"),
        ("connect_four", "mlp"),
        ("checkers", "mlp"),
    ],
)
def test_convolutions_are_for_large_boards_with_many_open_cells(game, kind):
    assert designed(game)[1].kind == kind


@pytest.mark.parametrize(("stride", "places"), [(1, True), (5, False)])
def test_actions_that_count_the_cells_in_another_order_do_not_suit_a_boardnet(stride, places):
    game = load_game("./placing.py:Placing", source=PLACING.replace("STRIDE", str(stride)))
    assert survey(game).places_on_cells is places


@pytest.mark.parametrize("game", [GO, "connect_four"])
def test_the_network_and_the_search_grow_with_the_time_and_the_cores(game):
    def size(seconds, cores):
        settings, network = designed(game, seconds, cores)
        return (network.first_width or network.width), settings.search.simulations

    short, long, wide = size(3, 1), size(3600, 1), size(3600, 64)
    assert short[0] < long[0] < wide[0] and short[1] < long[1] <= wide[1]
    assert size(900, 4) == long


@pytest.mark.parametrize(
    ("game", "looks"),
    [("othello", True), ("connect_four", True), ("ultimate_tic_tac_toe", True), ("checkers", False)],
)
def test_search_looks_for_sudden_wins_where_that_is_cheap_or_they_are_common(game, looks):
    recipe = Recipe(load_game(game), Budget(Limits(steps=1000)), {"algorithm": {"find_symmetries": False}})
    AlphaZero.design(recipe)
    assert recipe.get("algorithm.search.look_ahead", False) is looks


def test_a_game_that_is_played_to_a_count_learns_the_count_and_resigns():
    settings, _ = designed(GO)
    assert settings.final_targets.keys() == {"ownership", "score"} and settings.resign_at
    settings, _ = designed(GO, network={"kind": "./net.py:Net"})
    assert not (settings.final_targets or settings.resign_at)


def test_a_subclass_gets_no_heads_or_symmetries_that_its_own_methods_know_nothing_of():
    class Mine(AlphaZero):
        def columns(self):
            raise NotImplementedError

    settings, _ = designed(GO, algorithm=Mine)
    assert not (settings.final_targets or settings.resign_at)
    assert designed("pentago")[0].find_symmetries
    assert not designed("pentago", algorithm=Mine)[0].find_symmetries


def test_the_network_is_sized_for_the_games_that_the_learner_and_the_search_allow():
    def width(cores, learner_cores, simulations=16):
        budget = Budget(Limits(seconds=600), cores, learner_cores)
        recipe = Recipe(load_game(GO), budget, {"algorithm": {"search": {"simulations": simulations}}})
        AlphaZero.design(recipe)
        return recipe.get("network.width")

    assert width(3, 1, simulations=800) < width(3, 1) == width(1000, 1) < width(1000, 32)


def test_a_move_that_is_tried_in_a_playout_is_scored_like_one_that_is_played():
    game, first, others = load_game(GO), np.arange(1), np.arange(1, 2)
    states = PlayedForScore(game).states(2)
    states.reset(first)
    states.step(first, passing := np.array([49]))
    tried, played = (step(first, passing, others).rewards for step in (states.try_endings, states.step))
    assert np.array_equal(tried, played) and abs(played[0, 0]) < 1


def test_a_subclass_with_its_own_optimiser_keeps_the_rates_of_adam():
    class Mine(AlphaZero):
        def optimizer(self, network, parameters):
            raise NotImplementedError

    assert designed("connect_four")[0].optimizer == "muon_adam"
    assert designed("connect_four", algorithm=Mine)[0].optimizer == "adam"


def test_a_game_from_openspiel_gets_its_symmetries_and_is_learned_within_a_few_updates():
    loaded = load_job({"game": "breakthrough(rows=6,columns=4)", "stop": {"steps": 120}})
    assert len(loaded.algorithm.observations.symmetries.actions) == 2
    training = LocalTraining(loaded.algorithm)
    training.learner.set_limits(loaded.job.stop.limits)
    assert play_match(policy_of(training.train(120)), UniformPolicy(loaded.game), 200).score.value > 0.8
