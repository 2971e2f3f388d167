"""A rating from matches with the run's other checkpoints. This chooses who plays whom."""

import time
from collections import Counter
from collections.abc import Callable

import numpy as np

from evaluation.measures.base import Checkpoint, History, Measure
from evaluation.results import Result
from evaluation.sampled.matches import Match, play_match
from evaluation.sampled.ratings import RANDOM, Ratings
from evaluation.settings import EvaluationSettings

_SETTLED = 0.98  # the leader's chance of being the best
_THREATS_PER_FIT = 3
_PLAYOFF_MATCHES_PER_CHECKPOINT = 2


class Rating(Measure):
    direction = 1

    def __init__(self, name: str, settings: EvaluationSettings) -> None:
        self.name, self._settings = name, settings

    def measure(self, checkpoint: Checkpoint) -> list[Result]:
        """Its rating as the matches stand now. Readers fit it again, with later matches."""
        name, label, history = checkpoint.name, checkpoint.label, checkpoint.history
        assert history, "a rating is relative to a run"
        deadline, others = time.monotonic() + self._settings.seconds, history.rated()
        rng = np.random.default_rng([checkpoint.seed, len(history.matches())])
        opponents, played = self._opponents(name, others, history, rng), {}
        # The first is the nearest in strength, and tells most if there is time for only one match.
        for opponent in [*opponents[:1], RANDOM, *opponents[1:]]:
            played[opponent] = self._play(name, opponent, history, rng)
            if time.monotonic() > deadline:
                break
        ratings = Ratings(history.matches(), self.name)
        if opponents and time.monotonic() < deadline:  # a leader may only have been lucky
            leader, threats = _threats(ratings, [*others, name], history)
            if threats:
                self._play(leader, threats[0], history, rng)
        results = [Result(self.name, label, ratings[name], False, ratings.interval(name, next(iter(played))))]
        if self.name == "stakes" and (match := played.get(RANDOM)):
            results.append(
                Result("stakes/random", label, match.mean_return.value, False, match.return_interval)
            )
        return results

    def play_off(self, history: History, seed: int, is_over: Callable[[], bool]) -> None:
        """The leader plays those that may be better, until it is clear which is the best."""
        rated = history.rated()
        rng = np.random.default_rng([seed, len(history.matches())])
        left = _PLAYOFF_MATCHES_PER_CHECKPOINT * len(rated) * bool(self._settings.opponents)
        newest = rated[-1:] * _THREATS_PER_FIT  # it is the likeliest to be best, and has played least
        while left:
            leader, threats = _threats(Ratings(history.matches(), self.name), rated, history)
            opponents = [name for name in (*newest, *threats[:_THREATS_PER_FIT]) if name != leader][:left]
            for opponent in opponents:
                self._play(leader, opponent, history, rng)
                if is_over():
                    return
            left, newest = left - len(opponents) if opponents else 0, []

    def _opponents(
        self, name: str, others: list[str], history: History, rng: np.random.Generator
    ) -> list[str]:
        """Its neighbour in the run, the best, and then any at all.

        Gains on neighbours can add up to nothing, in a cycle. Only a loss to a distant checkpoint shows that.
        """
        if not others:
            return []
        neighbour = min(others, key=lambda other: abs(int(other[1:]) - int(name[1:])))
        best = max(others, key=Ratings(history.matches(), self.name).__getitem__)
        chosen = dict.fromkeys([neighbour, best, *rng.permutation(others).tolist()])
        return list(chosen)[: self._settings.opponents]

    def _play(self, player: str, opponent: str, history: History, rng: np.random.Generator) -> Match:
        sides = history.policy(player), history.policy(opponent)
        match = play_match(*sides, self._settings.games, int(rng.integers(2**31)))
        history.add_match(match.as_row(player, opponent))
        return match


def _threats(ratings: Ratings, names: list[str], history: History) -> tuple[str, list[str]]:
    """The leader, and those that may be better: first those that may be much better, and that it has played little."""
    names = sorted(names, key=ratings.__getitem__, reverse=True)
    pairs = ((row["player"], row["opponent"]) for row in history.matches())
    met = Counter(name for pair in pairs if names[0] in pair for name in pair)
    draws = ratings.draws(names)
    ahead = (draws - draws[0]).clip(0)
    urgency = ahead.mean(axis=1) / [1 + met[name] for name in names]
    is_settled = np.mean(~ahead.any(axis=0)) >= _SETTLED
    threats = [] if is_settled else [names[index] for index in np.argsort(-urgency) if urgency[index]]
    return names[0], threats
