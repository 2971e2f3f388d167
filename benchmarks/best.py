"""Plays a run's `@best` against each of its other stored checkpoints and against random play, with fresh seeds."""

import argparse
import secrets

import cluster
from evaluation.sampled.matches import play_match
from selfplay.policies.policy import UniformPolicy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--games", type=int, default=1000, help="against each checkpoint")
    parser.add_argument("--random-games", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(2**30))
    options = parser.parse_args()
    run = cluster.open_run(options.run)
    best, rows, scores = run.checkpoint("best"), run.standings().rows, {}
    policy = best.policy()
    print(f"@best is step {best.step:,}, rated {rows[best.step]['value']:.4g}. Seed {options.seed}.\n")
    print("| step | rating | score of @best | 95% interval |\n| --- | --- | --- | --- |")
    for step in run.checkpoints.steps()[::-1]:
        if step != best.step:
            match = play_match(policy, run.checkpoint(step).policy(), options.games, options.seed + step)
            scores[step], (low, high) = match.score.value, match.interval
            rating = f"{rows[step]['value']:.4g}" if step in rows else "none"
            print(f"| {step:,} | {rating} | {scores[step]:.1%} | {low:.1%} to {high:.1%} |", flush=True)
    if scores:
        hardest = min(scores, key=scores.__getitem__)
        print(f"\nIts lowest score is {scores[hardest]:.1%}, against step {hardest:,}.")
    for start, opening_moves in [("the empty board", 0), ("random openings", None)]:
        match = play_match(policy, UniformPolicy(run.game), options.random_games, options.seed, opening_moves)
        print(
            f"From {start}, it beats random play in {match.wins / match.games:.2%} of {match.games:,} games."
        )


if __name__ == "__main__":
    main()
