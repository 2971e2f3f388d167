"""A run's stored code runs only for whoever trained, submitted or accepted it."""

import base64
import json
import shutil
import uuid
from pathlib import Path

import gymnasium
import pytest
from gymnasium.envs.registration import EnvSpec

import cluster
from cluster.jobs.job import Job
from cluster.jobs.stored import algorithm_of
from cluster.runs.code import trust
from cluster.training.actors.checkpoint_evaluator import CheckpointEvaluator
from tests.cluster.dashboard.stored import client
from tests.cluster.helpers import STORED_RUNS, assert_refused, create_run, selfplay, sets

MARK = "open({mark!r}, 'w').close()\n"
GAME = """
class Pick:
    players, actions, max_moves, return_range, hidden_information = 2, 2, 2, (-2, 2), False

    def __init__(self):
        self.moves = []

    def to_move(self):
        return None if len(self.moves) == 2 else len(self.moves)

    def legal_actions(self):
        return [0, 1]

    def play(self, action):
        self.moves.append(action)

    def returns(self):
        return [0, 0] if len(self.moves) < 2 else [1, -1] if self.moves[0] == self.moves[1] else [-1, 1]

    def observe(self, player):
        return [len(self.moves), sum(self.moves)]
"""
NETWORK = """
import torch

class Net(torch.nn.Module):
    def __init__(self, spec, heads):
        super().__init__()
        self.heads = torch.nn.ModuleDict({name: torch.nn.Linear(2, size) for name, size in heads.items()})

    def forward(self, observation, player):
        return {name: head(observation.flatten(1)[:, :2]) for name, head in self.heads.items()}
"""
ALGORITHM = "import learner\n\nclass Mine(learner.DQN):\n    pass\n"
MEASURE = "def one(policy):\n    return {'one': 1}\n"
QUICK = ["stop.steps=1", "algorithm.warm_up=1", "algorithm.batch_size=8", "workers.batch=8"]
OWN = {
    "game": ["game=./game.py:Pick"],
    "network": ["network={kind: ./net.py:Net}"],
    "algorithm": ["algorithm.kind=./algo.py:Mine"],
    "measure": ["evaluator.measures=[./mine.py:one]"],
}


@pytest.fixture
def become(workspace, monkeypatch):
    """Go on as a new process of this user. Each of the files leaves a mark when it runs."""
    for name, text in {"game.py": GAME, "net.py": NETWORK, "algo.py": ALGORITHM, "mine.py": MEASURE}.items():
        Path(name).write_text(text + MARK.format(mark=str(workspace / "ran")))
    Path("job.yaml").write_text("name: theirs\ngame: kuhn_poker\nalgorithm: {kind: dqn}\n")
    monkeypatch.delenv(trust.ACCEPT_VARIABLE, raising=False)

    def switch(user):
        monkeypatch.setenv(trust.STORE_VARIABLE, str(workspace / "homes" / user))
        monkeypatch.setattr(trust, "_granted", set())
        Path("ran").unlink(missing_ok=True)

    switch("stranger")
    return switch


def train(*settings):
    return cluster.train("job.yaml", [*QUICK, *settings], local=True)


def rewrite(run, file, old, new):
    content = run.folder.read(file)
    assert old.encode() in content
    run.folder.write(file, content.replace(old.encode(), new.encode()))


@pytest.mark.parametrize("role", OWN)
def test_no_command_runs_a_strangers_code(become, role):
    train(*OWN[role])
    become("me")
    name = OWN[role][0].rpartition("./")[2].rstrip("}]")
    for command in (
        *([each, "runs/theirs"] for each in ("play", "nashconv", "exploit", "evaluate", "analyze", "export")),
        ["match", "runs/theirs", "random"],
        ["resume", "runs/theirs", "--local", *sets("stop.steps=2")],
        ["check", "job.yaml", *sets("start_from=runs/theirs")],
        ["check", "kuhn_poker-policy_gradient", *sets("league.opponents=[runs/theirs]")],
    ):
        assert_refused(selfplay(*command), name, "selfplay code runs/theirs", "--trust-game-code")
    with pytest.raises(cluster.InputError, match="SELFPLAY_TRUST_CODE=1"):
        cluster.open_run("runs/theirs").policy()
    for command in ("status", "results"):
        assert selfplay(command, "runs/theirs").code == 0
    assert str(Path("ran").absolute()) in selfplay("code", "runs/theirs").out
    assert not Path("ran").exists()
    assert cluster.open_run("runs/theirs").status().state == "finished"
    assert selfplay("resume", "runs/theirs", "--local", "--trust-game-code", *sets("stop.steps=2")).code == 0
    assert Path("ran").exists()


def test_ones_own_runs_are_never_refused(become):
    own = [setting for role in OWN.values() for setting in role]
    sweep = ["sweep", "job.yaml", "--local", *sets(*QUICK, *own, "name=s", "sweep.seed=[1]")]
    for command in (
        sweep,
        [*sweep, *sets("stop.steps=2")],
        ["resume", "runs/s-seed1", "--local", *sets("stop.steps=3", "checkpoints.keep=9")],
        ["check", "job.yaml", *sets(*own, "start_from=runs/s-seed1")],
        ["export", "runs/s-seed1"],
    ):
        become("me")
        assert selfplay(*command).code == 0, command

    become("me on another machine")  # with the same files
    assert selfplay(*sweep, *sets("stop.steps=4")).code == 0
    become("me on another machine")
    assert selfplay("export", "runs/s-seed1", "--force").code == 0

    create_run(*own)
    become("me on another machine")
    assert selfplay("apply", "job.yaml", *sets(*own, "stop.steps=5")).code == 0


def test_training_or_one_acceptance_is_remembered_outside_the_cache(become, monkeypatch, workspace):
    train(*OWN["game"])
    shutil.copytree("runs/theirs", "copies/theirs")
    become("stranger")
    assert selfplay("nashconv", "copies/theirs").code == 0

    become("me")
    assert selfplay("nashconv", "runs/theirs", "--trust-game-code").code == 0
    become("me")
    with monkeypatch.context() as patch:
        patch.setenv("SELFPLAY_CACHE", str(workspace / "emptied"))
        assert cluster.open_run("copies/theirs").policy().game.spec.actions == 2

    become("another")
    monkeypatch.setenv(trust.ACCEPT_VARIABLE, "0")
    assert_refused(selfplay("nashconv", "runs/theirs"))
    monkeypatch.setenv(trust.ACCEPT_VARIABLE, "1")
    assert selfplay("nashconv", "runs/theirs").code == 0
    monkeypatch.delenv(trust.ACCEPT_VARIABLE)

    become("me")
    rewrite(cluster.open_run("copies/theirs"), "run.json", "[1, -1]", "[2, -2]")
    assert_refused(selfplay("nashconv", "copies/theirs"), "game.py:Pick")


def test_a_name_that_imports_a_module_is_code_and_a_built_in_game_is_not(become, monkeypatch):
    run, module = train(), f"module_{uuid.uuid4().hex}"
    Path(f"{module}.py").write_text(MARK.format(mark="ran"))
    monkeypatch.syspath_prepend(".")
    rps = train("name=rps", "game=pettingzoo:rps_v2(max_cycles=1)")
    become("me")
    assert selfplay("nashconv", "runs/theirs").code == 0
    assert cluster.open_run(rps.location).policy().game.spec.actions == 3
    name = "kuhn_poker"
    for planted in (f"gym:{module}:Id-v0", f"pettingzoo:{module}", "./game.py:Pick", "pettingzoo:rps_v2:env"):
        rewrite(run, "jobs/000001.json", name, name := planted)
        assert_refused(selfplay("nashconv", "runs/theirs"), planted, "--trust-game-code")
    assert not Path("ran").exists()


def test_trusted_code_does_not_vouch_for_another_name_or_folder(become):
    own, plain = train(*OWN["game"]), create_run("name=plain", "game=gym:CartPole-v1").open()
    rewrite(own, "jobs/000001.json", "./game.py:Pick", "gym:game:Pick-v0")
    assert_refused(selfplay("nashconv", own.location), "gym:game:Pick-v0", "--trust-game-code")

    become("me")
    assert cluster.open_run(plain.location).game.spec.actions == 2
    rewrite(plain, "run.json", '"folder": null', '"folder": "runs"')
    with pytest.raises(trust.Untrusted):
        _ = cluster.open_run(plain.location).game


def test_an_environments_data_is_code(become, monkeypatch):
    def make():
        exec(Path("rules.txt").read_text())
        return gymnasium.make("CartPole-v1")

    monkeypatch.setitem(gymnasium.registry, "Reads-v0", EnvSpec("Reads-v0", make))
    texts = "pass", MARK.format(mark=str(Path("ran").absolute()))
    Path("rules.txt").write_text(texts[0])
    run = create_run("game=gym:Reads-v0", "environment.files=rules.txt").open()
    become("stranger")
    assert cluster.open_run(run.location).game.spec.actions == 2
    rewrite(run, "run.json", *(base64.b64encode(each.encode()).decode() for each in texts))
    with pytest.raises(trust.Untrusted, match="gym:Reads-v0"):
        _ = cluster.open_run(run.location).game
    assert not Path("ran").exists()
    with trust.accepting():
        _ = cluster.open_run(run.location).game
    assert Path("ran").exists()


def test_rebuilding_an_old_runs_record_runs_no_file(become):
    """The name is both an OpenSpiel string and a path, and JSON hides its dot."""
    shutil.copytree(STORED_RUNS / "format-1/nfsp", "runs/theirs")
    Path("runs/theirs/run.json").write_text("{")
    shutil.copy("game.py", "universal_poker(betting=x.py")
    first = Path("runs/theirs/jobs/000001.json")
    job = json.loads(first.read_text()) | {"game": "universal_poker(betting=x.py:Pick)"}
    first.write_text(json.dumps(job).replace(".py:", "\\u002epy:"))
    assert selfplay("status", "runs/theirs").code != 0
    assert not Path("ran").exists()


def test_an_engine_command_is_needed_only_to_resume(become):
    run = train("game=go(board_size=2)", "evaluator.exact=false")
    job = json.loads(run.folder.read("jobs/000001.json"))
    job["evaluator"]["engine"] = f"gtp:touch {Path('ran').absolute()}"
    run.folder.write("jobs/000001.json", json.dumps(job).encode())
    become("me")
    assert selfplay("export", "runs/theirs").code == 0
    assert_refused(selfplay("resume", "runs/theirs", "--local", *sets("stop.steps=2")), "gtp:touch")
    with pytest.raises(trust.Untrusted):
        CheckpointEvaluator(run, Job.model_validate(run.job()))
    assert not Path("ran").exists()
    assert (
        selfplay("resume", "runs/theirs", "--local", *sets("stop.steps=2", "evaluator.engine=null")).code == 0
    )


def test_the_network_of_a_leagues_opponent_is_code_of_the_run_that_copied_it(become):
    train("name=rival", *OWN["network"])
    train("league.opponents=[runs/rival]")
    become("me")
    assert_refused(selfplay("resume", "runs/theirs", "--local", *sets("stop.steps=2")), "net.py:Net")
    assert "class Net" in selfplay("code", "runs/theirs").out
    assert not Path("ran").exists()


def test_a_node_runs_what_was_submitted_and_not_what_is_written_later(become):
    lease = create_run(*OWN["game"], *OWN["algorithm"])
    become("node")
    run = lease.open()
    assert algorithm_of(run, Job.model_validate(run.job())).game.spec.actions == 2
    rewrite(run, "run.json", "    pass", "    changed = True")
    become("node")
    with pytest.raises(trust.Untrusted, match=r"algo\.py:Mine"):
        algorithm_of(lease.open(), Job.model_validate(run.job()))
    assert not Path("ran").exists()
    assert not Path("homes/node").exists()


@pytest.mark.parametrize("by_variable", [False, True])
def test_the_dashboard_runs_trusted_code_and_never_remembers_any(become, monkeypatch, by_variable):
    def play(api):
        return api.post("/api/games", json={"run": "theirs"}).status_code

    train(*OWN["game"])
    become("stranger")
    assert play(client("runs")) == 200
    become("me")
    assert play(client("runs")) == 403
    with monkeypatch.context() as patch:
        if by_variable:
            patch.setenv(trust.ACCEPT_VARIABLE, "1")
        api = client("runs", trust_code=not by_variable)
        assert play(api) == api.get("/runs/theirs/strategy").status_code == 200
    assert play(client("runs")) == 403
    assert_refused(selfplay("nashconv", "runs/theirs"))


def test_stored_code_cannot_hide_lines_from_its_reader(become):
    Path("game.py").write_text(GAME + "hidden = 1  # \x1b[2K\u202e\n")
    create_run(*OWN["game"])
    assert "hidden = 1  # \\x1b[2K\\u202e" in selfplay("code", "runs/theirs").out
