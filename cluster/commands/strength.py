"""`selfplay match` and `selfplay evaluate`."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cluster.commands.options import ForceOption, JsonOption
from cluster.commands.output import print_fields, print_json, print_table
from selfplay.errors import InputError

if TYPE_CHECKING:
    from cluster.commands.subjects import Subject
    from evaluation.results import Interval
    from evaluation.sampled.matches import Match

commands = typer.Typer()

BOT = re.compile(r"random|mcts(?::(?P<simulations>[1-9]\d{0,6}))?")
MCTS_SIMULATIONS = 1000
SIDE_HELP = (
    "A checkpoint, a policy in a JSON file, random, OpenSpiel's bot as mcts or mcts:SIMULATIONS, "
    "or an engine: gtp:COMMAND, uci:COMMAND, gnubg or gnubg:PLIES."
)

SeedOption = Annotated[int, typer.Option(min=0, max=2**30, help="The same seed gives the same games.")]
SimulationsOption = Annotated[
    int, typer.Option(min=0, max=1_000_000, help="Search before each move. 0 is the bare network.")
]


@commands.command()
def match(
    first: Annotated[str, typer.Argument(metavar="A", help=SIDE_HELP)],
    second: Annotated[str, typer.Argument(metavar="B", help=SIDE_HELP)],
    games: Annotated[
        int, typer.Option(min=2, max=1_000_000, help="Rounded up to whole rounds of seats.")
    ] = 200,
    simulations: SimulationsOption = 0,
    opening_moves: Annotated[
        int | None, typer.Option(min=0, max=1000, help="Start each round with up to this many random moves.")
    ] = None,
    game: Annotated[str | None, typer.Option(help="Needed only if neither side is a checkpoint.")] = None,
    engine_seconds: Annotated[
        float, typer.Option(min=0.01, max=86_400, help="An engine that takes longer over a move has stalled.")
    ] = 60,
    record: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the games: NAME.sgf, NAME.pgn or NAME.jsonl.")
    ] = None,
    force: ForceOption = False,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Play A against B, with varied openings and seats swapped."""
    from cluster.commands.subjects import Subject
    from cluster.runs.reader import names_checkpoint, names_policy_file
    from evaluation.exact.untrainable import load_any_game
    from evaluation.players.bots import MctsBot
    from evaluation.players.engines import engine_for, names_engine
    from evaluation.players.file_policy import FilePolicy
    from evaluation.sampled.matches import play_match
    from selfplay.policies.policy import Policy, UniformPolicy
    from selfplay.records.files import writing_records
    from selfplay.records.record import Record

    subjects = {}
    for side in (first, second):
        if BOT.fullmatch(side) or names_engine(side) or names_policy_file(side):
            continue
        if not names_checkpoint(side):
            raise InputError(
                f"'{side}' is not a checkpoint (STORAGE/NAME), a policy file, random, mcts or mcts:SIMULATIONS, "
                "or an engine (gtp:COMMAND, uci:COMMAND or gnubg)."
            )
        subjects[side] = Subject.open(side)
    named = [subject.game for subject in subjects.values()] + ([load_any_game(game)] if game else [])
    if not named:
        raise InputError("Neither side is a checkpoint, so name the game with --game.")
    if len(names := dict.fromkeys(each.spec.name for each in named)) > 1:
        raise InputError(f"A match needs one game, and these differ: {' and '.join(names)}.")
    for other in named[1:]:
        named[0].spec.check_same_files(other.spec)

    opened = contextlib.ExitStack()

    def player(side: str, seed: int) -> Policy:
        if side == "random":
            return UniformPolicy(named[0])
        if bot := BOT.fullmatch(side):
            return MctsBot(named[0], int(bot["simulations"] or MCTS_SIMULATIONS), seed)
        if names_engine(side):
            return opened.enter_context(engine_for(side, named[0], engine_seconds))
        if side not in subjects:
            return FilePolicy(named[0], side)
        return subjects[side].policy(
            "search" if simulations else subjects[side].default_kind, simulations, seed
        )

    def keep(played: Record) -> None:
        played.players = [{"A": first, "B": second}[side] for side in played.players]
        write(played)

    with opened:
        sides = player(first, seed), player(second, seed + 1)
        if record:
            write = opened.enter_context(writing_records(record, named[0], force))
        result = play_match(*sides, games, seed, opening_moves, keep if record else None)
    if as_json:
        print_json(_match_as_json(result))
    else:
        _print_match(result, first, second, named[0].spec.name)


def _better_side(result: Match) -> str | None:
    """By returns, because the side that wins more games can still lose more stakes."""
    low, high = result.lead_interval
    return "A" if low > 0 else "B" if high < 0 else None


def _match_as_json(result: Match) -> dict[str, Any]:
    return {
        **{key: getattr(result, key) for key in ("games", "wins", "draws", "losses", "distinct_games")},
        "score": result.score.value,
        "interval": result.interval,
        "mean_return": result.mean_return.value,
        "return_interval": result.return_interval,
        "team_returns": result.team_returns and [team._asdict() for team in result.team_returns],
        "better": _better_side(result),
    }


def _print_match(result: Match, first: str, second: str, game: str) -> None:
    def with_interval(value: float, interval: Interval, style: str = ".4g") -> str:
        return f"{value:{style}} (95% interval {interval[0]:{style}} to {interval[1]:{style}})"

    outcomes = f"{result.wins:,} won, {result.draws:,} drawn, {result.losses:,} lost"
    mean_return = with_interval(result.mean_return.value, result.return_interval)
    if result.team_returns:
        ours, theirs = (with_interval(*team) for team in result.team_returns)
        figures = [
            ("Mean return", f"{mean_return}, with the two in one team"),
            ("A's own team", ours),
            ("B's own team", theirs),
            ("Result", f"{outcomes} by A's own team against B's, on the same deals"),
        ]
    else:
        score = with_interval(result.score.value, result.interval, ".1%")
        figures = [("Result", outcomes), ("Score", score), ("Mean return", mean_return)]
    verdicts = {
        "A": f"A ({first}), by mean return",
        "B": f"B ({second}), by mean return",
        None: "too close to tell",
    }
    print_fields(
        [
            ("Match", f"{first} {'and' if result.team_returns else 'against'} {second} at {game}"),
            ("Games", f"{result.games:,}, of which {result.distinct_games:,} are distinct"),
            *figures,
            ("Better", verdicts[_better_side(result)]),
        ]
    )


@commands.command()
def evaluate(
    target: Annotated[
        str, typer.Argument(metavar="CHECKPOINT", help="A checkpoint; with --positions, also a game's name.")
    ],
    positions: Annotated[
        str | None, typer.Option(metavar="FILE", help="Measure the error rate on these solved positions.")
    ] = None,
    simulations: SimulationsOption = 0,
    every: Annotated[bool, typer.Option("--all", help="Every stored checkpoint of the run.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Evaluate a stored checkpoint, and add the results to its run's."""
    from cluster.commands.subjects import Subject

    subject = Subject.open(target)
    if subject.checkpoint is None and (every or positions is None):
        raise InputError(f"'{target}' is a game. Name a checkpoint (STORAGE/NAME), or give only --positions.")
    subjects = subject.whole_run() if every else [subject]
    if positions is not None:
        _test_on_positions(subjects, positions, simulations, as_json, every)
    elif simulations:
        raise InputError("--simulations goes with --positions.")
    else:
        _evaluate_as_in_training(subjects, as_json)


def _test_on_positions(
    subjects: list[Subject], file: str, simulations: int, as_json: bool, every: bool
) -> None:
    from evaluation.sampled.positions import SolvedPositions, error_rate_results

    solved, reports, rows = SolvedPositions.read(subjects[0].game, file), [], []
    for subject in subjects:
        kind = "search" if simulations else subject.default_kind
        rates = solved.error_rates(subject.policy(kind, simulations))
        label = f"search:{simulations}" if simulations else kind
        results = error_rate_results(rates, label)
        subject.store(results)
        step, mean = subject.checkpoint.step if subject.checkpoint else None, results[0].value
        reports.append({"step": step, "policy": label, "error_rate": rates, "mean_error_rate": mean})
        rows += [
            [step, label, name, f"{rate:.1%}"] for name, rate in [*rates.items(), ("(mean of sets)", mean)]
        ]
    if as_json:
        print_json(reports if every else reports[0])
    else:
        print_table(["step", "policy", "set", "error rate"], rows)


def _evaluate_as_in_training(subjects: list[Subject], as_json: bool) -> None:
    from cluster.jobs.job import Job
    from cluster.training.actors.checkpoint_evaluator import CheckpointEvaluator

    checkpoints = [subject.checkpoint for subject in subjects if subject.checkpoint]
    run = checkpoints[0].run
    job = Job.model_validate(run.job())
    # A stored engine is a command, which only training may start.
    without_engine = job.evaluator.model_copy(update={"engine": None})
    evaluator = CheckpointEvaluator(run, job.model_copy(update={"evaluator": without_engine}))
    for checkpoint in checkpoints:
        evaluator.evaluate(checkpoint.step)
    steps = {checkpoint.step for checkpoint in checkpoints}
    rows = [row for row in run.results().to_pylist() if row["step"] in steps]
    if as_json:
        print_json(rows)
        return
    print(evaluator.plan.description)
    columns = ["step", "metric", "policy", "value", "low", "high", "exact"]
    print_table(columns, [[row[column] for column in columns] for row in rows])
