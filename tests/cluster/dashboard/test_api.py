import shutil
import signal
import subprocess
from pathlib import Path
from urllib.parse import quote

import httpx2
import pytest

from cluster.dashboard import strategy
from cluster.dashboard.access import TOKEN_VARIABLE, Access
from cluster.storage import Folder
from tests.cluster.dashboard.stored import StoredRun, client
from tests.cluster.helpers import assert_refused, selfplay
from tests.cluster.local_cluster import BIN
from tests.selfplay.games.test_compiled_classes import BANK

TOKEN = "a-token-of-some-length"
EXAMPLE = (Path(__file__).parents[3] / "examples" / "high_roll.py").read_text()


def test_the_command_serves_what_runs_lists_until_interrupted(tmp_path):
    StoredRun(tmp_path, "one").train(1.0)
    command = [BIN / "selfplay", "dashboard", "--storage", tmp_path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            (url,) = (
                word for word in process.stdout.readline().split() if word.startswith("http://127.0.0.1:")
            )
            served = httpx2.get(f"{url}api/runs", timeout=60, trust_env=False).json()
            assert_refused(selfplay("dashboard", "--port", httpx2.URL(url).port), "Cannot listen")
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert served == selfplay("runs", "--storage", tmp_path, "--json").json


def test_a_run_and_its_tables_on_s3(s3_storage):
    StoredRun(s3_storage, "one").train(1.0, 0.5).save()
    api = client(s3_storage)
    assert [row["name"] for row in api.get("/api/runs").json()] == ["one"]
    assert api.get("/api/runs/one").json()["checkpoints"] == [200]
    assert [row["value"] for row in api.get("/api/runs/one/results?offset=1").json()] == [0.5]
    assert api.get("/api/query", params={"sql": "SELECT count(*) n FROM metrics"}).json() == [{"n": 4}]


def test_a_refresh_reads_only_the_status_and_new_files(tmp_path, monkeypatch):
    stored, api = StoredRun(tmp_path, "one").train(1.0, 0.5), client(tmp_path)
    api.get("/api/charts?run=one")
    stored.train(0.25)
    read, honest = [], Folder.read
    monkeypatch.setattr(
        Folder, "read", lambda folder, name: read.append((folder / name).parent.name) or honest(folder, name)
    )
    (chart, *_) = api.get("/api/charts?run=one").json()["charts"]
    assert chart["lines"][0]["y"] == [1.0, 0.5, 0.25]
    assert sorted(name for name in read if name != "status") == ["metrics", "results"]


def test_a_name_used_again_shows_the_new_run(tmp_path):
    StoredRun(tmp_path, "one").train(1.0)
    api = client(tmp_path)
    api.get("/api/runs")
    shutil.rmtree(tmp_path / "one")
    StoredRun(tmp_path, "one", game="hex").train(0.5)
    assert api.get("/api/runs").json()[0]["game"] == "hex"


def test_damaged_runs_are_shown_as_such_while_the_others_load(tmp_path):
    for name in ("good", "record"):
        StoredRun(tmp_path, name).train(1.0)
    for copy in (tmp_path / "record").glob("run.*"):
        copy.write_text("{")
    StoredRun(tmp_path, "table").train(1.0).damage("results")
    api = client(tmp_path)
    assert api.get("/").text.count('class="state damaged"') == 1
    assert api.get("/runs/good").status_code == 200
    assert all("damaged" in api.get(f"/runs/{name}").text.lower() for name in ("record", "table"))
    assert api.get("/compare?run=good&run=record&run=table&run=gone").text.count("is left out") == 3
    assert api.get("/api/runs/table/results").headers["Selfplay-Damaged"].startswith("table/results/")
    states = api.get("/api/query", params={"sql": "SELECT state FROM runs ORDER BY name"}).json()
    assert [row["state"] for row in states] == ["finished", "damaged", "finished"]
    assert [row["state"] for row in api.get("/api/runs").json()] == [row["state"] for row in states]
    answer = api.get("/api/query/preview", params={"sql": "SELECT DISTINCT run FROM results"}).json()
    assert (answer["rows"], len(answer["warnings"])) == ([["good"]], 2)


def test_empty_storage_says_how_to_start(tmp_path):
    absent, empty = (client(folder).get("/").text for folder in (tmp_path / "absent", tmp_path))
    assert "selfplay train tic_tac_toe-alphazero" in absent
    assert ("does not exist" in absent, "does not exist" in empty) == (True, False)


def test_runs_are_filtered_and_sorted_by_the_url(tmp_path):
    StoredRun(tmp_path, "first").train(0.5)
    StoredRun(tmp_path, "second").train(0.1)
    StoredRun(tmp_path, "third", game="hex").train(0.3, state="failed")
    StoredRun(tmp_path, "unevaluated")

    def names(search):
        parts = client(tmp_path).get(f"/?{search}").text.split('id="open:')[1:]
        return [part.partition('"')[0] for part in parts]

    assert names("sort=value&order=ascending") == ["second", "third", "first", "unevaluated"]
    assert names("sort=name&q=TIC+finished") == ["second", "first"]
    assert names("state=failed") == ["third"]


@pytest.mark.parametrize("name", ["..", "../outside", "%2e%2e", "absent", "a\0b"])
def test_a_name_cannot_leave_the_storage(tmp_path, name):
    StoredRun(tmp_path, "outside").train(1.0).save()
    api = client(tmp_path / "storage")
    assert api.get("/api/charts", params={"run": name}).json()["charts"] == []
    assert api.post("/api/games", json={"run": name}).status_code == 404


def test_a_checkpoint_downloads_under_the_runs_name(tmp_path):
    name = 'é "x"; #1'
    stored = StoredRun(tmp_path, name).train(1.0).save()
    response = client(tmp_path).get(f"/api/runs/{quote(name)}/checkpoints/best/safetensors")
    assert selfplay("export", stored.run.location, "-o", tmp_path / "own.safetensors").code == 0
    assert response.content == (tmp_path / "own.safetensors").read_bytes()
    assert response.headers["content-disposition"].endswith(f"''{quote(name)}-100.safetensors")


@pytest.mark.parametrize("path", ["/?sort=colour", "/api/charts?run=a&x=moon", "/runs/one/play?checkpoint=7"])
def test_a_wrong_parameter_is_named(tmp_path, path):
    StoredRun(tmp_path, "one").train(1.0).save()
    response = client(tmp_path).get(path)
    assert response.status_code == 400
    assert path.rpartition("=")[0].split("&")[-1].split("?")[-1] in response.text


def test_the_host_header_is_checked(tmp_path):
    api = client(tmp_path, Access(names=("Lab.example",)))
    hosts = {"localhost:8000": 200, "[::1]:80": 200, "lab.example": 200, "other.example": 400, "[": 400}
    assert {host: api.get("/api/runs", headers={"host": host}).status_code for host in hosts} == hosts


def test_other_sites_and_large_bodies_are_refused(tmp_path):
    api = client(tmp_path)
    assert api.get("/api/runs", headers={"sec-fetch-site": "cross-site"}).status_code == 403
    too_large = api.post("/api/games", json={"run": "x" * 100_000})
    assert (too_large.status_code, list(too_large.json())) == (413, ["error"])


def test_a_mistyped_move_is_not_played(tmp_path):
    StoredRun(tmp_path, "one").train(1.0).save()
    api = client(tmp_path)
    assert api.post("/api/games", json={"run": "one", "simulation": 0}).status_code == 400
    moves = f"/api/games/{api.post('/api/games', json={'run': 'one', 'simulations': 0}).json()['id']}/moves"
    assert [api.post(moves, json=body).status_code for body in ({"move": 3}, {})] == [400, 400]
    assert len(api.post(moves, json={"action": None}).json()["moves"]) == 2


def test_a_repeated_move_that_names_its_turn_is_played_once(tmp_path):
    StoredRun(tmp_path, "one").train(1.0).save()
    api = client(tmp_path)
    moves = f"/api/games/{api.post('/api/games', json={'run': 'one', 'simulations': 0}).json()['id']}/moves"
    first, again = (api.post(moves, json={"action": None, "turn": 0}).json() for _ in range(2))
    assert first == again and len(again["moves"]) == 2
    assert api.post(moves, json={"action": None, "turn": 5}).status_code == 400


def test_any_other_address_needs_a_token(tmp_path, monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    with pytest.raises(ValueError, match=TOKEN_VARIABLE):
        Access("0.0.0.0")
    monkeypatch.setenv(TOKEN_VARIABLE, "short")
    assert_refused(selfplay("dashboard"), "at least 16")
    api = client(tmp_path, Access("0.0.0.0", TOKEN))
    assert {api.get(path).status_code for path in ("/", "/api/runs", "/static/page.js")} == {401}
    assert api.get("/", auth=("", TOKEN + "é")).status_code == 401
    assert api.get("/", auth=("anyone", TOKEN)).status_code == 200
    assert api.get("/api/runs", headers={"authorization": f"Bearer {TOKEN}"}).status_code == 200


def test_a_stored_game_file_runs_only_when_trusted(tmp_path):
    mark = tmp_path / "ran"
    source = f"{EXAMPLE}\nopen({str(mark)!r}, 'w').close()"
    StoredRun(tmp_path, "own", game="./high_roll.py:HighRoll", source=source).train(1.0).save()
    mark.unlink()
    api = client(tmp_path)
    assert api.get("/runs/own").status_code == 200
    for path in ("/runs/own/play", "/runs/own/strategy", "/api/runs/own/checkpoints/latest/onnx"):
        assert "--trust-game-code" in api.get(path).text
    assert api.post("/api/games", json={"run": "own"}).status_code == 403
    assert not mark.exists()
    started = client(tmp_path, trust_code=True).post("/api/games", json={"run": "own"})
    assert started.json()["view"]["text"].startswith("Your die")
    assert mark.exists()


@pytest.mark.parametrize("game", ["./game.py:Game", "gym:some_module:Id-v0"])
def test_a_name_that_points_to_code_needs_trust_even_when_none_is_stored(tmp_path, game):
    stored = StoredRun(tmp_path, "own").train(1.0).save()
    job = stored.folder / "jobs"
    job.write("000001.json", job.read("000001.json").replace(b"tic_tac_toe", game.encode()))
    assert client(tmp_path).post("/api/games", json={"run": "own"}).status_code == 403


def test_the_strategy_page_lists_a_small_game_and_refuses_a_large_one(tmp_path):
    StoredRun(tmp_path, "kuhn", game="kuhn_poker", headline="network").train(1.0).save("policy")
    StoredRun(tmp_path, "large", game="connect_four").train(1.0).save()
    api = client(tmp_path)
    exact = selfplay("nashconv", tmp_path / "kuhn", "--json").json["nash_conv"]
    assert f"<dd>{exact:.4g}</dd>" in api.get("/runs/kuhn/strategy").text
    assert "1 to 12 of 12" in api.get("/runs/kuhn/strategy?player=").text
    assert "1 to 3 of 3" in api.get("/runs/kuhn/strategy?player=0&q=PB").text
    assert "1 to 2 of 2" in api.get("/runs/kuhn/strategy?q=King+bet").text
    assert "too many positions" in api.get("/runs/large/strategy").text


def test_a_compiled_game_is_played_and_browsed_within_a_size(tmp_path, monkeypatch):
    StoredRun(tmp_path, "bank", game="./bank.py:Bank", source=BANK, headline="network").train(1.0).save(
        "policy"
    )
    api = client(tmp_path, trust_code=True)
    started = api.post("/api/games", json={"run": "bank"}).json()
    moved = api.post(f"/api/games/{started['id']}/moves", json={"action": 0})
    assert moved.status_code == 200 and moved.json() != started["view"]
    exact = selfplay("nashconv", tmp_path / "bank", "--trust-game-code", "--json").json["nash_conv"]
    assert f"<dd>{exact:.4g}</dd>" in api.get("/runs/bank/strategy").text

    monkeypatch.setattr(strategy, "MAX_ROW_BYTES", 400)
    with monkeypatch.context() as patch:
        patch.delattr(strategy.GameTree, "for_networks")  # the estimate alone refuses
        assert "too many positions" in client(tmp_path, trust_code=True).get("/runs/bank/strategy").text
    monkeypatch.setattr(strategy, "seems_larger", lambda *_: False)
    assert "too many positions" in client(tmp_path, trust_code=True).get("/runs/bank/strategy").text
