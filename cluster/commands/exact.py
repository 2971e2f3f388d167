"""`selfplay nashconv`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cluster.commands.options import CheckpointOrGameArgument, ForceOption, JsonOption
from cluster.commands.output import check_can_write, print_fields, print_json, print_table
from selfplay.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from evaluation import GameTree
    from evaluation.exact.explanation import Decision, Line

commands = typer.Typer()

EXPLAINED_STATES = 10
SHOWN_CHOICES = 4
PRECISION, SECONDS = 0.001, 600.0


@commands.command()
def nashconv(
    target: CheckpointOrGameArgument,
    policy: Annotated[
        str | None,
        typer.Option(
            help="greedy, network, search, uniform, cfr, a league's mixture, or a JSON file. "
            "Default: the headline policy, or uniform."
        ),
    ] = None,
    simulations: Annotated[
        int | None, typer.Option(min=1, max=1_000_000, help="For --policy search.")
    ] = None,
    precision: Annotated[
        float | None,
        typer.Option(min=1e-12, help=f"For --policy cfr: the NashConv to reach. Default: {PRECISION}."),
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(min=0, help=f"For --policy cfr: when to give up. Default: {SECONDS:g}.")
    ] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the policy as JSON.")] = None,
    force: ForceOption = False,
    explain: Annotated[bool, typer.Option("--explain", help="Show where the policy loses most.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Compute exactly how much a policy can be exploited."""
    from cluster.commands.subjects import Subject
    from evaluation import Explanation, GameTree, gains
    from evaluation.exact.policy_files import check_fits_a_file, write_policy_file
    from evaluation.exact.tree import tree_and_table

    named = None if simulations or (policy and Path(policy).is_file()) else policy
    solves = named == "cfr"
    if not solves and (precision, seconds) != (None, None):
        raise InputError("--precision and --seconds are for --policy cfr.")
    if save:
        check_can_write(save, force)
    subject = Subject.open(target)
    kind = policy or ("search" if simulations else subject.default_kind)
    described = subject.describe(kind)
    solved: dict[str, Any] = {}
    if solves:
        tree = GameTree.from_game(subject.game)
        if save:
            check_fits_a_file(tree)
        table, described, solved = _solve(
            tree, precision or PRECISION, SECONDS if seconds is None else seconds
        )
    elif named == "mixture":
        tree, table = subject.mixture()
    else:
        tree, table = tree_and_table(subject.game, subject.policy_or_file(kind, simulations))
    if save:
        write_policy_file(save, tree, table)
    gained = gains(tree, table).tolist()
    report = {
        "game": tree.game.spec.name,
        "policy": kind,
        "nash_conv": sum(gained),
        "gains": gained,
        "exact": True,
        **solved,
    }
    states, line = [], None
    if explain:
        explanation = Explanation(tree, table)
        states = [state for state in explanation.costliest(EXPLAINED_STATES) if round(state.cost, 12) > 0]
        line = explanation.line()
        report |= {"costliest": [asdict(state) for state in states], "line": line and asdict(line)}
    if as_json:
        print_json(report)
        return
    print_fields(
        [
            ("Game", f"{tree.game.spec.name}, {tree.size}"),
            ("Policy", described),
            ("NashConv", f"{sum(gained):.10g} (exact)"),
            ("Gains", ", ".join(f"player {seat}: {gain:.6g}" for seat, gain in enumerate(gained))),
        ]
    )
    if states:
        _print_costliest(states)
    if line:
        _print_line(line)


def _solve(tree: GameTree, precision: float, seconds: float) -> tuple[np.ndarray, str, dict[str, Any]]:
    """The table, and how far the solver got: in words, and for JSON."""
    from evaluation import solve

    table, gap, iterations = solve(tree, precision, seconds)
    verdict = "reached" if gap <= precision else "was not reached in time"
    described = f"cfr, after {iterations:,} iterations; precision {precision:g} {verdict}"
    return table, described, {"iterations": iterations, "precision": precision, "reached": gap <= precision}


def _print_costliest(states: list[Decision]) -> None:
    def where(state: Decision) -> str:
        """A policy file needs the information state, and a reader the words."""
        texts = dict.fromkeys([state.information_state, state.situation])
        return ": ".join(" / ".join(text.strip().splitlines()) for text in texts) or "(start)"

    def plays(state: Decision) -> str:
        likeliest = sorted(state.choices, key=lambda choice: -choice.probability)
        shown = [
            f"{choice.label} {choice.probability:.0%}" for choice in likeliest if choice.probability >= 0.005
        ]
        return ", ".join(shown[:SHOWN_CHOICES] + ["..."] * (len(shown) > SHOWN_CHOICES))

    print("\nWhere a best response gains most. The costs of all information states sum to NashConv.")
    print_table(
        ["cost", "player", "information state", "the policy plays", "a best response plays"],
        [
            [
                state.cost,
                state.player,
                where(state),
                plays(state),
                next(choice.label for choice in state.choices if choice.best),
            ]
            for state in states
        ],
    )


def _print_line(line: Line) -> None:
    print(f"\nA best response as player {line.exploiter} against the policy: {', '.join(line.moves)}")
    print(line.board.rstrip())
    print(f"Returns: {', '.join(f'{value:g}' for value in line.returns)}")
    print(f'History: "{" ".join(map(str, line.history))}"')
