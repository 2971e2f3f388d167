"""Gambit's files, written in every way that its manual allows, against a brute force over pure strategies."""

import itertools
import math
import random
from fractions import Fraction
from pathlib import Path

import numpy as np
import pyspiel
import pytest
from open_spiel.python.algorithms.gambit import export_gambit

import evaluation
from evaluation import GameTree, NoExactValue
from selfplay.errors import InputError
from selfplay.games import enumeration, load_game
from selfplay.games.openspiel.gambit import extensive

INPUTS = Path(__file__).parents[2] / "inputs"
LABELS = ["", "", "a", "b", 'say \\"no\\"', "}", "{ 1, 2 }", "été", "two\nlines", "#1"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SELFPLAY_CACHE", str(tmp_path / "cache"))


def saved(text, name="game.efg", **how):
    Path(name).write_text(text, **{"encoding": "utf-8"} | how)
    return f"{name[-3:]}_game(filename={name})"


def uniform_nash_conv(game):
    tree = GameTree.from_game(game)
    return evaluation.nash_conv(tree, tree.uniform_policy())


class Spelling:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.players = self.rng.randint(1, 4)

    def label(self):
        return f'"{self.rng.choice(LABELS)}"'

    def maybe(self, *words):
        return list(words) if self.rng.random() < 0.5 else []

    def number(self, value):
        """For a multiple of 1/8, which decimals give exactly."""
        forms = [str(value), f"{float(value):f}", f"{float(value):e}", f"{value * 8 * 10**12}/{8 * 10**12}"]
        return self.rng.choice([*forms, str(float(value)).removeprefix("0")])

    def payoffs(self):
        return [Fraction(self.rng.randint(-40, 40), 8) for _ in range(self.players)]

    def listed(self, payoffs):
        return self.rng.choice([" ", ", ", ",", " , "]).join(map(self.number, payoffs))

    def header(self, start):
        names = [self.label() for _ in range(self.players)]
        return [start, self.rng.choice("RD"), self.label(), "{", *names, "}"]

    def save(self, words, name):
        text = "".join(word + self.rng.choice([" ", "\n", "\t", "  \n\n"]) for word in words)
        encoding, newline = self.rng.choice(["utf-8", "utf-8-sig", "cp1252"]), self.rng.choice(["\n", "\r\n"])
        return saved(self.rng.choice([text, text.rstrip()]), name, encoding=encoding, newline=newline)


class RandomTree(Spelling):
    """A node is its payoffs, its information set or chance's odds, and its children."""

    def __init__(self, seed):
        super().__init__(seed)
        self.words = self.header("EFG 2") + self.maybe('"A comment\nt \\"on\\" two lines"')
        self.fresh = iter(self.rng.sample(range(1, 10_000), 1000))
        self.sets, self.outcomes = {}, []
        self.root = self.grow(0, [()] * self.players)

    def grow(self, depth, remembered):
        rng = self.rng
        if depth == 4 or rng.random() < 0.15 * depth:
            self.words += ["t", self.label()]
            return self.outcome(0.9), None, []
        if rng.random() < 0.3:
            odds = rng.choice([(1, 7), (4, 4), (0, 8), (2, 0, 6), (8,)])
            actions = [word for each in odds for word in (self.label(), self.number(Fraction(each, 8)))]
            self.words += ["c", self.label(), *self.declare(odds, actions)]
            return self.outcome(0.3), odds, [self.grow(depth + 1, remembered) for _ in odds]
        player = rng.randrange(self.players)
        # Nodes share an information set only after the same moves of the player's own: perfect recall.
        known = f"{player}:{remembered[player]}:{rng.choice('xxy')}".replace("'", "")
        count = random.Random(known).choice([1, 2, 2, 2, 3])
        actions = [self.label() for _ in range(count)]
        self.words += ["p", self.label(), str(player + 1), *self.declare(known, actions)]
        payoffs, children = self.outcome(0.3), []
        for action in range(count):
            later = [*remembered[:player], (known, action), *remembered[player + 1 :]]
            children.append(self.grow(depth + 1, later))
        return payoffs, known, children

    def declare(self, key, actions):
        if key not in self.sets:
            self.sets[key] = [str(next(self.fresh)), f'"{key}"', "{", *actions, "}"]
            return self.sets[key]
        return self.sets[key][:1] + self.maybe(*self.sets[key][1:])

    def outcome(self, likelihood):
        if self.rng.random() > likelihood:
            self.words.append("0")
            return [0] * self.players
        if self.outcomes and self.rng.random() < 0.3:
            number, name, payoffs = self.rng.choice(self.outcomes)
            self.words += [number, *self.maybe(name, "{" + self.listed(payoffs) + "}")]
            return payoffs
        self.outcomes.append(outcome := (str(next(self.fresh)), self.label(), self.payoffs()))
        self.words += [*outcome[:2], "{", self.listed(outcome[2]), "}"]
        return outcome[2]

    def value(self, node, policy, player):
        payoffs, key, children = node
        weights = [each / 8 for each in key] if isinstance(key, tuple) else policy.get(key, [])
        below = zip(weights, children, strict=True)
        return float(payoffs[player]) + sum(w * self.value(child, policy, player) for w, child in below if w)


@pytest.mark.parametrize("seed", range(40))
def test_a_random_tree_has_the_gains_of_a_brute_force(seed):
    game, rng = RandomTree(seed), np.random.default_rng(seed)
    policy = {key: rng.dirichlet([1] * len(words[3:-1])) for key, words in game.sets.items() if ":" in key}
    expected = []
    for player in range(game.players):
        own = [key for key in policy if key.startswith(f"{player}:")]
        pure = itertools.product(*(np.eye(len(policy[key])) for key in own))
        best = max(game.value(game.root, policy | dict(zip(own, each, strict=True)), player) for each in pure)
        expected.append(best - game.value(game.root, policy, player))

    def plays(state):
        name = state.information_state_string().split("-", 3)[3]
        return dict(zip(state.legal_actions(), policy.get(name, [1]), strict=True))

    tree = GameTree.from_game(game.save(game.words, "a game, v2 (copy).efg"))
    assert evaluation.gains(tree, tree.tabulate(plays)) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(30))
def test_a_random_strategic_game_has_the_gains_of_a_brute_force(seed):
    game = Spelling(seed)
    counts = [game.rng.randint(1, 3) for _ in range(game.players)]
    outcomes = [[0] * game.players] + [game.payoffs() for _ in range(6)]
    # The first player's strategy changes fastest.
    profiles = {each[::-1]: game.rng.randrange(7) for each in itertools.product(*map(range, counts[::-1]))}
    named = [word for count in counts for word in ("{", *(game.label() for _ in range(count)), "}")]
    words = [
        *game.header("NFG 1"),
        "{",
        *game.rng.choice([named, map(str, counts)]),
        "}",
        *game.maybe('"Note"'),
    ]
    if seed % 2:
        words += ["{", *(f"{{ {game.label()} {game.listed(each)} }}" for each in outcomes[1:]), "}"]
        words += map(str, profiles.values())
    else:
        words += [game.number(payoff) for number in profiles.values() for payoff in outcomes[number]]

    expected = []
    for player, count in enumerate(counts):
        means = [
            sum(outcomes[number][player] for profile, number in profiles.items() if profile[player] == own)
            * Fraction(count, math.prod(counts))
            for own in range(count)
        ]
        expected.append(float(max(means) - sum(means) / count))
    tree = GameTree.from_game(game.save(words, "game.nfg"))
    assert evaluation.gains(tree, tree.uniform_policy()) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("game", "nash_conv"),
    [
        ("efg_game(filename={}/blank_labels.efg)", 0.5),
        ("efg_game(filename={}/sides.efg)", 0.5),
        ("misere(game=efg_game(filename={}/blank_labels.efg))", 0.5),
        ("nfg_game(filename={}/outcomes.nfg)", 0.25),
        ("repeated_game(stage_game=nfg_game(filename={}/outcomes.nfg),num_repetitions=2)", 0.5),
    ],
)
def test_known_files(game, nash_conv):
    assert uniform_nash_conv(game.format(INPUTS)) == pytest.approx(nash_conv)


def test_kuhn_poker_as_openspiel_exports_it():
    assert uniform_nash_conv(saved(export_gambit(pyspiel.load_game("kuhn_poker")))) == pytest.approx(11 / 12)


EFG = 'EFG 2 R "" { "A" "B" }\n'
NFG = 'NFG 1 R "" { "A" "B" }\n'
PICK = 'p "" 1 1 "" { "l" "r" } 0\nt "" 1 "" { 3 0 }\nt "" 0\n'
HALVES = 'c "" 1 "" { "a" 1/2 "b" 1/2 } 0\n'


@pytest.mark.parametrize(
    ("body", "nash_conv"),
    [
        (PICK.replace('t "" 0', 't "" 1 "" { 1 0 }'), 1),
        (PICK.replace('t "" 1', 't "" 0'), 1.5),
        (PICK.replace('t "" 1', 't "" -1'), 1.5),
        (PICK.replace("} 0", "} 7"), 1.5),
        (HALVES + 't "" 0 c "" 1 "" { "x" 1/4 "y" 3/4 } 0 t "" 0 ' + PICK, 0.5625),
    ],
)
def test_what_is_given_in_place_wins_over_its_number(body, nash_conv):
    assert uniform_nash_conv(saved(EFG + body)) == pytest.approx(nash_conv)


@pytest.mark.parametrize(
    ("body", "nash_conv"),
    [
        ('t "" 0', 0),
        ('c "" 1 "" { "" 1 "" 0 } 0 t "" 0 ' + PICK, 0),
        ('c "" 1 "" { "" .333333 "" .333333 "" .333333 } 0 t "" 0 t "" 0 ' + PICK, 0.5),
    ],
)
def test_games_with_no_choice_and_rounded_thirds(body, nash_conv):
    assert uniform_nash_conv(saved(EFG + body)) == pytest.approx(nash_conv, abs=1e-12)


def test_an_edited_file_is_another_game():
    before = load_game(saved(EFG + PICK))
    after = load_game(saved(EFG + PICK.replace("3", "5")))
    assert [uniform_nash_conv(game) for game in (before, after)] == [1.5, 2.5]
    with pytest.raises(InputError, match="different games"):
        before.spec.check_same_files(after.spec)


def test_a_file_too_wide_for_a_network_still_has_its_figure(monkeypatch):
    """Each information set has labels of its own, and takes a feature."""
    monkeypatch.setattr(extensive, "MOST_LABELLED_CELLS", 1000)
    monkeypatch.setattr(enumeration, "MAX_ROW_BYTES", 5000)
    picks = [PICK.replace('1 1 "" { "l" "r"', f'1 {n} "" {{ "l{n}" "r{n}"') for n in range(1, 51)]
    game = saved(EFG + 'c "" 1 "" {' + ' "" 1/50' * 50 + "} 0\n" + "".join(picks))
    assert uniform_nash_conv(game) == pytest.approx(1.5)


def test_a_player_who_forgets_gets_no_figure():
    again = 'p "" 1 2 "" { "l" "r" } 0 t "" 0 t "" 1 "" { 1 1 } '
    with pytest.raises(NoExactValue, match="imperfect recall"):
        GameTree.from_game(saved(EFG + 'p "" 1 1 "" { "l" "r" } 0 ' + again * 2))


@pytest.mark.parametrize(
    ("text", "line", "reason"),
    [
        ("", 1, "starts with EFG"),
        ("\n\nplayer,payoff", 3, "starts with EFG"),
        (NFG, 1, "Load it with nfg_game"),
        ('EFG 3 R "" { "A" }', 1, "the version, 2"),
        ('EFG 2 R "" { }', 1, "no players"),
        ("E\0F\0G\0", 1, "not UTF-8"),
        (EFG + '"an open\ncomment', 2, "never closed"),
        (EFG + PICK[:-7], 3, "expected a node .* the file ends"),
        (EFG + PICK + 't "" 0', 5, "the tree, which is complete"),
        (EFG + PICK.replace("1 1", "3 1"), 2, "no player 3"),
        (EFG + PICK.replace("3 0", "3"), 3, "each of 2 players, not 1"),
        (EFG + PICK.replace("3 0", "3,5 0,5"), 3, "each of 2 players, not 4"),
        (EFG + PICK.replace("3 0", "nan 0"), 3, "a payoff.* found 'nan'"),
        (EFG + PICK.replace("3 0", "1/0 0"), 3, "not a finite number"),
        (EFG + PICK.replace("3 0", "1e999 0"), 3, "not a finite number"),
        (EFG + PICK.replace('t "" 0', 't "" 2'), 4, "outcome 2 is new here"),
        (
            EFG + HALVES + PICK.replace('t "" 0', 't "" 1 "" { 0 0 }') + 't "" 1',
            6,
            "1 has had several meanings",
        ),
        (EFG + HALVES + 'c "" 1 "" { "" 1 } 0 c "" 1 0', 3, "chance has had several meanings"),
        (EFG + PICK.replace("} 0", "} 1"), 3, "used before it had payoffs"),
        (EFG + 'p "" 1 1 0', 2, "information set 1 of player 1 is new here"),
        (EFG + 'p "" 1 1 "" { } 0', 2, "no actions"),
        (EFG + 'p "" 1 1 "" { "l" } 0\n' + PICK, 3, "had other actions"),
        (EFG + 'c "" 1 "" { "a" 0.5 "b" 0.4 } 0', 2, "sum to 0.9, not 1"),
        (EFG + 'c "" 1 "" { "a" 1.5 "b" -0.5 } 0', 2, "negative probability"),
        (EFG + 'c "" 1 "" { "" 1 } 0\n' * 5001 + PICK, 5003, "limit of 5,000"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_broken_tree_is_refused_with_its_line(text, line, reason, capfd):
    with pytest.raises(InputError, match=f"^game.efg, line {line}: .*{reason}"):
        load_game(saved(text))
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ("body", "line", "reason"),
    [
        ("{ 2 }", 2, "2 players, but strategies for 1"),
        ("{ 2 0 }", 2, "player 2 has no strategy"),
        ("{ 1 2 }\n1 2 3", 3, "payoff 4 of 4.* the file ends"),
        ("{ 1 2 }\n1 2 x 4", 3, "payoff 3 of 4.* found 'x'"),
        ("{ 1 2 }\n1 2 3 4\n5", 4, "the end of the file"),
        ("{ 99999999 99999999 }\n1", 3, "payoff 2 of"),
        ('{ 1 2 }\n{ { "" 1 2 } }\n1 2', 4, "no outcome 2"),
    ],
)
def test_a_broken_strategic_game_is_refused_with_its_line(body, line, reason):
    with pytest.raises(InputError, match=f"^game.nfg, line {line}: .*{reason}"):
        load_game(saved(NFG + body, "game.nfg"))


@pytest.mark.parametrize(
    ("game", "reason"),
    [
        ("efg_game(filename=gone.efg)", "gone.efg: No such file"),
        ("misere(game=nfg_game(filename=.))", "Is a directory"),
        ("bargaining(instances_file=gone.txt)", "gone.txt: No such file"),
        ("efg_game", "needs a file"),
        ("sides.efg", r"efg_game\(filename=sides.efg\)"),
    ],
)
def test_a_missing_file_is_refused_in_words(game, reason):
    with pytest.raises(InputError, match=reason):
        load_game(game)
