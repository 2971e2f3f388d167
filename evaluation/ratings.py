"""Ratings from matches, with uniformly random play at 0: in Elo, or in a game's own stakes.

A new policy is rated against opponents whose ratings are taken as given. Its interval covers the luck of its own
matches, which is what decides its rank among its neighbours. A stored rating is never revised.
"""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from evaluation.estimates import Z_95, Estimate, Figure
from evaluation.matches import Match, play_match
from evaluation.settings import EvaluationSettings
from selfplay.policy import Policy, UniformPolicy

ELO_PER_LOGIT = 400 / math.log(10)
INFORMATIVE_ELO_GAP = 350
"""The weaker side still scores 12%. Beyond this, a match says little about the size of the gap."""


class Rated(NamedTuple):
    rating: float
    load: Callable[[], Policy]


class Encounter(NamedTuple):
    rating: float
    """The opponent's."""
    match: Match
    against_random: bool = False


def choose_opponents(earlier: Sequence[Rated], count: int, within: float = math.inf) -> list[Rated]:
    """From policies given oldest first: the latest, the best, then old ones rated `within` of the latest.

    Old opponents show up a policy that has gone round in a circle, and keep errors from adding up along the run.
    """
    if not earlier:
        return []
    gaps = np.array([abs(each.rating - earlier[-1].rating) for each in earlier])
    best = max(range(len(earlier)), key=lambda index: earlier[index].rating)
    near = np.flatnonzero(gaps <= within)
    spread = near[[0, len(near) // 2, len(near) * 3 // 4, len(near) // 4]]
    indices = dict.fromkeys([len(earlier) - 1, best, *spread, *np.argsort(gaps, kind="stable")])
    return [earlier[index] for index in list(indices)[:count]]


def play_opponents(
    policy: Policy, opponents: Sequence[Rated], settings: EvaluationSettings, seed: int
) -> list[Encounter]:
    """Play these and random play, while time allows."""
    random_play = Rated(0.0, lambda: UniformPolicy(policy.game))
    deadline, rng, encounters = time.monotonic() + settings.seconds, np.random.default_rng(seed), []
    # The first is the nearest in strength, and tells most if there is time for only one match.
    for opponent in [*opponents[:1], random_play, *opponents[1:]]:
        match = play_match(policy, opponent.load(), settings.games, int(rng.integers(2**31)))
        encounters.append(Encounter(opponent.rating, match, opponent is random_play))
        if time.monotonic() > deadline:
            break
    return encounters


def fit_elo(encounters: Sequence[Encounter]) -> Figure:
    """The rating whose expected points equal those won. A win counts by its size, where sizes differ."""
    from scipy.optimize import brentq  # slow to import, and only evaluators come here
    from scipy.special import expit

    ratings = np.array([encounter.rating for encounter in encounters]) / ELO_PER_LOGIT
    scores, score_errors = np.array([encounter.match.weighted_score for encounter in encounters]).T
    games = np.array([encounter.match.games for encounter in encounters])
    # One pretend draw, shared out among the matches, keeps a sweep finite.
    points = games @ scores + 0.5
    weights = games * (1 + 1 / games.sum())
    rating = brentq(
        lambda guess: weights @ expit(guess - ratings) - points, ratings.min() - 50, ratings.max() + 50
    )
    # The variance of the points if every game were a separate toss of a coin. Draws and shared openings make the
    # measured variance smaller. Near a sweep there is too little to measure, and the ratio tends to 1.
    binomial = weights @ (expit(rating - ratings) * expit(ratings - rating))
    dispersion = (np.square(games * score_errors).sum() + 2) / (binomial + 2)
    # Wilson's interval, which is symmetric in logits.
    reach = 2 * math.asinh(Z_95 * math.sqrt(dispersion / binomial) / 2)
    return Figure(
        rating * ELO_PER_LOGIT, ((rating - reach) * ELO_PER_LOGIT, (rating + reach) * ELO_PER_LOGIT)
    )


def fit_stakes(encounters: Sequence[Encounter]) -> Figure:
    """The opponents' mean rating, plus what was won from them per game."""
    value = float(np.mean([encounter.rating + encounter.match.lead.value for encounter in encounters]))
    errors = [np.ptp(encounter.match.lead_interval) / (2 * Z_95) for encounter in encounters]
    return Figure(value, Estimate(value, math.hypot(*errors) / len(encounters)).interval)
