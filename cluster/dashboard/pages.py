"""The pages. All that a view depends on is in its URL."""

import shlex
import statistics
import time
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

import jinja2
import plotly
import yaml
from fastapi import APIRouter, Query, Request, Response
from fastapi.templating import Jinja2Templates
from rich.text import Text

from cluster import wording
from cluster.commands.output import cell
from cluster.dashboard import run_list, sql
from cluster.dashboard.comparison import Group, differences, group_runs
from cluster.dashboard.context import CurrentContext
from cluster.dashboard.play_session import DEFAULT_SIMULATIONS, MOST_SIMULATIONS, can_search
from cluster.runs.reader import Row, best_result

router = APIRouter(include_in_schema=False)

_DECISIONS_PER_PAGE = 24
_EVENTS_LISTED = 100

Column = Literal[
    "name", "state", "game", "algorithm", "value", "step", "games", "games_per_second", "seconds", "created"
]


def _ago(moment: float) -> str:
    seconds = time.time() - moment
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{wording.counted(seconds // length, unit)} ago"
    return "just now"


_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters.update(
    cell=cell,
    clock=wording.clock,
    ago=_ago,
    unstyle=lambda text: Text.from_ansi(text).plain,  # Ray colours its tracebacks
    metric_name=wording.metric_name,
    run_path=lambda name: f"/runs/{quote(name, safe='')}",
)
_environment.globals.update(plotly_version=plotly.__version__, command=wording.command, speed=wording.speed)
_templates = Jinja2Templates(env=_environment)


def render(request: Request, template: str, status_code: int = 200, **values: Any) -> Response:
    def link(**changes: Any) -> str:
        return "?" + request.url.include_query_params(**changes).query

    storage = request.app.state.context.catalog.as_typed
    return _templates.TemplateResponse(
        request, template, values | {"link": link, "storage": storage}, status_code
    )


@router.get("/")
def runs_page(
    request: Request,
    context: CurrentContext,
    q: str = "",
    state: str = "",
    sort: Column = "created",
    order: Literal["ascending", "descending"] = "descending",
) -> Response:
    every = run_list.all_rows(context.catalog)
    rows = run_list.arrange(every, q, state, sort, order == "descending")
    counts = Counter(row["state"] for row in every)
    first_run = shlex.join(
        ["selfplay", "train", "tic_tac_toe-alphazero", "--set", f"storage={context.catalog.root.location}"]
    )
    view: dict[str, Any] = {"q": q, "state": state, "sort": sort, "order": order}
    return render(request, "runs.html", rows=rows, counts=counts, first_run=first_run, **view)


@router.get("/runs/{name}")
def run_page(request: Request, context: CurrentContext, name: str) -> Response:
    run = context.catalog.run(name)
    run.metrics()  # a damaged table is reported here, not left as an empty chart
    job, steps = run.job(), run.checkpoints.steps()
    results = {row["step"]: row for row in run.headline_results()}
    return render(
        request,
        "run.html",
        run=run,
        job=job,
        job_text=yaml.safe_dump(job, sort_keys=False, allow_unicode=True),
        status=run.status(),
        steps=steps[::-1],
        results=results,
        best=best_result(results[step] for step in steps if step in results),
        events=run.events().to_pylist()[::-1][:_EVENTS_LISTED],
        loadable=context.models.may_load(run),
    )


def _latest(group: Group) -> Row | None:
    results = [result for run in group.runs if (result := run.status().result)]
    if not results:
        return None
    values: list[Any] = [result["value"] for result in results]
    return results[0] | {"value": statistics.median(values), "low": min(values), "high": max(values)}


@router.get("/compare")
def compare_page(
    request: Request,
    context: CurrentContext,
    run: Annotated[list[str] | None, Query()] = None,
    seeds: Literal["joined", "apart"] = "joined",
) -> Response:
    runs, damaged = context.readable(run or [])
    groups = group_runs(runs, seeds == "joined")
    return render(
        request,
        "compare.html",
        runs=runs,
        groups=groups,
        latest=[_latest(group) for group in groups],
        differences=differences(groups),
        damaged=damaged,
        seeds=seeds,
    )


@router.get("/query")
def query_page(request: Request, text: Annotated[str, Query(alias="sql")] = "") -> Response:
    return render(
        request, "query.html", sql=text, examples=sql.EXAMPLES, tables=sql.TABLES, limits=sql.Limits()
    )


@router.get("/runs/{name}/play")
def play_page(
    request: Request,
    context: CurrentContext,
    name: str,
    checkpoint: str = "latest",
    seat: int = 0,
    simulations: int = DEFAULT_SIMULATIONS,
) -> Response:
    run = context.catalog.run(name)
    with context.models.lock:
        policy = context.models.policy(run.checkpoint(checkpoint))
        searches = can_search(policy)
    return render(
        request,
        "play.html",
        run=run,
        job=run.job(),
        status=run.status(),
        spec=policy.game.spec,
        checkpoint=checkpoint,
        seat=seat,
        simulations=simulations if searches else None,
        most_simulations=MOST_SIMULATIONS,
    )


@router.get("/runs/{name}/strategy")
def strategy_page(
    request: Request,
    context: CurrentContext,
    name: str,
    checkpoint: str = "latest",
    policy: Literal["greedy", "network"] | None = None,
    player: Annotated[str, Query(pattern=r"^[0-9]{0,3}$")] = "",
    order: Literal["cost", "game"] = "cost",
    q: str = "",
    page: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    run = context.catalog.run(name)
    chosen = run.checkpoint(checkpoint)
    with context.models.lock:
        strategy = context.models.strategy(chosen, policy)
        rows = strategy.rows(order == "cost", int(player) if player else None, q)
        first = min((page - 1) * _DECISIONS_PER_PAGE, len(rows))
        return render(
            request,
            "strategy.html",
            run=run,
            job=run.job(),
            status=run.status(),
            checkpoint=checkpoint,
            step=chosen.step,
            policy=policy or run.record.headline,
            strategy=strategy,
            decisions=strategy.decisions(rows[first : first + _DECISIONS_PER_PAGE]),
            first=first,
            matches=len(rows),
            player=player,
            order=order,
            q=q,
            page=page,
        )
