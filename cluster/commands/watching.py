"""The dashboard, and its SQL on the command line."""

import os
import socket
import sys
from typing import Annotated

import typer

from cluster.commands.options import JsonOption, StorageOption, TrustOption
from cluster.commands.output import print_json, print_table
from selfplay.errors import InputError

commands = typer.Typer()


@commands.command()
def dashboard(
    storage: StorageOption = "runs",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    host: Annotated[str, typer.Option(help="Beyond loopback, set SELFPLAY_DASHBOARD_TOKEN.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name that it is reached by. Repeatable.")
    ] = None,
    trust_game_code: TrustOption = False,
) -> None:
    """Watch, compare, query and play the runs in a storage, in a browser."""
    import uvicorn

    from cluster.dashboard.access import TOKEN_VARIABLE, Access
    from cluster.dashboard.app import create_app

    access = Access(host, os.environ.get(TOKEN_VARIABLE, "").strip(), tuple(allow_host or ()))
    app = create_app(storage, access, trust_game_code)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or small answers wait 40 ms
    shown = f"[{host}]" if ":" in host else host
    print(f"The dashboard is at http://{shown}:{listener.getsockname()[1]}/ until Ctrl-C.", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


@commands.command()
def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="One SELECT, in DuckDB's dialect.")],
    storage: StorageOption = "runs",
    as_json: JsonOption = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV and nothing else.")] = False,
    seconds: Annotated[int, typer.Option(min=1, help="The limit on time.")] = 60,
    memory: Annotated[
        int, typer.Option(min=64, max=2**24, metavar="MIB", help="The limit on memory.")
    ] = 2048,
    rows: Annotated[int, typer.Option(min=1, help="The limit on the answer's rows.")] = 1_000_000,
) -> None:
    """Run SQL over the tables runs, metrics, results and league.

    For example: selfplay query "SELECT run, min(value) FROM results WHERE metric = 'nash_conv' GROUP BY run"
    """
    from cluster.dashboard.sql import Limits, run_query
    from cluster.runs.catalog import Catalog

    if as_json and as_csv:
        raise InputError("Choose one of --json and --csv.")
    answer = run_query(Catalog(storage), sql, Limits(seconds, memory, rows, answer_mebibytes=memory))
    for warning in answer.warnings:
        print(warning, file=sys.stderr)
    if as_json:
        print_json(answer.objects())
    elif as_csv:
        print(answer.csv(), end="")
    else:
        print_table(answer.columns, answer.rows)
