"""Samples that reach several moves ahead, for training a model unrolled, and the store that reanalysis reads."""

from typing import NamedTuple

import numpy as np

from learner.algorithms.shared.lookahead import lambda_returns
from learner.replay.buffers import Column, Columns
from learner.replay.observations import ObservationFormat
from selfplay.games.base import GameSpec, Observation
from selfplay.networks.definition import Arrays

# A stored game is followed for about this many moves, so that long ones do not keep reanalysis to a few places.
_USUAL_STRETCH = 50


class Played(NamedTuple):
    """One move in each of some games. Every column starts with [games]."""

    features: np.ndarray
    mask: np.ndarray
    player: np.ndarray
    action: np.ndarray
    rewards: np.ndarray  # [games, players], over the utility scale
    over: np.ndarray
    cut: np.ndarray  # the game was not over, but the next move in this place is another game's

    @property
    def seen(self) -> Observation:
        return Observation(self.features, self.mask, self.player)


class Searched(NamedTuple):
    played: Played
    policy: np.ndarray  # [games, actions]
    value: np.ndarray  # [games, players]


def stretch_columns(
    observations: ObservationFormat, spec: GameSpec, steps: int, with_positions: bool
) -> Columns:
    """What a symmetry moves has a column for each step, named by its number. Step 0 is the position itself."""
    columns = observations.columns() | {
        "player": Column((steps + 1,), np.int64),
        "value": Column((steps + 1, spec.players)),
        "reward": Column((steps, spec.players)),
        "over": Column((steps,), np.bool_),
        "known": Column((steps,), np.bool_),
    }
    for step in range(steps + 1):
        columns[f"policy{step}"] = Column.per_action(spec.actions)
        if step:
            columns[f"action{step}"] = Column.action()
        if step and with_positions:
            columns[f"features{step}"] = columns["features"]
    return columns


def stretch_samples(
    moves: list[Searched],
    count: int,
    columns: Columns,
    discount: float,
    outcome_weight: float,
    rng: np.random.Generator,
) -> Arrays:
    """For the first `count` moves. Past a game's end, actions are random and nothing is gained."""
    played = Played(*map(np.stack, zip(*(move.played for move in moves), strict=True)))
    policy, value = np.stack([move.policy for move in moves]), np.stack([move.value for move in moves])
    seats = (played.player[..., None] + np.arange(value.shape[2])) % value.shape[2]
    trust = outcome_weight * ~played.cut
    trust[-1] = 0
    targets = np.take_along_axis(
        lambda_returns(value, played.rewards, discount * ~played.over, trust), seats, axis=2
    )
    rewards = np.take_along_axis(played.rewards, seats, axis=2)

    def at(step: int, column: np.ndarray) -> np.ndarray:
        return column[step : step + count].reshape(-1, *column.shape[2:])

    samples = {"features": at(0, played.features), "mask": at(0, played.mask), "policy0": at(0, policy)}
    by_step: dict[str, list[np.ndarray]] = {name: [] for name in ("reward", "over", "known")}
    by_step |= {"player": [at(0, played.player)], "value": [at(0, targets)]}
    going = known = np.ones(len(samples["mask"]), np.bool_)
    for step in range(1, columns["known"].shape[0] + 1):
        anything = rng.integers(policy.shape[2], size=len(going))
        samples[f"action{step}"] = np.where(going, at(step - 1, played.action), anything)
        by_step["reward"].append(at(step - 1, rewards) * going[:, None])
        known = known & ~(going & at(step - 1, played.cut))
        going = going & known & ~at(step - 1, played.over)
        by_step["over"].append(~going)
        by_step["known"].append(known)
        by_step["player"].append(np.where(going, at(step, played.player), by_step["player"][-1]))
        by_step["value"].append(at(step, targets) * going[:, None])
        samples[f"policy{step}"] = at(step, policy) * going[:, None]
        if f"features{step}" in columns:
            samples[f"features{step}"] = at(step, played.features)
    samples |= {name: np.stack(parts, axis=1) for name, parts in by_step.items()}
    return {name: samples[name].astype(column.dtype, copy=False) for name, column in columns.items()}


class StoredGames:
    """A worker's newest moves, and readers that go through them again, as if they were being played."""

    def __init__(self, rounds: int, readers: int, rng: np.random.Generator) -> None:
        self._rounds, self._added, self._rng = rounds, 0, rng
        # A reader moves on as moves are added, so it stays this many rounds behind the newest.
        self._behind, self._game = np.zeros((2, readers), np.int64)
        self._jumps = np.ones(readers, np.bool_)

    def add(self, played: Played) -> None:
        if not self._added:
            self._store = Played(*(np.zeros((self._rounds, *each.shape), each.dtype) for each in played))
        for column, new in zip(self._store, played, strict=True):
            column[self._added % self._rounds] = new
        self._added += 1

    def read(self) -> Played:
        """Each reader's next move. Call it once after each `add`."""
        jumps, rng = self._jumps, self._rng
        self._behind[jumps] = rng.integers(min(self._added, self._rounds), size=jumps.sum())
        self._game[jumps] = rng.integers(self._store.over.shape[1], size=jumps.sum())
        places = (self._added - 1 - self._behind) % self._rounds, self._game
        played = Played(*(column[places] for column in self._store))
        self._jumps = played.over | played.cut | (rng.random(len(jumps)) < 1 / _USUAL_STRETCH)
        return played._replace(cut=self._jumps & ~played.over)
