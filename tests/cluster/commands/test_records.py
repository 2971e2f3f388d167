import asyncio
import json
import shlex
import shutil
from pathlib import Path

import chess.pgn
import numpy as np
import pytest
from sgfmill import sgf, sgf_grammar

import cluster
from cluster.jobs.job import Job
from cluster.jobs.loading import load_job
from cluster.jobs.stored import new_trainer
from cluster.training.actors.learner_loop import LearnerLoop
from cluster.training.actors.run_learner import RunLearner
from evaluation.sampled.sample_games import sample_games
from learner.replay import records
from selfplay.acting.experience import Experience
from selfplay.errors import InputError
from selfplay.games.history import decision_after
from selfplay.opponents import PolicyBot
from selfplay.policies.policy import UniformPolicy
from selfplay.records.files import read_records
from selfplay.search import SearchSettings
from tests.cluster.helpers import STORED_RUNS, assert_refused, create_run, selfplay, sets
from tests.cluster.local_cluster import BIN
from tests.evaluation.programs import GNU_GO, needs
from tests.selfplay.records.test_records import PGN

pytestmark = pytest.mark.usefixtures("workspace")

ALPHAZERO = [
    *("algorithm.kind=alphazero", "algorithm.search.simulations=4", "algorithm.warm_up=32"),
    *("algorithm.batch_size=32", "workers.batch=8", "evaluator.games=2", "evaluator.exact=false"),
]
TIC_TAC_TOE = [*ALPHAZERO, "game=tic_tac_toe", "records.files=Games.jsonl"]
# Nobody would choose these: X opens on an edge and answers the centre on another, and still wins.
ODD_GAME = {"history": [1, 4, 3, 8, 0, 2, 6]}


@pytest.fixture(autouse=True)
def odd_games(workspace):
    Path("Games.jsonl").write_text(f"{json.dumps(ODD_GAME)}\n" * 3 + '{"history": [4]}\n')


def train(*settings):
    outcome = selfplay("train", "job.yaml", "--local", *sets(*settings))
    assert outcome.code == 0, outcome.err
    return cluster.open_run("runs/small")


def test_a_run_learns_records_before_any_self_play():
    adam = "algorithm.optimizer=adam", "algorithm.learning_rate=0.02"
    run = train(*TIC_TAC_TOE, "records.steps=300", "stop.steps=300", *adam)
    assert run.status().games == 0
    first = selfplay("analyze", run.location, "--simulations", 0, "--json").json["policy"]
    assert sum(first[edge] for edge in "1357") > 0.9
    features = run.game.openspiel.features_of([decision_after(run.game.openspiel.rules, [1])])
    mover, other = run.policy().inference(features).values[0]
    assert mover < -0.8 and other > 0.8

    Path("Games.jsonl").unlink()
    resume = ["resume", run.location, "--local", *sets("stop.steps=320", "records.share=0.5")]
    assert selfplay(*resume).code == 0
    assert run.status().games and "record_loss" in run.metrics()["metric"].to_pylist()
    Path("runs/small/records.jsonl").unlink()
    assert_refused(selfplay(*resume, *sets("stop.steps=330")), "records.jsonl", "records.share=0")


def test_records_that_do_not_fit_the_buffer_all_get_their_turn(monkeypatch):
    monkeypatch.setattr(records, "MOST_POSITIONS", 2)
    Path("Games.jsonl").write_text(
        "".join(f'{{"history": [{cell}], "returns": [0, 0]}}\n' for cell in range(9))
    )
    loaded = load_job("job.yaml", [*TIC_TAC_TOE, "records.share=0.25", "algorithm.batch_size=4"])
    loaded.algorithm.augment, settings = False, loaded.job.records
    source = records.RecordSource(
        loaded.algorithm, settings, loaded.records.content.splitlines(), np.random.default_rng(0)
    )
    assert (
        settings.steps == 9
        and all(map(source.is_due, range(9)))
        and sum(map(source.is_due, range(9, 49))) == 10
    )
    assert {move for step in range(40) for move in source.draw(step)["policy"].argmax(axis=1)} == set(
        range(9)
    )


def test_the_clock_runs_and_workers_wait_while_the_records_are_learnt():
    run = create_run(*TIC_TAC_TOE, "records.steps=20").open()
    job = Job.model_validate(run.job())
    core = RunLearner(run, new_trainer(run, job, 0), job.stop)
    assert core.advance() and core.progress().seconds > 0
    loop = LearnerLoop(core, publish=lambda weights: weights)

    async def scenario():
        training = asyncio.create_task(loop.train())
        reply = await loop.exchange(0, [Experience(version=0, games=1, moves=5, samples={})], 0)
        assert reply.held and reply.weights.version == 20 and core.progress().games == 1
        training.cancel()

    asyncio.run(scenario())


def test_a_job_says_what_it_makes_of_its_records(workspace):
    (workspace / "club").mkdir()
    Path("club/Bad.jsonl").write_text('{"history": [4, 4]}\n')
    Path("club/job.yaml").write_text("game: tic_tac_toe\nrecords:\n  files: [Bad.jsonl, ../Games.*]\n")
    assert_refused(selfplay("train", "club/job.yaml"), "Bad.jsonl, game 1: move 2, action 4, is illegal")
    assert_refused(selfplay("check", "club/job.yaml", *sets("algorithm.kind=dqn")), "dqn cannot learn from")
    assert not (workspace / "runs").exists()
    (note,) = load_job("club/job.yaml", ["records.skip_bad=true"]).notes
    assert "from: 3, with 21 positions" in note and "result or of moves: 1." in note and "as bad: 1." in note


def test_checkpoints_keep_their_games_and_lose_them_with_their_weights():
    run = train(*ALPHAZERO, "game=leduc_poker", "stop.steps=2", "checkpoints.games=3")
    kept = Path("runs/small/checkpoints/0000000002.games.jsonl")
    assert selfplay("records", run.location).code == 0
    assert Path("games.jsonl").read_bytes() == kept.read_bytes()
    games = list(read_records([kept], run.game))
    assert len(games) == 3
    for record in games:
        state = run.game.openspiel.rules.new_initial_state()
        for action, policy, value in zip(record.history, record.policies, record.values, strict=True):
            assert (policy is None) == (value is None) == state.is_chance_node()
            assert policy is None or (action in policy and sum(policy.values()) == pytest.approx(1, abs=1e-3))
            state.apply_action(action)
        assert state.is_terminal() and state.returns() == record.returns
    run.checkpoints.delete(2)
    assert not kept.exists()
    assert_refused(selfplay("records", STORED_RUNS / "format-1/nfsp", "-o", "a.jsonl"), "does not search")


def test_a_slow_search_is_cut_down_so_that_games_end():
    run = cluster.open_run(STORED_RUNS / "format-1/alphazero")
    endless = SearchSettings(simulations=1_000_000)
    (record,) = sample_games(run.game, run.checkpoint().model(), endless, count=1, seconds=-1, seed=0)
    assert record.ending == "rules"


def test_a_bot_that_searches_takes_every_win():
    policy = cluster.open_run(STORED_RUNS / "format-1/alphazero").policy()
    wins = {(0, 3, 1, 4): 2, (6, 3, 7, 4): 8, (2, 1, 5, 4): 8, (8, 1, 4, 2): 0}
    states = [decision_after(policy.game.openspiel.rules, history) for history in wins]
    assert [*map(PolicyBot(policy, simulations=64).step, states)] == [*wins.values()]
    assert [*map(PolicyBot(policy).step, states)] != [*wins.values()]
    with pytest.raises(InputError, match="Only a checkpoint's policy"):
        PolicyBot(UniformPolicy(policy.game), simulations=64)


@needs("gnugo")
def test_selfplay_gtp_plays_gnu_go_and_sgfmill_reads_the_games():
    shutil.copytree(STORED_RUNS / "format-1/go", "my runs/go")
    ours = f"gtp:{shlex.quote(str(BIN / 'selfplay'))} gtp 'my runs/go' --simulations 2"
    game = cluster.open_run("my runs/go").game
    match = ["match", ours, GNU_GO, "--game", game.spec.name, "--games", 2, "--engine-seconds", 600]
    result = selfplay(*match, "--record", "games.sgf", "--json").json
    trees = [
        *map(
            sgf.Sgf_game.from_coarse_game_tree,
            sgf_grammar.parse_sgf_collection(Path("games.sgf").read_bytes()),
        )
    ]
    assert [tree.get_player_name("b") for tree in trees] == [ours, GNU_GO]
    winners = [tree.get_player_name(tree.get_winner()) for tree in trees if tree.get_winner()]
    assert winners.count(GNU_GO) == result["losses"] > 0
    for record in read_records([Path("games.sgf")], game):
        with pytest.raises(InputError, match="the game is over after its history"):
            decision_after(game.openspiel.rules, record.history)
    assert_refused(selfplay("gtp", STORED_RUNS / "format-1/alphazero"), "GTP is for go")


@needs("stockfish")
def test_a_chess_checkpoint_finishes_games_against_stockfish():
    Path("mate.pgn").write_text(PGN)
    train(*ALPHAZERO, "game=chess", "records.files=mate.pgn", "stop.steps=1", "checkpoints.games=0")
    match = ["match", "runs/small", "uci:stockfish depth=4 Hash=1", "--games", 2]
    assert selfplay(*match, "--record", "games.pgn", "--json").json["losses"] == 2
    with Path("games.pgn").open() as file:
        for colour in ("White", "Black"):
            tree = chess.pgn.read_game(file)
            assert tree.end().board().is_checkmate() and tree.headers[colour].startswith("uci:")
            assert tree.headers["Result"] == tree.end().board().result()
    assert_refused(selfplay(*match, "--record", "games.pgn"), "add --force")
    assert_refused(selfplay(*match, "--record", "games.sgf"), "SGF is for go")
