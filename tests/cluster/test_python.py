"""Jobs as dictionaries, and classes and functions as the objects themselves."""

import dataclasses
import enum
import functools
import json
import linecache
import math
import runpy
import subprocess
import sys
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from torch import nn

import cluster
import learner
from cluster.jobs.loading import load_job
from cluster.runs.code.script_source import source_of
from selfplay.user_code import UserFile
from tests.cluster.helpers import selfplay
from tests.cluster.local_cluster import PATIENCE

pytestmark = pytest.mark.usefixtures("workspace")

QUICK = {"stop.steps": 2, "algorithm": {"warm_up": 1, "batch_size": 8}, "workers.batch": 8}
TAKES = (1, 2)


class TwoPlayers:
    players, hidden_information, return_range = 2, False, (-1, 1)


class Nim(TwoPlayers):
    actions, max_moves, pile = len(TAKES), 9, 4

    def __init__(self):
        self.left, self.turn = self.pile, 0

    def to_move(self):
        return self.turn if self.left else None

    def legal_actions(self):
        return [action for action, take in enumerate(TAKES) if take <= self.left]

    def play(self, action):
        self.left, self.turn = self.left - TAKES[action], 1 - self.turn

    def returns(self):
        return [0, 0] if self.left else [-1, 1] if self.turn == 0 else [1, -1]

    def observe(self, player):
        return one_hot(self.left, self.pile + 1)


def one_hot(index, size):
    return np.eye(size)[index].tolist()


class Net(nn.Module):
    def __init__(self, spec, heads, gain=1.0):
        super().__init__()
        size, self.gain = math.prod(spec.tensor_shape), gain
        self.heads = nn.ModuleDict({name: nn.Linear(size, width) for name, width in heads.items()})

    def forward(self, observation, player):
        return {name: head(self.gain * torch.flatten(observation, 1)) for name, head in self.heads.items()}


class Mine(learner.DQN):
    pass


def takes_one(policy):
    features = np.float32([[*one_hot(4, 5), 1, 0]])
    return {"takes_one": policy(features, np.ones((1, 2), bool))[0, 0]}


def copy_of(value):
    return getattr(UserFile("__main__.py", source_of([value])).module, value.__name__)


def test_a_dictionary_is_the_same_job_as_its_file():
    Path("job.yaml").write_text("name: a\ngame: kuhn_poker\nalgorithm: {kind: dqn, batch_size: 8}\nseed: 3\n")
    job = {"name": "a", "game": "kuhn_poker", "algorithm": {"kind": "dqn"}, "storage": Path("runs")}
    before = repr(job)
    given = load_job(job, {"algorithm": {"batch_size": 8}, "seed": np.int64(3)}).job
    assert given == load_job("job.yaml").job == load_job(job, ["algorithm.batch_size=8", "seed=3"]).job
    assert given == load_job(given.model_dump(mode="json")).job
    assert repr(job) == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"workers.cuont": 1}, "the settings: workers.cuont is not a known key. Did you mean 'count'"),
        ({"seed.low": 1, "seed": {"x": 2}}, "seed"),
        ({"network": Net}, "Did you mean network.kind"),
        ("seed=1", "a dictionary or a list"),
        ({"game": Nim()}, "a class, not an instance"),
        ({"network": {"kind": Net, "args": {"gain": nn.ReLU}}}, "network.args.gain"),
        ({"evaluator.measures": [lambda policy: {}]}, "<lambda> cannot be stored"),
        (
            {"evaluator.measures": [functools.partial(takes_one)]},
            "evaluator.measures takes a name or functions",
        ),
        ({"evaluator.measures": ["./job.py:missing"]}, "Cannot read the measure file"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, message):
    with pytest.raises(cluster.InputError, match=message):
        load_job({"game": "kuhn_poker"}, settings)


def test_each_function_returns_what_its_command_prints():
    job = {"game": Nim, "network": {"kind": Net, "args": {"gain": 2}}, "algorithm": {"kind": Mine}}
    run = cluster.train(job | {"evaluator": {"measures": [takes_one]}}, QUICK, local=True)
    assert "takes_one" in run.results()["metric"].to_pylist()
    assert cluster.resume(run, {"stop.steps": 3}, local=True).checkpoint().step == 3

    assert cluster.export(run) == selfplay("export", run.location, "--force", "--json").json
    played = cluster.match(run.checkpoint(), "random", games=8, game=Nim)
    assert played == selfplay("match", run.location, "random", "--games", 8, "--json").json
    bound = cluster.exploit(run, steps=1, games=100)
    assert bound == selfplay("exploit", run.location, "--steps", 1, "--games", 100, "--json").json

    swept = {"name": "s", "sweep": {"network.args.gain": (1, 2)}, "start_from": run}
    rows = cluster.sweep(job | swept, QUICK, local=True)
    assert [(row["name"], row["state"]) for row in rows] == [("s-gain1", "finished"), ("s-gain2", "finished")]


def test_a_measure_in_a_file_is_stored_with_the_run():
    Path("mine.py").write_text("def Actions(policy):\n    return {'actions': policy.game.spec.actions}\n")
    Path("job.yaml").write_text(
        "game: kuhn_poker\nalgorithm: {kind: dqn}\nevaluator: {measures: [./mine.py:Actions]}\n"
    )
    run = cluster.train("job.yaml", QUICK, local=True)
    Path("mine.py").unlink()
    rows = cluster.resume(run, ["stop.steps=4"], local=True).results().to_pylist()
    assert [row["value"] for row in rows if (row["metric"], row["step"]) == ("actions", 4)] == [2]


def test_an_environment_can_be_its_class():
    prize = 7

    class Lever(gymnasium.Env):
        observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

        def reset(self, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, prize * action, True, False, {}

    states, slots = load_job({"game": Lever}).game.states(2), np.arange(2)
    states.reset(slots)
    assert states.step(slots, slots).rewards.tolist() == [[0], [7]]


class Suit(enum.IntEnum):
    CLUBS, HEARTS = range(2)


@dataclasses.dataclass(frozen=True)
class Card:
    suit: Suit
    rank: int = 2


Cell = list[int] | None
DATA = {
    "numbers": (math.inf, -0.0, 1e-300, np.float32(0.1), 10**30),
    "text": ['"""\n\\', b"\0", Path("a b")],
    "cards": {Card(Suit.HEARTS): frozenset([Suit.CLUBS])},
    "array": np.arange(6, dtype=np.int8).reshape(2, 3),
    "code": [one_hot, math.floor, np.add, nn.ReLU, range(3), Cell],
}
spelt = one_hot


@functools.cache
def factorial(n):
    return n * factorial(n - 1) if n else ONE


ONE = 1


class Shape:
    def grown(self):
        return Square()


class Square(Shape):
    sizes = tuple(factorial(n) for n in range(4))

    @property
    def data(self):
        return (
            DATA,
            spelt(0, 2),
            """two
lines""",
        )


def test_constants_helpers_and_base_classes_are_stored_in_an_order_that_runs():
    square = copy_of(Shape)().grown()
    data, spelling, text = square.data
    assert (square.sizes, spelling, text) == ((1, 1, 2, 6), [1, 0], "two\nlines")
    assert repr(data | {"code": None}) == repr(DATA | {"code": None})
    assert data["code"][1:] == DATA["code"][1:]
    assert data["code"][0](1, 2) == [0, 1]
    assert "Nim" not in source_of([Shape])


CONSTANTS = """
import argparse, collections, fractions, functools, logging, re, typing
import numpy as np, torch

device = torch.device("cpu")
Point = collections.namedtuple("Point", "x y", defaults=[0])
T = typing.TypeVar("T")
USUAL = [
    device, torch.float16, torch.tensor([[1, 2]], dtype=torch.int8), np.dtype("int8"), re.compile("a+", re.I),
    Point(1), fractions.Fraction(1, 3), 2j, slice(1, None), logging.getLogger("game"), T,
    collections.Counter("aab"), collections.defaultdict(list, a=[1]), collections.OrderedDict(a=1),
    argparse.Namespace(width=8, token="X"), functools.partial(torch.nn.Linear, 2, bias=False),
]

class Move(collections.namedtuple("Move", "start end")):
    weights = torch.zeros(2)

    def back(self):
        return Move(self.end, self.start), USUAL, device, self.weights

Move.weights = torch.ones(2)
"""


def test_constants_that_scripts_often_have_are_stored():
    move = UserFile("script.py", CONSTANTS).module.Move
    assert repr(copy_of(move)(1, 2).back()) == repr(move(1, 2).back())


def test_a_class_that_needs_itself_is_refused():
    known = []

    class Listed(Nim):
        others = known

    known.append(Listed)
    with pytest.raises(cluster.InputError, match="cannot be stored"):
        source_of([Listed])


def test_a_class_with_no_method_is_not_mistaken_for_a_later_one():
    class Twice(Nim):
        pile = 3

    with pytest.raises(cluster.InputError, match="two classes of that name"):
        source_of([Twice])

    class Twice(Nim):
        max_moves = 5

    assert (copy_of(Twice).pile, copy_of(Twice).max_moves) == (4, 5)


def test_editing_a_script_does_not_change_its_later_trials():
    Path("study.py").write_text("def score(policy):\n    return 1\n")
    score = runpy.run_path("study.py")["score"]
    first = source_of([score])
    Path("study.py").write_text("def score(policy):\n    return 22\n")
    linecache.checkcache()  # as any traceback does
    assert source_of([score]) == first


def test_a_changed_attribute_that_cannot_be_stored_is_refused():
    class Sized(gymnasium.Env):
        action_space = gymnasium.spaces.Discrete(3)

    assert copy_of(Sized).action_space.n == 3
    Sized.action_space = gymnasium.spaces.Discrete(5)
    with pytest.raises(cluster.InputError, match=r"Sized\.action_space cannot be stored"):
        source_of([Sized])


def test_values_are_those_of_the_moment_of_the_call(monkeypatch):
    monkeypatch.setitem(globals(), "TAKES", (1, 2, 3))
    monkeypatch.setattr(Nim, "pile", 7)
    copy = copy_of(Nim)
    assert (copy().left, copy().legal_actions()) == (7, [0, 1, 2])
    assert copy.actions == Nim.actions == 2

    def sized(size):
        class Sized(Nim):
            def __init__(self):
                self.left = size

        return Sized

    assert [copy_of(sized(size))().left for size in (3, 5)] == [3, 5]


def test_what_cannot_be_stored_is_refused_by_name(monkeypatch):
    rng, lock, twice = np.random.default_rng(), [threading.Lock()], lambda x: 2 * x
    large, cached, settings = np.zeros(10**6), functools.cache(one_hot), {"api_key": "0123456789abcdef"}
    helpers = sys.modules["tests.cluster.helpers"]

    def a():
        return rng

    def b():
        return lock

    def c():
        return twice

    def d():
        return large

    def e():
        return cached

    def f():
        return helpers.sets

    def g():
        return nowhere  # noqa: F821

    def h():
        return settings

    def i():
        from tests.cluster.helpers import sets

        return sets

    def j():
        return later

    names = "rng", "lock", "twice", "large", "one_hot", "helpers", "nowhere", "settings", "tests", "later"
    for function, name in zip((a, b, c, d, e, f, g, h, i, j), names, strict=True):
        with pytest.raises(
            cluster.InputError, match=f"{name}, which {function.__name__} uses, cannot be stored"
        ):
            source_of([function])
    later = 1
    monkeypatch.setattr(Nim, "play", a)
    with pytest.raises(cluster.InputError, match=r"Nim\.play cannot be stored"):
        source_of([Nim])


def test_an_error_quotes_the_scripts_line():
    class Broken(Nim):
        def __init__(self):
            self.left = 1 // 0

    with pytest.raises(
        cluster.InputError, match=r"Broken.__init__, at `self.left = 1 // 0`: ZeroDivisionError"
    ):
        load_job({"game": Broken})


def test_a_script_trains_through_ray_runs_once_and_is_not_needed_afterwards(monkeypatch):
    Path("script.py").write_text(
        "import cluster\nopen('starts', 'a').write('x')\n"
        + source_of([Nim, Net, takes_one])
        + "job = {'name': 'nim', 'game': Nim, 'network.kind': Net, 'evaluator.measures': [takes_one]}\n"
        + f"cluster.train(job, {QUICK})\n"
    )
    monkeypatch.setenv("SELFPLAY_TRUST_STORE", "/dev/null/none")  # so the actors go by their lease alone
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=3 * PATIENCE)
    assert done.returncode == 0, done.stderr
    Path("script.py").unlink()
    monkeypatch.setenv("SELFPLAY_TRUST_CODE", "1")
    run = cluster.open_run("runs/nim")
    last = [row for row in run.results().to_pylist() if row["metric"] == "takes_one"][-1]
    assert last["value"] == takes_one(run.checkpoint(last["step"]).policy())["takes_one"]
    assert Path("starts").read_text() == "x"
    assert "starts" not in json.dumps(run.record.code.model_dump())
