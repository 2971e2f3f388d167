"""Whatever file of a run is damaged, every command gives the right answer or names the file."""

import contextlib
import io
import json
import random
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest

import cluster
from cluster.storage import Folder
from tests.cluster.dashboard.stored import client
from tests.cluster.helpers import selfplay, sets
from tests.cluster.runs.harm import HARMS

RUN, EARLIER, LATEST = "runs/all", 2, 4
FIRST_JOB = """\
name: first
game: tic_tac_toe
algorithm: {kind: alphazero, batch_size: 8, warm_up: 8, replay_size: 64, search: {simulations: 2}}
network: {kind: mlp, width: 4, depth: 1}
workers: {batch: 4}
checkpoints: {every_steps: 2, games: 1}
stop: {steps: 2}
"""
EVERY_FILE = [
    *("name=all", "start_from=runs/first", "evaluator.positions=solved.tsv", f"stop.steps={LATEST}"),
    "records={files: games.jsonl, steps: 1, share: 0.5}",
    "league={opponents: [runs/first], steps: 2, games: 2}",
]
# The newest file that each pattern matches is harmed.
KINDS = [
    *("run.json", "run.spare.json", "networks.json", "start.safetensors", "opponent-*"),
    *(
        "positions",
        "positions.crc32",
        "records.jsonl",
        "records.jsonl.crc32",
        "jobs/*",
        "status/*",
        "replay/*",
    ),
    *("checkpoints/*.json", "checkpoints/*.policy.*", "checkpoints/*.state.*"),
    *("checkpoints/*.jsonl", "checkpoints/*.crc32"),
    *(f"{table}/*.parquet" for table in ("metrics", "results", "events", "league", "matches")),
]
PLAYING = [
    "nashconv {} --policy network --json",
    "match {} random --games 4 --json",
    "analyze {} --history 4 --simulations 4 --json",
    "play {} --seat 1 --simulations 0 --advice --seed 0",
    "evaluate {} --positions solved.tsv --json",
    "export {} -o out.onnx",
    "records {} -o out.jsonl",
]
READING = [
    *(f"{command} {RUN} --json" for command in ("status", "results", "plot", "evaluate")),
    "runs --json",
    "query 'SELECT count(*), max(value) FROM (FROM results UNION ALL BY NAME FROM metrics), league'",
    f"nashconv {RUN}@best --json",
    *(f"GET /api/runs/all{path}" for path in ("", "/results", "/metrics", "/events", "/league")),
    *(f"GET /api/{path}" for path in ("runs", "charts?run=all", "runs/all/checkpoints/latest/safetensors")),
    *(f"GET {path}" for path in ("/", "/runs/all", "/runs/all/games", "/compare?run=all")),
]
RESUME = f"resume {RUN} --local --set stop.steps={LATEST + 1}"
ON_THE_RUN = {command.format(RUN): command.format(f"{RUN}@{EARLIER}") for command in PLAYING}
ON_THE_STEP = [command.format(f"{RUN}@{LATEST}") for command in PLAYING]
COMMANDS = [*READING, *ON_THE_RUN, *ON_THE_STEP, RESUME]


class Reply(NamedTuple):
    answer: object
    """None for a refusal."""
    words: str


def ask(command, dashboard):
    """Any exception that would be a traceback fails the test."""
    if command.startswith("GET "):
        response = dashboard.get(command.removeprefix("GET "))
        assert response.status_code < 500, response.text
        content = response.content.replace(b"just now", b"1 minute ago")
        return Reply(content if response.is_success else None, f"{response.headers} {response.text}")
    with mock.patch("sys.stdin", io.StringIO()):
        outcome = selfplay(*shlex.split(command))
    if outcome.code:
        return Reply(None, outcome.err)
    if command == RESUME:
        run = cluster.open_run(RUN)
        assert run.checkpoint().step == LATEST + 1
        return Reply(run.checkpoints.policy_file(LATEST + 1), outcome.out + outcome.err)
    written = [path.read_bytes() for path in Path().glob("out.*")]
    for path in Path().glob("out.*"):
        path.unlink()
    return Reply((outcome.out, written), outcome.out + outcome.err)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Holds a run with every kind of file, which has already stored all that the commands would add."""
    folder = tmp_path_factory.mktemp("damage")
    with contextlib.chdir(folder):
        Path("job.yaml").write_text(FIRST_JOB)
        Path("solved.tsv").write_text("history\tbest\n0 3 1 4\t2\n")
        Path("games.jsonl").write_text(json.dumps({"history": [0, 3, 1, 4, 2]}) + "\n")
        for settings in ([], EVERY_FILE):
            outcome = selfplay("train", "job.yaml", "--local", *sets(*settings))
            assert outcome.code == 0, outcome.err
        shutil.rmtree("runs/first")
        for command in (*ON_THE_RUN, *ON_THE_RUN.values()):
            ask(command, None)
        shutil.copytree(RUN, "intact")
    return folder


def start_afresh():
    shutil.rmtree(RUN)
    shutil.copytree("intact", RUN)


@pytest.fixture(scope="module")
def right(home):
    """For each command, its answer on the intact run and the files that it reads."""
    found, read = {}, Folder.read_as_stored
    with contextlib.chdir(home), mock.patch.object(Folder, "read_as_stored", autospec=True) as spy:
        spy.side_effect = read
        dashboard = client("runs")
        for command in (*ON_THE_RUN.values(), *COMMANDS):
            spy.reset_mock()
            dashboard.app.state.context.catalog._runs.clear()
            reply = ask(command, dashboard)
            assert reply.answer is not None, (command, reply.words)
            found[command] = reply.answer, {Path(call.args[0].path, call.args[1]) for call in spy.mock_calls}
    return found


def test_every_kind_of_file_is_tried(home):
    run = home / "intact"
    tried = {path for kind in KINDS for path in run.glob(kind)}
    holding_data = {path for path in run.rglob("*") if path.is_file() and path.stat().st_size}
    assert holding_data == tried and all(any(run.glob(kind)) for kind in KINDS)


@pytest.mark.parametrize("kind", KINDS)
def test_every_command_answers_rightly_or_names_the_file(home, right, kind, monkeypatch):
    monkeypatch.chdir(home)
    start_afresh()
    file, rng = max(Path(RUN).absolute().glob(kind)), random.Random(kind)
    intact, dashboard = file.read_bytes(), client("runs")
    spoils_checkpoint = kind in ("checkpoints/*.json", "checkpoints/*.policy.*")
    # A command that never opens the file cannot be misled by it.
    for command in [command for command in COMMANDS if file in right[command][1]]:
        how = rng.choice(list(HARMS))
        file.write_bytes(HARMS[how](intact, rng))
        dashboard.app.state.context.catalog._runs.clear()
        reply, context = ask(command, dashboard), (command, how)
        if reply.answer != right[command][0] or command == RESUME:
            assert file.name in reply.words, context
        if command in ON_THE_STEP and spoils_checkpoint:
            assert reply.answer is None, context
        elif command in ON_THE_RUN and spoils_checkpoint:
            assert reply.answer == right[ON_THE_RUN[command]][0], context
        elif command in (*ON_THE_RUN, *ON_THE_STEP) and not command.startswith("records"):
            assert reply.answer in (None, right[command][0]), context
        if kind in ("run.json", "run.spare.json", "networks.json", "jobs/*") and not command.startswith(
            "GET"
        ):
            assert reply.answer == right[command][0], context
    assert Path(RUN, f"checkpoints/{EARLIER:010d}.policy.safetensors").exists()
