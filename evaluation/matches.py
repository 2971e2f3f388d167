"""Batches of games between policies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evaluation.estimates import Estimate
from evaluation.results import Interval
from selfplay.errors import InputError
from selfplay.games import TERMINAL, Game, States
from selfplay.masks import sample_actions
from selfplay.policy import Policy

MOST_GAMES_AT_ONCE = 4096
BATCH_BYTES = 128 * 2**20
LONGEST_DEFAULT_OPENING = 6


@dataclass(frozen=True)
class Match:
    """Everything is from the first policy's side."""

    games: int
    wins: int
    draws: int
    losses: int
    distinct_games: int
    """Different sequences of the players' moves."""
    score: Estimate
    """1 for a win and ½ for a draw, against each other seat in turn: ½ between equals."""
    interval: Interval
    """95% confidence for the score."""
    mean_return: Estimate
    return_interval: Interval


class _Played(NamedTuple):
    returns: np.ndarray  # float64 [games, players]
    fingerprints: np.ndarray  # uint64 [games]: equal for equal sequences of moves

    def add(self, slots: np.ndarray, actions: np.ndarray, rewards: np.ndarray) -> None:
        self.returns[slots] += rewards
        mixed = (self.fingerprints[slots] + actions.astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
        self.fingerprints[slots] = mixed ^ (mixed >> 29)


def play_match(
    first: Policy, second: Policy, games: int = 200, seed: int = 0, opening_moves: int | None = None
) -> Match:
    """Play rounds in which `first` takes each seat once and `second` all the others, from one deal and opening.

    `games` is rounded up to whole rounds, and to at least two. An opening is up to `opening_moves` random moves:
    by default a few, unless chance varies the games already.
    """
    game, spec = first.game, first.game.spec
    if second.game.spec.name != spec.name:
        raise InputError(f"One side plays {spec.name} and the other {second.game.spec.name}.")
    if spec.players == 1:
        raise InputError(
            f"{spec.name} has one player, so no opponent. `selfplay evaluate` gives its mean return."
        )
    if "openspiel" in (game.backend, second.game.backend):  # a bot needs pyspiel's states
        game = game.openspiel
    if opening_moves is None:
        opening_moves = 0 if spec.chance else min(LONGEST_DEFAULT_OPENING, spec.max_length // 4)
    rng, players = np.random.default_rng(seed), spec.players
    rounds = max(2, -(-games // players))
    batches = [
        _play_rounds(game, [first, second], count, opening_moves, rng)
        for count in _batches(game, rounds, players)
    ]
    returns = np.concatenate([batch.returns for batch in batches]).reshape(rounds, players, players)
    own = returns.diagonal(axis1=1, axis2=2)
    others = returns[:, ~np.eye(players, dtype=np.bool_)].reshape(rounds, players, players - 1)
    leads = own[:, :, None] - others
    signs = np.sign(leads) * (np.abs(leads) > 1e-6 * spec.utility_scale)  # rewards are float32
    outcomes = signs.min(axis=2)
    # Games of a round share their start, so rounds are what is independent.
    scores = (1 + signs).mean(axis=(1, 2)) / 2
    # Agresti and Coull's two extra wins and losses keep the interval honest after a clean sweep.
    padded = Estimate.of_mean(np.concatenate([scores, [0, 0, 1, 1]]))
    earned = Estimate.of_mean(own.mean(axis=1))
    return Match(
        games=outcomes.size,
        wins=int((outcomes > 0).sum()),
        draws=int((outcomes == 0).sum()),
        losses=int((outcomes < 0).sum()),
        distinct_games=len(np.unique(np.concatenate([batch.fingerprints for batch in batches]))),
        score=Estimate(float(scores.mean()), padded.error),
        interval=padded.interval_within(0.0, 1.0),
        mean_return=earned,
        return_interval=earned.interval_within(spec.min_utility, spec.max_utility),
    )


def sample_returns(seats: Sequence[Policy], games: int, seed: int = 0) -> np.ndarray:
    """float64 [games, players]: fresh games from the start, with a policy in each seat."""
    game, rng, returns = seats[0].game, np.random.default_rng(seed), []
    policies = list(dict.fromkeys(seats))
    for count in _batches(game, games, 1):
        states, played = _start(game, count, rng)
        states.reset(np.arange(count))
        _play_out(
            states, played, policies, np.tile([policies.index(seat) for seat in seats], (count, 1)), rng
        )
        returns.append(played.returns)
    return np.concatenate(returns)


def mean_return(policy: Policy, episodes: int = 100, seed: int = 0) -> Estimate:
    """The players' mean return when the policy takes every seat."""
    return Estimate.of_mean(sample_returns([policy] * policy.game.spec.players, episodes, seed).mean(axis=1))


def _batches(game: Game, total: int, games_each: int) -> Iterator[int]:
    game_bytes = game.state_bytes + 4 * game.spec.features + 16 * game.spec.actions
    size = max(1, min(MOST_GAMES_AT_ONCE, BATCH_BYTES // game_bytes) // games_each)
    return (min(size, total - start) for start in range(0, total, size))


def _start(game: Game, count: int, rng: np.random.Generator) -> tuple[States, _Played]:
    played = _Played(np.zeros((count, game.spec.players)), np.zeros(count, np.uint64))
    return game.states(count, int(rng.integers(2**31))), played


def _play_rounds(
    game: Game, policies: Sequence[Policy], rounds: int, opening_moves: int, rng: np.random.Generator
) -> _Played:
    players = game.spec.players
    states, played = _start(game, rounds * players, rng)
    leaders = np.arange(rounds) * players
    states.reset(leaders)
    lengths = rng.integers((opening_moves + 1) // 2, opening_moves + 1, rounds)
    for move in range(opening_moves):
        slots = leaders[lengths > move]
        if not len(slots):
            break
        # Each move is tried in the next slot, and left out if it would end the game.
        actions = sample_actions(states.observe(slots).mask, rng)
        step = states.step(slots, actions, into=slots + 1)
        goes_on = step.player != TERMINAL
        states.copy(slots[goes_on], states, slots[goes_on] + 1)
        played.add(slots[goes_on], actions[goes_on], step.rewards[goes_on])
    sources = leaders.repeat(players)
    states.copy(np.arange(len(sources)), states, sources)
    played = _Played(played.returns[sources], played.fingerprints[sources])
    _play_out(states, played, policies, np.tile(1 - np.eye(players, dtype=np.int64), (rounds, 1)), rng)
    return played


def _play_out(
    states: States, played: _Played, policies: Sequence[Policy], seating: np.ndarray, rng: np.random.Generator
) -> None:
    """`seating[slot, player]` is an index into `policies`."""
    slots = np.arange(len(seating))
    player = states.observe(slots).player
    while len(slots):
        actions = np.empty(len(slots), np.int64)
        for index, policy in enumerate(policies):
            if (turn := seating[slots, player] == index).any():
                actions[turn] = sample_actions(policy.probabilities(states, slots[turn]), rng)
        step = states.step(slots, actions)
        played.add(slots, actions, step.rewards)
        goes_on = (step.player != TERMINAL) & ~step.truncated
        slots, player = slots[goes_on], step.player[goes_on]
