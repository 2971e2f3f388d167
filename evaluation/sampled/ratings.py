"""One fit of every player's rating to all the matches, with uniformly random play at 0: in Elo, or in stakes.

Each pair that has met gives a gap and its variance, and the ratings are their weighted least squares. A strong
player's margin over a far weaker one depends on its blunders and its style, not on its strength. So such a gap
is only a lower bound: it can raise the winner's rating, and never lowers it.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from evaluation.results import Interval
from evaluation.sampled.estimates import Estimate

RANDOM = "random"
ELO_PER_LOGIT = 400 / math.log(10)

_LOPSIDED_ELO = 240  # a score of 80%
_CLEAR = 2.0  # standard errors
_NEXT_TO_NOTHING = 1e-6
_MEDIAN_SQUARE = 0.455  # of a standard normal
_MOST_ITERATIONS = 40
_DRAWS = 512


class _Pairs(NamedTuple):
    players: np.ndarray  # int64 [pairs, 2]
    gaps: np.ndarray  # [pairs]: how much stronger the first proved
    variances: np.ndarray  # [pairs]
    is_bound: np.ndarray  # bool [pairs]


class Ratings:
    """`matches` are rows of a run's table of them, and `metric` is `elo` or `stakes`.

    The covariance is held as draws from the fit's errors, so that its cost is linear in the number of players.
    """

    def __init__(self, matches: Sequence[Mapping[str, Any]], metric: str) -> None:
        names = dict.fromkeys([RANDOM, *(row[side] for row in matches for side in ("player", "opponent"))])
        self._index = {name: index for index, name in enumerate(names)}
        self._values, self._errors = np.zeros(1), np.zeros((1, _DRAWS))
        if matches:
            self._values, self._errors = _fit(_pool(matches, self._index, metric), len(names))

    def __contains__(self, name: str) -> bool:
        return name in self._index

    def __getitem__(self, name: str) -> float:
        return float(self._values[self._index[name]])

    def draws(self, names: Sequence[str]) -> np.ndarray:
        """[names, draws]: ratings that the matches could equally have come from."""
        rows = [self._index[name] for name in names]
        return self._values[rows, None] + self._errors[rows]

    def interval(self, name: str, other: str) -> Interval:
        """Around the first's rating, for the uncertainty of its gap to the other."""
        errors = self._errors[self._index[name]] - self._errors[self._index[other]]
        return Estimate(self[name], math.sqrt(errors @ errors / _DRAWS)).interval


def _pool(matches: Sequence[Mapping[str, Any]], index: Mapping[str, int], metric: str) -> _Pairs:
    figure, even = ("weighted_score", 0.5) if metric == "elo" else ("lead", 0.0)
    sides = np.array([(index[row["player"]], index[row["opponent"]]) for row in matches])
    played, means, errors = np.array(
        [(row["played"], row[figure], row[f"{figure}_error"]) for row in matches]
    ).T
    keys, pair = np.unique(sides.max(axis=1) * len(index) + sides.min(axis=1), return_inverse=True)
    players = np.stack(np.divmod(keys, len(index)), axis=1)
    games = np.bincount(pair, played)
    won = np.bincount(pair, np.sign(sides[:, 0] - sides[:, 1]) * played * (means - even))
    variance = np.bincount(pair, np.square(played * errors))
    if metric == "stakes":
        floor = _NEXT_TO_NOTHING * (variance.mean() or 1)
        return _Pairs(players, won / games, (variance + floor) / games**2, players[:, 1] == index[RANDOM])
    score = even + won / (games + 1)  # one pretend draw keeps a sweep finite
    gaps = ELO_PER_LOGIT * np.log(score / (1 - score))
    # Draws and shared openings make the variance less than a coin's. Near a sweep too little of it can be measured.
    binomial = games * score * (1 - score)
    variances = ELO_PER_LOGIT**2 * (variance + 2) / (binomial + 2) / binomial
    return _Pairs(players, gaps, variances, np.abs(gaps) > _LOPSIDED_ELO)


def _fit(pairs: _Pairs, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The ratings [players], and draws of their errors [players, draws]."""
    players, gaps, variances, is_bound = pairs
    deviations = np.sqrt(variances)
    design = sparse.csr_array(
        (np.tile([1.0, -1.0], len(gaps)), players.ravel(), 2 * np.arange(len(gaps) + 1)), (len(gaps), count)
    )
    across = design.T
    # A clear win by much less than the other matches predict is the mark of a far weaker opponent too.
    slack = (
        np.where(is_bound, 0.01, np.where(np.abs(gaps) > _CLEAR * deviations, _CLEAR, np.inf)) * deviations
    )
    counts = np.ones(len(gaps), bool)
    misfit = 0.0  # the variance of what ratings cannot explain, such as cycles
    for _ in range(_MOST_ITERATIONS):
        weights = np.where(counts, 1, _NEXT_TO_NOTHING) / (variances + misfit)
        solve = splu(_information(players, weights, count), "MMD_AT_PLUS_A", diag_pivot_thresh=0).solve
        values = solve(across @ (weights * gaps))
        residuals = design @ values - gaps
        changes = counts != (np.sign(gaps) * residuals <= slack)
        if changes.any():
            # Bounds go first, or one that is about to be left out could make a sound result look too small.
            counts ^= changes & is_bound if (changes & is_bound).any() else changes
            continue
        # By the median, since a run's first checkpoints often go round in wild cycles that its later ones do not.
        freedom = counts.sum() - (count - 1)
        expected = _MEDIAN_SQUARE * freedom / counts.sum()
        if freedom < 1 or np.median((weights * residuals**2)[counts]) < expected * (
            1 + 4 / math.sqrt(freedom)
        ):
            break
        misfit = max(2 * misfit, np.median(variances) / 16)
    noise = np.random.default_rng(0).standard_normal((len(gaps), _DRAWS), np.float32)
    # A player that only left-out pairs hold in place is as uncertain as those pairs are far off.
    spreads = np.sqrt(variances + misfit + np.where(counts, 0, residuals**2))
    errors = solve(across @ ((weights * spreads)[:, None] * noise))
    return values - values[0], errors - errors[0]


def _information(players: np.ndarray, weights: np.ndarray, count: int) -> sparse.csc_array:
    """Random play is held in place, and players with no path of matches to it are drawn faintly to its rating."""
    first, second, everyone = *players.T, np.arange(count)
    own = np.bincount(players.ravel(), weights.repeat(2), count) + _NEXT_TO_NOTHING**2 * weights.max()
    own[0] += weights.max()
    cells = np.concatenate([first, second, everyone]), np.concatenate([second, first, everyone])
    return sparse.csc_array((np.concatenate([-weights, -weights, own]), cells), (count, count))
