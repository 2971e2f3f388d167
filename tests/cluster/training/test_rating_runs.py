"""Runs of simulated players, through the real choice of opponents, fit, retention and `@best`."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from cluster.runs.reader import Run
from cluster.runs.status import Progress
from cluster.runs.tables import SCHEMAS
from cluster.training.checkpoint_index import PLAYOFF, CheckpointIndex
from evaluation.measures.base import Checkpoint
from evaluation.measures.rating import Rating
from evaluation.settings import EvaluationSettings
from tests.evaluation.history import MemoryHistory, simulated_match, winning_chance

COUNT, KEEP, SEEDS = 16, 8, 20
STEPS = np.arange(COUNT)
# They rise to a peak, which is not the last checkpoint.
RISE = np.interp(STEPS, [0, 8, 12, COUNT - 1], [0, 0.85, 1, 0.93])


class Blunderers:
    """They gain 1,200 Elo, and lose one game in twenty to random play however strong they are."""

    metric, strengths, stake = "elo", 1200 * RISE, 1

    def chance(self, first, second):
        if second is None:
            return 0.95 * winning_chance(self.strengths[first])
        return winning_chance(self.strengths[first] - self.strengths[second])


class Cyclers:
    """Their style goes round every five steps, so each gains 95 Elo on the one before whatever its strength."""

    metric, strengths, stake = "elo", 400 * np.interp(STEPS, [0, 7, COUNT - 1], [0, 1, 0.3]), 1

    def chance(self, first, second):
        if second is None:
            return winning_chance(self.strengths[first])
        style = 100 * np.sin(2 * np.pi * (first - second) / 5)
        return winning_chance(self.strengths[first] - self.strengths[second] + style)


class SoundPlayers:
    """They win stakes from each other as they improve, and less and less from random play."""

    metric, strengths, stake = "stakes", 2 * RISE, 3

    def chance(self, first, second):
        ours = self.strengths[first]
        return (1 + (2 - 0.75 * ours if second is None else ours - self.strengths[second]) / self.stake) / 2


class MemoryCheckpoints(set):
    def steps(self):
        return sorted(self)

    steps_to_keep = listed_steps = steps
    delete, intact, check = set.remove, set.__contains__, set.__contains__

    def manifest(self, step):
        return Progress(step=step)


class SimulatedRun(Run):
    def __init__(self):
        self.checkpoints, self.rows = MemoryCheckpoints(), {"results": [], "matches": []}
        self.record = SimpleNamespace(headline="greedy", cooperative=False)

    def job(self):
        return {}

    damage = job

    def table(self, name):
        return SimpleNamespace(read=lambda: pa.Table.from_pylist(self.rows[name], SCHEMAS[name]))


def train(players, seed):
    run, rating = SimulatedRun(), Rating(players.metric, EvaluationSettings(seconds=1e6))
    history, index = MemoryHistory(None), CheckpointIndex(run)
    history.policies |= {f"@{step}": step for step in range(COUNT)}
    run.rows["matches"] = history.matches()
    history.rated = lambda: [
        f"@{row['step']}" for row in run.rows["results"] if row["step"] in run.checkpoints
    ]
    for step in range(COUNT):
        run.checkpoints.add(step)
        index.add_checkpoint(step, KEEP)
        if step == COUNT - 1:
            index.finish()
        while not index.is_evaluated:
            if index.begin_evaluation() == PLAYOFF:
                rating.play_off(history, seed, lambda: False)
            else:
                result = rating.results(Checkpoint(step, "greedy", seed, f"@{step}", history))[0]
                run.rows["results"].append(result.as_row() | {"step": step, "headline": True})
            index.add_results(KEEP)
    return run


@pytest.mark.parametrize(
    "players", [Blunderers(), Cyclers(), SoundPlayers()], ids=lambda it: type(it).__name__
)
def test_best_is_within_its_interval_of_the_true_best(players, monkeypatch):
    def play(first, second, games, seed):
        return simulated_match(
            players.chance(first, second), games, np.random.default_rng(seed), players.stake
        )

    monkeypatch.setattr("evaluation.measures.rating.play_match", play)
    strengths, shortfalls, margins, agreements = players.strengths, [], [], []
    for seed in range(SEEDS):
        run = train(players, seed)
        rows, best = run.standings().rows, run.checkpoint("best").step
        assert len(run.checkpoints) == KEEP
        shortfalls.append(strengths.max() - strengths[best])
        margins.append(rows[best]["high"] - rows[best]["value"])
        agreements.append(np.corrcoef(strengths, [rows[step]["value"] for step in STEPS])[0, 1])
    assert np.mean(np.less_equal(shortfalls, margins)) >= 0.95
    assert np.median(margins) < 0.25 * np.ptp(strengths), "a wide interval would prove nothing"
    assert np.median(agreements) > 0.9
