import numpy as np
import pyspiel
import pytest
from open_spiel.python import policy as openspiel_policy
from scipy.optimize import linprog

import evaluation
from evaluation import GameTree, NoExactValue
from evaluation.exact.forms import boards
from selfplay.errors import InputError
from selfplay.games import load_game
from selfplay.policies.policy import NetworkPolicy
from tests.evaluation.policies import FirstLegal, random_openspiel_policy, tree_of, untrained_model

GOOFSPIEL = "goofspiel(num_cards=3,imp_info=True,points_order=descending)"


def openspiel_nash_conv(rules, policy):
    return pyspiel.nash_conv(rules, openspiel_policy.python_policy_to_pyspiel_policy(policy))


@pytest.mark.parametrize(
    ("game", "nash_conv", "gains"),
    [
        ("kuhn_poker", 11 / 12, [0.375, 0.541667]),
        ("kuhn_poker(players=3)", 2.0625, [0.546875, 0.692708, 0.822917]),
        ("leduc_poker", 4.747222222222, [2.165625, 2.581597]),
        ("leduc_poker(players=3)", 12.611221340388, None),
        ("liars_dice", 1.561488646384, None),
        (GOOFSPIEL, 4 / 3, [2 / 3, 2 / 3]),
        ("matrix_rps", 0, [0, 0]),
        ("matrix_pd", 3, [1.5, 1.5]),
        ("tic_tac_toe", 1.919659391534, None),
        ("connect_four(rows=4,columns=4)", 1.913348162616, None),
    ],
)
def test_uniform_play_has_its_known_nash_conv(game, nash_conv, gains):
    tree = GameTree.from_game(game)
    assert evaluation.nash_conv(tree, tree.uniform_policy()) == pytest.approx(nash_conv, abs=1e-9)
    if gains:
        assert evaluation.gains(tree, tree.uniform_policy()) == pytest.approx(gains, abs=1e-6)


def test_best_response_values_in_tic_tac_toe():
    tree = tree_of("tic_tac_toe")
    values = evaluation.best_response(tree, tree.uniform_policy()).values
    assert values == pytest.approx([0.994792, 0.924868], abs=1e-6)


@pytest.mark.parametrize(
    ("game", "size"),
    [
        ("tic_tac_toe", "5,478 positions"),
        ("connect_four(rows=4,columns=4)", "161,029 positions"),
        ("connect_four(rows=4,columns=5)", "3,945,711 positions"),
    ],
)
def test_native_games_have_their_known_number_of_positions(game, size):
    assert GameTree.from_game(game).size == size


@pytest.mark.parametrize("game", ["kuhn_poker", "leduc_poker"])
def test_the_first_legal_action_is_exploited_by_two(game):
    tree = tree_of(game)
    assert evaluation.nash_conv(tree, tree.tabulate(FirstLegal(tree.game))) == pytest.approx(2, abs=1e-9)


@pytest.mark.parametrize(
    "game",
    [
        "kuhn_poker",
        "kuhn_poker(players=3)",
        "leduc_poker",
        "liars_dice(dice_sides=3)",
        GOOFSPIEL,
        "matrix_rps",
        "matrix_pd",
        "first_sealed_auction(max_value=4)",
        "tiny_hanabi",
        "coordinated_mp",
        "hex(board_size=2)",
        "connect_four(rows=2,columns=3,x_in_row=2)",
    ],
)
@pytest.mark.parametrize("seed", [0, 1])
def test_random_policies_agree_with_openspiel(game, seed):
    tree = GameTree.from_game(game, merge=False)
    rules = tree.game.openspiel.rules
    policy = random_openspiel_policy(rules, seed)
    ours = evaluation.nash_conv(tree, tree.tabulate(policy))
    assert ours == pytest.approx(openspiel_nash_conv(rules, policy), abs=1e-9)


@pytest.mark.parametrize(
    "game", ["kuhn_poker", "hex(num_rows=2,num_cols=3)", "connect_four(rows=3,columns=2,x_in_row=2)"]
)
def test_a_network_has_the_same_nash_conv_in_openspiel(game):
    tree = tree_of(game)
    policy = NetworkPolicy(tree.game, untrained_model(tree.game), greedy=False)
    rules = tree.game.openspiel.rules
    theirs = openspiel_nash_conv(rules, policy.to_openspiel().to_tabular())
    assert evaluation.nash_conv(tree, tree.tabulate(policy)) == pytest.approx(theirs, abs=1e-6)


def equilibrium(tree):
    """By linear programming over sequences that are found from pyspiel's states."""
    sequences, parents, leaves = [{None: 0}, {None: 0}], [{}, {}], []

    def walk(state, last, odds):
        if state.is_terminal():
            leaves.append((*last, odds * state.returns()[0]))
        elif state.is_chance_node():
            for action, probability in state.chance_outcomes():
                walk(state.child(action), last, odds * probability)
        else:
            player, name = state.current_player(), state.information_state_string()
            parents[player][name] = last[player]
            for action in state.legal_actions():
                number = sequences[player].setdefault((name, action), len(sequences[player]))
                walk(state.child(action), (number, last[1]) if player == 0 else (last[0], number), odds)

    walk(tree.game.openspiel.rules.new_initial_state(), (0, 0), 1.0)
    payoff = np.zeros([len(each) for each in sequences])
    for first, second, value in leaves:
        payoff[first, second] += value
    flows = []
    for numbers, parent in zip(sequences, parents, strict=True):
        flow, rows = (
            np.zeros((len(parent) + 1, len(numbers))),
            {name: row for row, name in enumerate(parent, 1)},
        )
        flow[0, 0] = 1
        for (name, _), number in list(numbers.items())[1:]:
            flow[rows[name], [number, parent[name]]] = 1, -1
        flows.append(flow)
    policy = {}
    for player, gain in enumerate([payoff, -payoff.T]):
        own, other = flows[player], flows[1 - player]
        plan = linprog(
            -np.eye(1, len(gain) + len(other), len(gain))[0],
            A_ub=np.hstack([-gain.T, other.T]),
            b_ub=np.zeros(gain.shape[1]),
            A_eq=np.hstack([own, np.zeros((len(own), len(other)))]),
            b_eq=np.eye(1, len(own))[0],
            bounds=[(0, None)] * len(gain) + [(None, None)] * len(other),
        ).x
        for (name, action), number in list(sequences[player].items())[1:]:
            policy.setdefault(name, {})[action] = max(plan[number], 1e-30)
    return {name: {a: w / sum(row.values()) for a, w in row.items()} for name, row in policy.items()}


@pytest.mark.parametrize(("game", "value"), [("kuhn_poker", -1 / 18), ("leduc_poker", -0.085606424)])
def test_an_equilibrium_has_the_game_value_and_no_gain(game, value):
    tree = tree_of(game)
    table = tree.tabulate(equilibrium(tree))
    assert evaluation.expected_returns(tree, table) == pytest.approx([value, -value], abs=1e-9)
    assert 0 <= evaluation.nash_conv(tree, table) < 1e-9


@pytest.mark.parametrize(
    ("game", "cause"),
    [
        ("goofspiel(num_cards=4)", "imperfect recall: at 1,056 of 6,056"),
        ("liars_dice_ir(dice_sides=4)", "imperfect recall"),
        ("dark_hex_ir(board_size=2)", "imperfect recall"),
        ("negotiation", "samples its chance"),
        ("chess", "more than 2,500,000 histories"),
        ("hearts", "more than 2,500,000 histories"),
        ("connect_four", "more than 24 cells"),
        ("gym:CartPole-v1", "does not list its states"),
    ],
)
def test_refusals_name_the_cause_and_what_can_be_had(game, cause):
    with pytest.raises(NoExactValue, match=f"{cause}.*lower bound"):
        GameTree.from_game(game)


def test_a_small_board_with_too_many_positions_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("SELFPLAY_CACHE", str(tmp_path))
    monkeypatch.setattr(boards, "MAX_TABLE_ENTRIES", 9000)
    with pytest.raises(NoExactValue, match="more than 1,000 positions"):
        GameTree.from_game(load_game("tic_tac_toe"))


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ([0, np.nan, 1], "NaN"),
        ([0, 0.4, 0.4], "sums to 0.8"),
        ([0.2, 0.4, 0.4], "0.2 on action 0, which is illegal"),
        ([0, 1.5, -0.5], "negative"),
    ],
)
def test_a_bad_row_is_refused_by_name(row, fault):
    tree = tree_of("leduc_poker")
    table = tree.uniform_policy()
    table[1] = row
    with pytest.raises(InputError, match=rf"Row 1 .*Observer: 1.*{fault}"):
        evaluation.nash_conv(tree, table)


def test_a_table_of_another_shape_is_refused():
    with pytest.raises(InputError, match=r"\(12, 2\), not \(12, 3\)"):
        evaluation.nash_conv(tree_of("kuhn_poker"), np.full((12, 3), 1 / 3))


def test_a_decision_that_the_rival_never_leads_to_has_no_best_move():
    tree = evaluation.GameTree.from_game("kuhn_poker")
    explanation = evaluation.Explanation(tree, np.tile([1.0, 0.0], (len(tree), 1)))
    for decision in map(explanation.decision, range(len(tree))):
        is_reached = "bet" not in decision.situation
        assert (decision.reached, any(choice.best for choice in decision.choices)) == (is_reached, is_reached)
