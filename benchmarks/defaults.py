"""How strong a job is that gives only its game: against an outside yardstick, and against an earlier release.

    git worktree add ../release 1142c45
    python benchmarks/defaults.py reported --release ../release [--seconds 45] [--seeds 1] [--storage FOLDER] [NAME ...]

`tuned` and `reported` are the two halves of the games, and meet the release's default. Never tune on the second.
`presets` meets the release's presets, and `mcts` only the yardstick.

Each run trains with `--local` on one core, and its clock counts CPU time. Runs that the storage holds are used again.
The score is 0.5 for equals. It is that of a match, or with NashConv the other side's share of the two figures' sum, or
in a game for one player the chance that an episode returns more than one of the other side's.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from timing import machine

import cluster
import evaluation
from cluster.commands.subjects import Subject
from evaluation.exact.tree import GameTree
from evaluation.sampled.matches import sample_returns

ROOT = Path(__file__).resolve().parent.parent
NASH_CONV, RETURN = "NashConv", "return"
COMMAND_LINE_ON_CPU_TIME = (
    "import time; time.monotonic = time.process_time; from cluster.cli import main; main()"
)
NO_TIME_FOR_EVALUATION = [
    *("evaluator.games=2", "evaluator.opponents=0", "evaluator.episodes=2", "checkpoints.games=0"),
    *(
        "checkpoints.every_steps=1000000000",
        "checkpoints.seconds=100000",
        "checkpoints.replay_seconds=100000",
    ),
]


class Case(NamedTuple):
    name: str
    game: str
    yardstick: str = "mcts:100"
    simulations: int = 32
    """With 0, the headline policies play."""
    preset: tuple[str, ...] = ()
    """Its name, and then settings."""


TUNED = [
    Case("connect_four", "connect_four", preset=("connect_four-alphazero", "network.inputs=plain")),
    Case("othello", "othello", preset=("othello-alphazero",)),
    Case("go7", "go(board_size=7,komi=8.5)", simulations=16, preset=("go7-alphazero",)),
    Case("hex9", "hex(board_size=9)"),
    Case("checkers", "checkers"),
    Case("ultimate", "ultimate_tic_tac_toe"),
    Case("five_in_a_row", "./five_in_a_row.py:FiveInARow", "random"),
    Case("backgammon", "backgammon", "gnubg", 0, preset=("backgammon-td",)),
    Case("pig", "pig", simulations=0),
    Case("leduc", "leduc_poker", NASH_CONV, preset=("leduc_poker-policy_gradient",)),
    Case("liars_dice", "liars_dice", NASH_CONV, preset=("liars_dice-policy_gradient",)),
    Case("goofspiel", "goofspiel(num_cards=5,imp_info=True,points_order=descending)", NASH_CONV),
    Case("cartpole", "gym:CartPole-v1", RETURN),
]
REPORTED = [
    Case("breakthrough", "breakthrough"),
    Case("oware", "oware"),
    Case("pentago", "pentago"),
    Case("dots_and_boxes", "dots_and_boxes(num_rows=4,num_cols=4)"),
    Case("go5", "go(board_size=5,komi=7.5)"),
    Case("einstein", "einstein_wurfelt_nicht", simulations=0),
    Case("2048", "2048", RETURN),
    Case("kuhn3", "kuhn_poker(players=3)", NASH_CONV),
    Case("euchre", "euchre", "random", 0),
    Case("hit_or_stand", "./hit_or_stand.py:HitOrStand", NASH_CONV),
    Case("acrobot", "gym:Acrobot-v1", RETURN),
    Case("pettingzoo", "pettingzoo:connect_four_v3", "random", 0),
]
SUITES = {
    "tuned": TUNED,
    "reported": REPORTED,
    "presets": [case for case in TUNED if case.preset],
    "mcts": [case._replace(yardstick="mcts:400") for case in TUNED[3:6]],
}


def train(code: Path, run: Path, case: Case, seconds: float, seed: int, as_preset: bool = False) -> Path:
    if run.exists():
        return run
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        json.dump({"game": case.game}, file)
        file.flush()
        job, *settings = case.preset if as_preset else [file.name]
        settings += [f"name={run.name}", f"storage={run.parent}", f"seed={seed}", f"stop.seconds={seconds}"]
        settings += ["stop.nash_conv=null", *NO_TIME_FOR_EVALUATION]
        subprocess.run(
            [sys.executable, "-c", COMMAND_LINE_ON_CPU_TIME, "train", job, "--local"]
            + [f"--set={setting}" for setting in settings],
            cwd=ROOT / "examples",
            env=os.environ | {"PYTHONPATH": str(code), "OMP_NUM_THREADS": "1"},
            stdout=subprocess.DEVNULL,
            check=True,
        )
    return run


def headline_policy(run: Path):
    subject = Subject.open(str(run))
    return subject.policy(subject.default_kind)


def nash_conv(run: Path) -> float:
    policy = headline_policy(run)
    tree = GameTree.from_game(policy.game)
    return float(evaluation.nash_conv(tree, tree.tabulate(policy)))


def match(case: Case, run: Path, rival: Path | str, games: int) -> tuple[float, str]:
    result = cluster.match(str(run), str(rival), games=games, simulations=case.simulations)
    return result["score"], "{:.2f} ({:.2f} to {:.2f})".format(result["score"], *result["interval"])


def compare(case: Case, new: Path, old: Path | None, options) -> tuple[str, float | None, str]:
    """The yardstick's cell, the score against the old run, and its cell."""
    if case.yardstick == NASH_CONV:
        ours, theirs = nash_conv(new), nash_conv(old)
        return f"{ours:.3g}, against {theirs:.3g}", (score := theirs / (ours + theirs)), f"{score:.2f}"
    if case.yardstick == RETURN:
        ours, theirs = (sample_returns([headline_policy(run)], options.games // 2) for run in (new, old))
        score = (ours > theirs.T).mean() + (ours == theirs.T).mean() / 2
        return f"{ours.mean():,.0f}, against {theirs.mean():,.0f}", score, f"{score:.2f}"
    _, outside = (
        match(case, new, case.yardstick, options.yardstick_games) if options.yardstick_games else (0, "")
    )
    return outside, *(match(case, new, old, options.games) if old else (None, ""))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("names", nargs="*", help="Only these games of the suite.")
    parser.add_argument("--release", type=Path, help="A checkout of the release to compare with.")
    parser.add_argument("--seconds", type=int, default=45)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--games", type=int, default=200, help="Against the release.")
    parser.add_argument("--yardstick-games", type=int, default=20)
    parser.add_argument("--storage", type=Path, default=Path("runs/defaults"))
    options = parser.parse_intermixed_args()
    if options.suite != "mcts" and not options.release:
        parser.error("this suite needs --release")
    os.environ["SELFPLAY_TRUST_CODE"] = "1"  # the release's runs are ours, but it kept no record of that
    as_preset, storage, scores = options.suite == "presets", options.storage.resolve(), []
    print(machine("torch", "open_spiel"))
    print(
        "| game | seed | algorithm | yardstick | its result | score against the release |\n"
        + "| --- " * 6
        + "|"
    )
    for case in SUITES[options.suite]:
        for seed in range(options.seeds) if case.name in (options.names or [case.name]) else ():
            name, old = f"{case.name}-{options.seconds}-{seed}", None
            new = train(ROOT, storage / f"new-{name}", case, options.seconds, seed)
            if options.suite != "mcts":
                run = storage / f"{'preset' if as_preset else 'old'}-{name}"
                old = train(options.release.resolve(), run, case, options.seconds, seed, as_preset)
            outside, score, cell = compare(case, new, old, options)
            scores += [score] if old else []
            kind = cluster.open_run(str(new)).job()["algorithm"]["kind"]
            print(f"| `{case.game}` | {seed} | {kind} | {case.yardstick} | {outside} | {cell} |", flush=True)
    if scores:
        print(f"\nMean score: {statistics.mean(scores):.2f}")


if __name__ == "__main__":
    main()
