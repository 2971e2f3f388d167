"""Whole searches of games whose answers are known."""

import numpy as np
import pytest

from selfplay.games import TERMINAL, load_game
from selfplay.games.history import decision_after
from selfplay.masks import sample_actions
from selfplay.networks.runtimes.inference import Prediction
from selfplay.search import Searcher, SearchPolicy, SearchSettings
from selfplay.search.tree.searcher import bytes_per_tree
from tests.selfplay.planted import RULES, Planted, evaluator, mean_value, search, three_choices, to

every_rule = pytest.mark.parametrize("kind", RULES)
UNIFORM_PLAY = {0: 1 / 8, 2: 1 / 4, 6: 1 / 2}


def analyze(name, history, kind, simulations=200, backend="auto"):
    game = load_game(name, backend)
    policy = SearchPolicy(game, None, SearchSettings(kind=kind, simulations=simulations))
    analysis = policy.analyze(game.hold([decision_after(game.openspiel.rules, history)]), np.arange(1))
    return type(analysis)(*(column[0] for column in analysis))


@every_rule
def test_one_move_that_wins(kind):
    game = Planted({0: (0, {0: to(1, 1)})})
    searcher, found = search(game, evaluator(game), kind, 5)
    assert mean_value(searcher).tolist() == found.value[0].tolist() == [1]


@every_rule
@pytest.mark.parametrize("simulations", [1, 2, 7])
def test_the_first_of_two_players_always_wins(kind, simulations):
    moves = {0: (0, {0: to(1, 1, -1), 1: to(1, 1, -1)}), 1: (1, {0: to(2, 0, 0), 1: to(2, 0, 0)})}
    game = Planted(moves, players=2, low=-1)
    searcher, _ = search(game, evaluator(game), kind, simulations)
    assert mean_value(searcher).tolist() == [1, -1]
    assert searcher.trees.nodes["n"][0, 0] == simulations


@every_rule
def test_search_lifts_the_value_above_that_of_uniform_play(kind):
    game = three_choices()
    searcher, found = search(game, evaluator(game, lambda state: UNIFORM_PLAY.get(state, 0)), kind, 200)
    assert searcher.trees.nodes["value"][0, 0] == 1 / 8
    assert mean_value(searcher)[0] > 0.45  # sequential halving splits its visits between the last two actions
    assert (found.action[0], found.value[0, 0] > 0.7) == (1, True)


@every_rule
@pytest.mark.parametrize("q_range", ["bounds", "tree"])
def test_a_row_is_searched_as_it_would_be_alone(kind, q_range):
    game = three_choices()
    evaluate = evaluator(game, lambda state: UNIFORM_PLAY.get(state, 0))
    _, alone = search(game, evaluate, kind, 30, q_range=q_range)
    _, beside = search(game, evaluate, kind, 30, starts=(0, 6, 1, 2), q_range=q_range)
    np.testing.assert_array_equal(alone.policy[0], beside.policy[0])
    np.testing.assert_array_equal(alone.value[0], beside.value[0])


@every_rule
def test_illegal_actions_change_nothing(kind):
    narrow, wide = three_choices(), three_choices(actions=(2, 5), width=9)
    _, expected = search(narrow, evaluator(narrow), kind, 40)
    _, found = search(wide, evaluator(wide), kind, 40)
    np.testing.assert_array_equal(found.policy[0, [2, 5]], expected.policy[0])
    assert np.count_nonzero(found.policy) == 2


@every_rule
def test_chance_is_sampled_by_its_probabilities(kind):
    lottery = [(0.2, 1, (0,)), (0.8, 2, (0,))]
    moves = {0: (0, {0: lottery, 1: to(9, 0.5)}), 1: (0, {0: to(9, 1)}), 2: (0, {0: to(9, 0)})}
    game = Planted(moves)
    assert search(game, evaluator(game), kind, 300)[1].action[0] == 1
    game = Planted({**moves, 0: (0, {0: lottery})})
    searcher, _ = search(game, evaluator(game), kind, 1000)
    assert mean_value(searcher)[0] == pytest.approx(0.2, abs=0.04)
    assert searcher.trees.used_nodes[0] == 5  # equal draws share a node


@every_rule
def test_each_of_three_players_follows_their_own_value(kind):
    moves = {
        0: (0, {0: to(1, 0, 0, 0), 1: to(9, 0.5, 0, 0)}),
        1: (2, {0: to(9, 1, 0, 0.1), 1: to(9, 0, 1, 0.9)}),
    }
    game = Planted(moves, players=3)
    assert search(game, evaluator(game), kind, 200)[1].action[0] == 1


@every_rule
def test_the_only_winning_move_in_hex(kind):
    rules = load_game("hex(board_size=3)").openspiel.rules

    def minimax(state):
        if state.is_terminal():
            return state.returns()[0]
        return (min if state.current_player() else max)(
            minimax(state.child(move)) for move in state.legal_actions()
        )

    history = [0, 1, 5, 3]
    state = decision_after(rules, history)
    (winning,) = (move for move in state.legal_actions() if minimax(state.child(move)) == 1)
    assert analyze("hex(board_size=3)", history, kind, 600).policy[winning] > 0.6


@every_rule
@pytest.mark.parametrize("seat", [0, 1])
def test_search_beats_random_play_at_hex(kind, seat):
    game, rng = load_game("hex(board_size=3)"), np.random.default_rng(0)
    policy = SearchPolicy(game, None, SearchSettings(kind=kind, simulations=64))
    states, live, wins = game.states(100), np.arange(100), 0
    states.reset(live)
    for turn in range(9):
        weights = policy.probabilities(states, live) if turn % 2 == seat else states.observe(live).mask
        step = states.step(live, sample_actions(weights, rng))
        wins += (step.rewards[:, seat] == 1).sum()
        live = live[step.player != TERMINAL]
    assert wins > 70


@every_rule
@pytest.mark.parametrize("backend", ["native", "openspiel"])
def test_tic_tac_toe_takes_its_win(kind, backend):
    assert analyze("tic_tac_toe", [0, 3, 1, 4], kind, backend=backend).action == 2


@every_rule
def test_a_player_who_moves_twice(kind):
    name, history = "dots_and_boxes(num_rows=1,num_cols=3)", [0, 3, 6, 1, 4]
    assert analyze(name, history, kind, 2000).action == 7
    rules = load_game(name).openspiel.rules
    assert (
        decision_after(rules, [*history, 7]).current_player()
        == decision_after(rules, history).current_player()
    )


def searched(name, history, evaluate=None, **settings):
    game = load_game(name)
    searcher = Searcher(game, SearchSettings(**settings), 1)
    states = game.hold([decision_after(game.openspiel.rules, history)])
    return searcher, searcher.search(states, np.arange(1), evaluate or evaluator(game), explore=True)


@every_rule
def test_no_node_expands_a_full_column(kind):
    def loves_column_3(features):
        return Prediction(
            np.tile(np.float32([0, 0, 0, 9, 0, 0, 0]), (len(features), 1)),
            np.zeros((len(features), 2), np.float32),
        )

    searcher, _ = searched("connect_four", [3] * 5, loves_column_3, kind=kind, simulations=200)
    nodes, edges = searcher.trees.nodes[0, : searcher.trees.used_nodes[0]], searcher.trees.edges[0]
    stones = [5]
    for node in nodes[1:]:
        stones.append(stones[node["parent"]] + (edges[node["edge"]]["action"] == 3))
    assert max(stones) == 6
    for node, count in zip(nodes, stones, strict=True):
        actions = searcher.trees.moves["action"][0, node["first_edge"] :][: node["edges"]]
        assert node["player"] == TERMINAL or (3 in actions) == (count < 6)


@every_rule
@pytest.mark.parametrize("favourite", [4, 0])
def test_a_huge_logit_leaves_a_finite_distribution(kind, favourite):
    def evaluate(features):
        logits = np.zeros((len(features), 9), np.float32)
        logits[:, favourite] = 1000
        return Prediction(logits, np.zeros((len(features), 2), np.float32))

    _, found = searched("tic_tac_toe", [4], evaluate, kind=kind)
    assert (found.policy.sum(), found.policy[0, 4]) == (pytest.approx(1), 0)
    assert np.isfinite(found.value).all()


@every_rule
@pytest.mark.parametrize("backend", ["table", "openspiel"])
def test_search_does_not_peek_at_the_other_card(kind, backend):
    against_jack, against_king = (analyze("kuhn_poker", [1, card], kind, backend=backend) for card in (0, 2))
    np.testing.assert_array_equal(against_jack.policy, against_king.policy)
    assert abs(against_jack.value[0]) < 1


def test_tree_memory_follows_the_legal_moves():
    searcher, _ = searched("chess", [], simulations=100)
    assert searcher.trees.edges.shape[1] < 3 * 4672  # not 100 times the actions
    assert searcher.trees.edges.nbytes < bytes_per_tree(load_game("chess"), searcher.settings)


def test_a_game_played_for_score_scales_q_by_the_tree():
    searcher, _ = searched("2048", [0, 2], simulations=32)
    low, high = searcher.trees.q_range[0] * searcher.spec.utility_scale
    assert 0 < high - low < 100


@pytest.mark.parametrize("kind", RULES)
def test_a_prior_temperature_searches_as_smaller_logits_would(kind):
    def found(divisor, temperature):
        def evaluate(features):
            logits = features @ np.random.default_rng(0).normal(size=(features.shape[1], 7))
            return Prediction(np.float32(logits / divisor), np.zeros((len(features), 2), np.float32))

        game = load_game("connect_four")
        searcher = Searcher(game, SearchSettings(kind=kind, prior_temperature=temperature), 1)
        return searcher.search(game.states(1), np.arange(1), evaluate, explore=False).policy

    np.testing.assert_array_equal(found(1, 2), found(2, 1))
    assert not np.allclose(found(1, 2), found(1, 1))
