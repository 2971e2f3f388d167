"""Ratings from matches, with uniformly random play at 0: in Elo, or in a game's own stakes.

A new policy is rated against opponents whose ratings are taken as given. Its interval covers the luck of its own
matches, which is what decides its rank among its neighbours. A stored rating is never revised.
"""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from evaluation.sampled.estimates import Z_95, Estimate, Figure
from evaluation.sampled.matches import Match, play_match
from evaluation.settings import EvaluationSettings
from selfplay.policies.policy import Policy, UniformPolicy

ELO_PER_LOGIT = 400 / math.log(10)
INFORMATIVE_ELO_GAP = 350
"""The weaker side still scores 12%. Beyond this, a match says little about the size of the gap."""


class Rated(NamedTuple):
    rating: float
    load: Callable[[], Policy]


class RatedMatch(NamedTuple):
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
) -> list[RatedMatch]:
    """Play these and random play, while time allows."""
    random_play = Rated(0.0, lambda: UniformPolicy(policy.game))
    deadline, rng, played = time.monotonic() + settings.seconds, np.random.default_rng(seed), []
    # The first is the nearest in strength, and tells most if there is time for only one match.
    for opponent in [*opponents[:1], random_play, *opponents[1:]]:
        match = play_match(policy, opponent.load(), settings.games, int(rng.integers(2**31)))
        played.append(RatedMatch(opponent.rating, match, opponent is random_play))
        if time.monotonic() > deadline:
            break
    return played


def fit_elo(played: Sequence[RatedMatch]) -> Figure:
    """The rating whose expected points equal those won. A win counts by its size, where sizes differ."""
    from scipy.optimize import brentq  # slow to import, and only evaluators come here
    from scipy.special import expit

    ratings = np.array([each.rating for each in played]) / ELO_PER_LOGIT
    scores, score_errors = np.array([each.match.weighted_score for each in played]).T
    games = np.array([each.match.games for each in played])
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
    half_width = 2 * math.asinh(Z_95 * math.sqrt(dispersion / binomial) / 2)
    return Figure(
        rating * ELO_PER_LOGIT, ((rating - half_width) * ELO_PER_LOGIT, (rating + half_width) * ELO_PER_LOGIT)
    )


def fit_stakes(played: Sequence[RatedMatch]) -> Figure:
    """The opponents' mean rating, plus what was won from them per game."""
    value = float(np.mean([each.rating + each.match.lead.value for each in played]))
    errors = [np.ptp(each.match.lead_interval) / (2 * Z_95) for each in played]
    return Figure(value, Estimate(value, math.hypot(*errors) / len(played)).interval)
