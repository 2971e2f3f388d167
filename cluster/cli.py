"""The `selfplay` command."""

import importlib
import sys

import typer

from cluster.errors import RunFailed
from selfplay.errors import InputError

# Each module of `cluster.commands` has a `commands = typer.Typer()`, and imports heavy things inside them.
COMMAND_MODULES = [
    "running",
    "experiments",
    "checking",
    "reading",
    "searching",
    "exact",
    "strength",
    "exploit",
    "watching",
    "using",
    "games",
]


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Self-play training on Ray for any OpenSpiel game.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for module in COMMAND_MODULES:
        app.add_typer(importlib.import_module(f"cluster.commands.{module}").commands)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 when done, 1 when the run or the command failed, and 2 for bad input."""
    try:
        build_app()(arguments, prog_name="selfplay")
    except (InputError, RunFailed, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
