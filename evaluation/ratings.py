"""Elo ratings, with uniformly random play at 0.

A newcomer is rated against opponents whose ratings stay as they are. So a stored rating never goes stale, and
the ratings with their intervals are all the history that the next one needs.
"""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from evaluation.estimates import Estimate
from evaluation.matches import play_match
from evaluation.settings import EvaluationSettings
from selfplay.policy import Policy, UniformPolicy

ELO_PER_LOGIT = 400 / math.log(10)


class Rated(NamedTuple):
    rating: Estimate
    load: Callable[[], Policy]


class Encounter(NamedTuple):
    opponent: Estimate
    """Their rating."""
    score: Estimate
    games: int


def rate(policy: Policy, earlier: Sequence[Rated], settings: EvaluationSettings, seed: int) -> Estimate:
    """Play the baseline and some of the earlier policies, given oldest first, while time allows."""
    opponents = _choose_opponents(earlier, settings.opponents)
    # The latest is the nearest in strength, and tells most if there is time for only one match.
    opponents.insert(1, Rated(Estimate(0.0, 0.0), lambda: UniformPolicy(policy.game)))
    deadline, rng, encounters = time.monotonic() + settings.seconds, np.random.default_rng(seed), []
    for opponent in opponents:
        match = play_match(policy, opponent.load(), settings.games, int(rng.integers(2**31)))
        encounters.append(Encounter(opponent.rating, match.score, match.games))
        if time.monotonic() > deadline:
            break
    return fit_rating(encounters)


def fit_rating(encounters: Sequence[Encounter]) -> Estimate:
    """The rating whose expected points equal those won. Its error includes that of the opponents' ratings."""
    from scipy.optimize import brentq  # slow to import, and only evaluators come here
    from scipy.special import expit

    ratings, rating_errors = np.array([encounter.opponent for encounter in encounters]).T / ELO_PER_LOGIT
    scores, score_errors = np.array([encounter.score for encounter in encounters]).T
    games = np.array([encounter.games for encounter in encounters])
    # One pretend draw, shared out among the matches, keeps a clean sweep finite.
    points = games @ scores + 0.5
    weights = games * (1 + 1 / games.sum())
    rating = brentq(
        lambda guess: weights @ expit(guess - ratings) - points, ratings.min() - 50, ratings.max() + 50
    )
    slopes = weights * expit(rating - ratings) * expit(ratings - rating)
    # Earlier ratings rest on one another, so their errors are added as if they all leaned one way.
    error = math.hypot(*(games * score_errors), slopes @ rating_errors) / slopes.sum()
    return Estimate(rating * ELO_PER_LOGIT, float(error * ELO_PER_LOGIT))


def _choose_opponents(earlier: Sequence[Rated], count: int) -> list[Rated]:
    """The latest, the best, then ever older ones, which show up a policy that has only gone round in a circle."""
    if not earlier:
        return []
    last = len(earlier) - 1
    best = max(range(len(earlier)), key=lambda index: earlier[index].rating.value)
    indices = dict.fromkeys([last, best, last // 2, last * 3 // 4, last // 4, *range(last, -1, -1)])
    return [earlier[index] for index in list(indices)[:count]]
