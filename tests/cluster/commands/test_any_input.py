"""Whatever is typed, a command answers or refuses: `selfplay` here lets any other exception through."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.any_input import accepted, accepts_some
from tests.cluster.helpers import selfplay, sets

pytestmark = pytest.mark.usefixtures("workspace")
seeded = settings(derandomize=True, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck))

VALUES = st.sampled_from(
    [
        "0",
        "1",
        "2",
        "3",
        "-1",
        "0.5",
        "1e-9",
        "1e30",
        "99999999999",
        ".nan",
        "true",
        "null",
        "",
        "x",
        "[1]",
        "é",
    ]
)
PINNED = Path(__file__).parents[2].joinpath("interface.txt").read_text().splitlines()
JOB_KEYS = [line.removeprefix("job ") for line in PINNED if line.startswith("job ") and "=" not in line]
PARAMETERS = {
    "connect_four": ["rows", "columns", "x_in_row"],
    "hex": ["board_size", "num_rows", "swap"],
    "kuhn_poker": ["players"],
    "go": ["board_size", "komi", "handicap"],
    "goofspiel": ["num_cards", "players", "points_order"],
    "pig": ["players", "winscore", "diceoutcomes", "horizon"],
    "liars_dice": ["players", "numdice", "dice_sides"],
    "gym:FrozenLake-v1": ["is_slippery", "map_name", "max_episode_steps"],
}
ACTIONS = st.lists(st.sampled_from([*"012348", "9", "-1", "²", "1.0", "9" * 30, "x", ","]), max_size=8).map(
    " ".join
)


def answers_or_refuses(*arguments):
    outcome = selfplay(*arguments)
    assert (outcome.code, bool(outcome.out)) in ((0, True), (2, False)), outcome
    assert outcome.code == 0 or "Error: " in outcome.err
    if outcome.code == 0:
        accepted()


@pytest.mark.parametrize("kind", ["alphazero", "dqn", "nfsp", "policy_gradient"])
@accepts_some
@seeded
@given(data=st.data())
def test_settings(kind, data):
    keys = [key.replace(f"[{kind}]", "") for key in JOB_KEYS if f"[{kind}]" in key or "[" not in key]
    arbitrary = st.dictionaries(st.sampled_from(keys), VALUES, min_size=1, max_size=2)
    counts = st.dictionaries(st.sampled_from(["seed", "stop.steps", "network.depth"]), st.integers(1, 3))
    chosen = data.draw(
        arbitrary if data.draw(st.integers(0, 3)) else counts
    )  # few arbitrary values are valid
    assignments = (f"{key}={value}" for key, value in chosen.items())
    answers_or_refuses("check", "job.yaml", *sets(f"algorithm.kind={kind}", *assignments))


@accepts_some
@seeded
@given(data=st.data())
def test_game_strings(data):
    name = data.draw(st.sampled_from(list(PARAMETERS)))
    chosen = data.draw(st.dictionaries(st.sampled_from([*PARAMETERS[name], "other"]), VALUES, max_size=2))
    end = data.draw(st.sampled_from([")", ")", ")", " ) ", "", "))", ",)"]))
    game = f"{name}({', '.join(f'{key}={value}' for key, value in chosen.items())}{end}"
    backend = "auto" if name.startswith("gym:") else "openspiel"
    quickly = sets(f"backend={backend}", "evaluator.exact=false")
    answers_or_refuses("check", "job.yaml", *sets(f"game={game}"), *quickly)


@accepts_some
@seeded
@given(st.sampled_from(["tic_tac_toe", "kuhn_poker", "matrix_rps"]), ACTIONS)
def test_histories(game, history):
    answers_or_refuses("analyze", game, f"--history={history}", "--simulations", "2")


@accepts_some
@seeded
@given(
    st.permutations(["history", "best", "set"])
    | st.lists(st.sampled_from(["history", "Best", ""]), max_size=3),
    st.lists(st.lists(ACTIONS | st.sampled_from(['"', "\0", "é"]), max_size=4), max_size=3)
    | st.lists(st.permutations("012348").map(lambda cells: cells[:3]), min_size=1, max_size=3),
    st.sampled_from("\t\t\t,; "),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
)
def test_positions_files(header, rows, separator, encoding):
    Path("solved.tsv").write_text("\n".join(separator.join(row) for row in (header, *rows)), encoding)
    answers_or_refuses("evaluate", "tic_tac_toe", "--positions", "solved.tsv")


CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30,) * 2)
from tests.any_input import accepted, accepts_some
from tests.cluster.helpers import selfplay
for arguments in json.loads(sys.argv[1]):
    used = int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2]))
    resource.setrlimit(resource.RLIMIT_CPU, (used + 60, resource.RLIM_INFINITY))
    print(json.dumps(selfplay(*arguments)), flush=True)
"""


def test_each_limit_is_refused_under_a_cap_on_memory_and_cpu_time():
    with Path("huge").open("wb") as file:
        file.truncate(2**32)
    aliases = (f"l{level}: &l{level} [{', '.join([f'*l{level - 1}'] * 9)}]" for level in range(1, 12))
    Path("aliases.yaml").write_text("\n".join(["l0: &l0 x", *aliases]))
    Path("deep.yaml").write_text("game: " + "[" * 100_000)
    Path("long.tsv").write_text("history\tbest\n" + "0\t1\n" * 100_001)
    limits = {
        "check huge": "too large",
        "check aliases.yaml": "expands",
        "check deep.yaml": "nested",
        "check job.yaml --set workers.count=10001": "10000",
        f"check job.yaml --set name={'n' * 201}": "200 bytes",
        "check job.yaml --set algorithm.replay_size=1e12": "256 GiB",
        "check job.yaml --set network.width=8192 --set network.depth=128": "weights",
        "check othello-alphazero --set algorithm.search.simulations=1e7": "1000000",
        "check othello-alphazero --set algorithm.search.simulations=1e6": "workers.memory_mb",
        "check job.yaml --set game=connect_four(rows=30000,columns=30000)": "limit",
        "analyze chess --simulations 1000000": "4 GiB",
        "evaluate tic_tac_toe --positions huge": "16 MiB",
        "evaluate tic_tac_toe --positions long.tsv": "100,000",
        "nashconv kuhn_poker --policy huge": "256 MiB",
        "nashconv connect_four": "24 cells",
        "nashconv chess": "histories",
    }
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, json.dumps([command.split() for command in limits])],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[3]), "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done
    for (command, phrase), line in zip(limits.items(), done.stdout.splitlines(), strict=True):
        code, _, message = json.loads(line)
        assert code == 2 and phrase in message, (command, message)
