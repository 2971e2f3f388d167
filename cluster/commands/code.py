"""`selfplay code`, and the option with which other commands accept a run's code."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import typer

from cluster.commands.options import RunArgument, TrustOption

commands = typer.Typer()


def with_trust_option(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def trusting(*, trust_game_code: bool, **arguments: Any) -> None:
        from cluster.runs.code.trust import accepting

        with accepting(trust_game_code):
            command(**arguments)

    signature = inspect.signature(command, eval_str=True)
    option = inspect.Parameter(
        "trust_game_code", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=TrustOption
    )
    trusting.__signature__ = signature.replace(parameters=[*signature.parameters.values(), option])  # type: ignore[attr-defined]
    return trusting


@commands.command()
def code(run: RunArgument) -> None:
    """Print the code that a run stores, without running it."""
    from cluster.jobs.stored import all_code
    from cluster.runs.reader import open_run

    opened = open_run(run)
    stored = all_code(opened, opened.job())
    for each in stored:
        print(f"# ==== {each}, SHA-256 {each.digest}")
        for heading, text in each.texts.items():
            print(_visible(f"# ---- {heading}\n{text.rstrip()}\n"))
    if not stored:
        print(f"{opened.name} stores no code.")


def _visible(text: str) -> str:
    """A terminal would obey control characters, with which code could hide its own lines."""
    return "".join(each if each.isprintable() or each in "\n\t" else ascii(each)[1:-1] for each in text)
