"""The manual's commands and snippets are run. Those that need a cluster or long training are only validated."""

import io
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

import evaluation
from cluster.cli import build_app
from cluster.experiments.sweep import read_sweep
from cluster.jobs.job import Job
from cluster.jobs.loading import load_job
from docs import settings_tables as tables
from learner.algorithms import ALGORITHMS
from tests.cluster.helpers import STORED_RUNS, selfplay
from tests.evaluation.programs import is_installed

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/**/*.md"))]
# tests/cluster runs each of these for real.
ONLY_VALIDATED = {"train", "submit", "resume", "scale", "apply", "stop", "logs", "dashboard"}
WITH_ENGINES = {"docs/engines.md"}
SHORTER = {
    "exploit": ["--steps", "2", "--games", "100"],
    "match": ["--games", "2"],
    "sweep": ["--local", "--set", "stop.games=500", "--set", "algorithm.warm_up=64"],
    "bench": ["--seconds", "0"],
}


@pytest.fixture(autouse=True)
def what_the_pages_take_as_given(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO("\n" * 100))
    shutil.copytree(STORED_RUNS / "format-1/alphazero", "runs/my-run")  # tic-tac-toe, as the README trains it
    Path("job.yaml").write_text("game: connect_four\n")
    Path("solved.tsv").write_text("history\tbest\n0 3 1 4\t2\n")
    tree = evaluation.GameTree.from_game("kuhn_poker")
    rows = (f'"{tree.name(row)}": [1, 0]' for row in range(len(tree.uniform_policy())))
    Path("policy.json").write_text(f"{{{', '.join(rows)}}}")


def try_command(line, page):
    name, *words = shlex.split(line.partition(" > ")[0], comments=True)
    if name in ONLY_VALIDATED:
        given = typer.main.get_command(build_app()).commands[name].make_context(name, list(words)).params
        if "job" in given:
            run = f"runs/{load_job(given['job'], given['settings']).job.name}"
            if name == "train" and run in (ROOT / page).read_text() and not Path(run).exists():
                # The page goes on to use this run, so it is trained: in this process, for one update.
                outcome = selfplay(name, *words, "--local", "--set", "stop.steps=1")
                assert outcome.code == 0, (line, outcome)
    else:
        outcome = selfplay(name, *words, *SHORTER.get(name, ()))
        assert outcome.code == 0 and outcome.out, (line, outcome)


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_snippets_work(page):
    if page in WITH_ENGINES and not all(map(is_installed, ("gnugo", "gnubg", "stockfish"))):
        pytest.skip("an engine is not installed")
    names = {}
    parts = re.split(r"^```(\w+)\n(.*?)^```$", (ROOT / page).read_text(), flags=re.MULTILINE | re.DOTALL)
    for prose, language, code in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
        file = re.search(r"`([\w.]+)`:\s*$", prose)
        if language == "yaml":
            path = Path(file[1] if file else "job.yaml")
            path.write_text(code)
            assert read_sweep(path)[0].load().job.game in code
        elif file:
            Path(file[1]).write_text(code)
        elif language == "python":
            exec(code, names)
        elif language == "sh":
            for line in re.findall(r"(?:^|-- |bin/)selfplay (.*)", code, flags=re.MULTILINE):
                try_command(line, page)
    for line in re.findall(
        r"^\|.*\| `selfplay (.* job\.\w+.*)` \|$", "".join(parts[::3]), flags=re.MULTILINE
    ):
        try_command(line, page)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / (file or Path(page).name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", tables.PAGES, ids=lambda page: page.name)
def test_tables_of_settings_are_current(page):
    assert page.read_text() == tables.rewritten(page), "run python docs/settings_tables.py"


def test_every_setting_is_in_a_table():
    def names(owner):
        for name, field in owner.model_fields.items():
            section = name != "algorithm" and tables.section_of(field)
            yield from names(section) if section else [name]

    listed = {
        tables.owner_of(key, page)[1]
        for page in tables.PAGES
        for _, section, _, rows in tables.TABLE.findall(page.read_text())
        for row in rows.splitlines()
        for key in tables.keys_of(row, section)
    }
    for owner in (Job, *(algorithm.settings_type for algorithm in ALGORITHMS.values())):
        assert set(names(owner)) <= listed
