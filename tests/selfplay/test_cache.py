import base64
import random
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from cluster.runs.code.environment_files import laid_out
from evaluation.exact.compiled_game import NoExactValue
from evaluation.exact.tree import GameTree
from selfplay.cache import Refusal, cache_folder, cached, is_self_contained
from selfplay.games import enumeration, load_game
from tests.evaluation.exact.test_odd_games import uniform_nash_conv

ROOT = Path(__file__).parents[2]
PAY = (ROOT / "tests/inputs/stale-figure/pay.py").read_text()
PURE_PAY = PAY.replace("import json", "import numpy as np\nPAY = 1").split(
    'PAY = json.load(open("pay.json"))'
)
COMPILED_PAY = """\
import numpy as np

class Pay:
    players = actions = max_moves = 2
    return_range, hidden_information, compiled = (-10, 10), False, True

    def __init__(self):
        self.moves, self.ones, self.pay = 0, 0, int(np.loadtxt("pay.json"))

    def to_move(self):
        return None if self.moves == 2 else self.moves

    def legal_actions(self):
        return range(2)

    def play(self, action):
        self.moves, self.ones = self.moves + 1, self.ones + action

    def returns(self):
        paid = self.pay * (self.moves == 2 and self.ones == 0)
        return [paid, -paid]

    def observe(self, player):
        return [self.moves, self.ones]
"""


def flip_a_byte(content, rng):
    at = rng.randrange(len(content))
    return content[:at] + bytes([content[at] ^ 1 << rng.randrange(8)]) + content[at + 1 :]


def zero_a_stretch(content, rng):
    start = rng.randrange(len(content) // 2)
    return content[:start] + bytes(len(content) // 2) + content[start + len(content) // 2 :]


def truncate(content, rng):
    return content[: rng.randrange(len(content))]


DAMAGES = [flip_a_byte, zero_a_stretch, truncate]


class Pair(NamedTuple):
    left: np.ndarray
    right: np.ndarray


@pytest.fixture
def builds(monkeypatch, tmp_path):
    monkeypatch.setenv("SELFPLAY_CACHE", str(tmp_path / "cache"))
    return []


def fetch(builds, key="key"):
    return cached(Pair, key, lambda: builds.append(key) or Pair(np.arange(5), np.zeros((0, 2))))


def test_each_key_is_built_once(builds):
    np.testing.assert_equal(tuple(fetch(builds)), tuple(fetch(builds)))
    fetch(builds, "other")
    assert builds == ["key", "other"]


def test_writing_to_a_result_leaves_the_cache_alone(builds):
    fetch(builds)
    fetch(builds).left[0] = 9
    assert fetch(builds).left[0] == 0


def test_a_refusal_is_remembered(builds):
    def refuse():
        builds.append("tried")
        raise Refusal("too large")

    for _ in range(2):
        with pytest.raises(Refusal, match=r"^too large$"):
            cached(Pair, "key", refuse)
    assert builds == ["tried"]


@pytest.mark.parametrize("kept", [0, 20, 140])
def test_a_damaged_entry_is_built_again(builds, tmp_path, kept):
    fetch(builds)
    (file,) = tmp_path.glob("cache/*/left.npy")
    file.write_bytes(file.read_bytes()[:kept])
    assert [fetch(builds).left.sum() for _ in range(2)] == [10, 10]
    assert len(builds) == 2


def test_a_folder_that_cannot_be_written_only_costs_time(builds, tmp_path):
    (tmp_path / "cache").write_text("a file in its place")
    assert fetch(builds).left.sum() == 10


def test_tests_have_a_cache_of_their_own():
    assert cache_folder().is_relative_to(ROOT)


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("game", ["kuhn_poker", "tic_tac_toe", "dark_hex(board_size=2)"])
def test_damage_to_any_file_of_a_compiled_game_leaves_its_figure(builds, game, damage):
    right, rng = uniform_nash_conv(game), random.Random(0)
    files = sorted(cache_folder().glob("*/*"))
    assert files
    for file in files:
        file.write_bytes(damage(file.read_bytes(), rng))
        assert uniform_nash_conv(game) == right, file.name


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_refusal_is_found_anew(builds, damage):
    def refuse():
        raise Refusal("too large")

    for _ in range(2):
        with pytest.raises(Refusal, match=r"^too large$"):
            cached(Pair, "key", refuse)
        (file,) = cache_folder().glob("*/refusal.npy")
        file.write_bytes(damage(file.read_bytes(), random.Random(0)))


@pytest.mark.parametrize("damage", DAMAGES)
def test_an_environment_s_damaged_data_is_laid_out_again(builds, damage):
    prices = b"1004,1001,1009"
    data = {"prices.csv": base64.b64encode(prices).decode()}
    Path(laid_out(data), "prices.csv").write_bytes(damage(prices, random.Random(0)))
    assert Path(laid_out(data), "prices.csv").read_bytes() == prices


@pytest.fixture
def pay(builds, tmp_path, monkeypatch):
    """Changes the stake in every place from which a game might read it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def change(stake):
        Path("pay.json").write_text(str(stake))
        Path("stakes.py").write_text(f"PAY = {stake}")
        sys.modules.pop("stakes", None)
        monkeypatch.setenv("PAY", str(stake))

    return change


@pytest.mark.parametrize(
    "source",
    [
        PAY,
        PAY.replace('PAY = json.load(open("pay.json"))', "from stakes import PAY"),
        PAY.replace('json.load(open("pay.json"))', 'int(__import__("os").environ["PAY"])'),
        PAY.replace("import json", "import numpy as np")
        .replace('PAY = json.load(open("pay.json"))', "")
        .replace("[PAY, -PAY]", 'np.loadtxt("pay.json") * np.array([1, -1])'),
        COMPILED_PAY,
    ],
    ids=["data", "import", "variable", "data read in play", "compiled start"],
)
def test_a_figure_follows_whatever_the_game_reads(pay, source):
    Path("pay.py").write_text(source)
    for stake, figure in ((1, 0.5), (8, 4)):
        pay(stake)
        assert uniform_nash_conv("./pay.py:Pay") == pytest.approx(figure)


def test_a_compiled_constant_counts_in_full(pay):
    from selfplay.games.custom.compiled.game import CompiledClassGame

    rows = 'ROWS = [[0] * 600 + [int(np.loadtxt("pay.json"))] + [0] * 600, [0]]\nclass Pay'
    Path("pay.py").write_text(
        COMPILED_PAY.replace("class Pay", rows).replace("self.pay *", "ROWS[self.ones][600] *")
    )
    classes = []
    for stake in (1, 8, 1):
        pay(stake)
        classes.append(type(CompiledClassGame(load_game("./pay.py:Pay", "openspiel")).rules))
    assert classes[0] is classes[2] is not classes[1]


def test_a_refusal_follows_whatever_the_game_reads(pay, monkeypatch):
    monkeypatch.setattr(enumeration, "MAX_PYTHON_MOVES", 10)
    Path("pay.py").write_text(
        PAY.replace("actions = max_moves = 2", "max_moves = 2; actions = 8").replace("[0, 1]", "range(PAY)")
    )
    pay(8)
    with pytest.raises(NoExactValue, match="more than 10 histories"):
        GameTree.from_game("./pay.py:Pay")
    pay(2)
    assert uniform_nash_conv("./pay.py:Pay") == pytest.approx(1)


def test_a_game_that_reads_is_enumerated_once_for_each_loading(pay):
    shutil.copy(ROOT / "tests/inputs/stale-figure/pay.py", ".")
    pay(1)
    game = load_game("./pay.py:Pay")
    assert GameTree.from_game(game).game.table is game.table


@pytest.mark.parametrize("example", ["five_in_a_row", "high_roll", "hit_or_stand", "transformer"])
def test_the_examples_are_cached_by_their_text(example):
    assert is_self_contained((ROOT / "examples" / f"{example}.py").read_text())


@pytest.mark.parametrize("line", ["import torch; PAY = torch.rand(2)", "DAY = np.datetime64('today')"])
def test_a_game_that_draws_numbers_or_reads_the_date_is_not(line):
    assert not load_game("pay.py:Pay", "openspiel", line.join(PURE_PAY)).is_fixed_by_name
    assert load_game("pay.py:Pay", "openspiel", "".join(PURE_PAY)).is_fixed_by_name
