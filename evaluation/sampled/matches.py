"""Batches of games between policies."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyspiel

from evaluation.players.engines import Engine
from evaluation.results import Interval
from evaluation.sampled.estimates import Z_95, Estimate, Figure, cut_to_bounds, padded_interval
from selfplay.cache import Refusal, TensorRefusal
from selfplay.errors import InputError
from selfplay.games import TERMINAL, Game, GameSpec, States
from selfplay.games.base import OpenSpielForm
from selfplay.games.chance import length_without_chance
from selfplay.games.enumeration import enumerate_game
from selfplay.games.openspiel.states import OpenSpielStates
from selfplay.games.well_formed import MalformedGame
from selfplay.masks import sample_actions
from selfplay.policies.policy import Policy, UniformPolicy
from selfplay.records.record import Record

MOST_GAMES_AT_ONCE = 4096
BATCH_BYTES = 128 * 2**20
LONGEST_DEFAULT_OPENING = 6
# Random moves unbalance a game, which draws any score towards ½. So an engine gets only as many as variety needs.
SHORTEST_OPENING_FOR_ENGINES = 2

_GAMES_SAMPLED_FOR_TEAMS = 8
# By name and players, as they can be too large to enumerate. Three players of coin_game get different returns.
_UNDECLARED_TEAMS = {("coin_game", 2), ("lewis_signaling", 2), ("trade_comm", 2)}


@dataclass(frozen=True)
class Match:
    """Everything is from the first policy's side.

    Its rivals are the other seats. In a cooperative game, a team of the first policy is compared with a team of
    the second on the same deal.
    """

    games: int
    wins: int
    draws: int
    losses: int
    distinct_games: int
    """Different sequences of the players' moves."""
    score: Estimate
    """1 for a win and ½ for a draw, against each rival in turn: ½ between equals."""
    interval: Interval
    """95% confidence for the score."""
    weighted_score: Estimate
    """The score with each win and loss weighted by its size, so above ½ exactly when `lead` is above 0."""
    lead: Estimate
    """Its return less the mean of its own and its rivals'. In a zero-sum game, that is its return."""
    lead_interval: Interval
    mean_return: Estimate
    """With the second policy in the other seats."""
    return_interval: Interval
    seat_returns: tuple[float, ...]
    """Its mean return in each seat."""
    team_returns: tuple[Figure, Figure] | None
    """In a cooperative game: with the first policy in every seat, and with the second."""

    def as_row(self, player: str, opponent: str) -> dict[str, Any]:
        """As a run's table of matches holds it."""
        return {
            "player": player,
            "opponent": opponent,
            "played": self.games,
            **{name: getattr(self, name) for name in ("wins", "draws", "losses")},
            **{
                name: getattr(self, name).value for name in ("score", "mean_return", "weighted_score", "lead")
            },
            "weighted_score_error": self.weighted_score.error,
            "lead_error": float(np.ptp(self.lead_interval)) / (2 * Z_95),
        }


class _Opening(NamedTuple):
    """Random moves: a number from `least` to `most`, and up to `limit` while a round repeats another."""

    least: int
    most: int
    limit: int


class _Played(NamedTuple):
    returns: np.ndarray  # float64 [games, players]
    fingerprints: np.ndarray  # uint64 [games]: equal for equal sequences of moves

    def add(self, slots: np.ndarray, actions: np.ndarray, rewards: np.ndarray) -> None:
        self.returns[slots] += rewards
        mixed = (self.fingerprints[slots] + actions.astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
        self.fingerprints[slots] = mixed ^ (mixed >> 29)


def play_match(
    first: Policy,
    second: Policy,
    games: int = 200,
    seed: int = 0,
    opening_moves: int | None = None,
    keep: Callable[[Record], None] | None = None,
) -> Match:
    """Play rounds in which `first` takes each seat once and `second` all the others, from one deal and opening.

    The last round stops at `games`. An opening is up to `opening_moves` random moves: by default a few, unless
    chance varies the games already. In a cooperative game each policy also plays every round as a whole team, and
    a round counts as one game. `keep` is given every game, with players A and B.
    """
    game, other, spec = first.game, second.game, first.game.spec
    if second.game.spec.name != spec.name:
        raise InputError(f"One side plays {spec.name} and the other {second.game.spec.name}.")
    spec.check_same_files(second.game.spec)
    if spec.players == 1:
        raise InputError(
            f"{spec.name} has one player, so no opponent. `selfplay evaluate` gives its mean return."
        )
    if spec.frames != other.spec.frames:
        raise InputError("The two sides were trained with different environment.frames, and a match has one.")
    # Bots and records need pyspiel's states, and so do two networks whose inputs differ.
    if keep or "openspiel" in (game.backend, other.backend) or game.encoding != other.encoding:
        game = game.openspiel
    opening = _opening(game, opening_moves, isinstance(first, Engine) or isinstance(second, Engine))
    rng, players = np.random.default_rng(seed), spec.players
    seating = 1 - np.eye(players, dtype=np.int64)
    if cooperative := is_cooperative(game):
        seating, games = np.vstack([seating, [0] * players, [1] * players]), games * (players + 2)
    batches = [
        _play_rounds(game, [first, second], seating, count, opening, rng, keep)
        for count in _batches(game, games, len(seating))
    ]
    returns, fingerprints = map(np.concatenate, zip(*batches, strict=True))
    if not cooperative:
        return _summarize(spec, returns, fingerprints)
    rounds = returns.reshape(-1, len(seating), players)
    mixed, teams = rounds[:, :players].reshape(-1, players), rounds[:, players:, 0]
    return _summarize(spec, mixed, fingerprints[players :: len(seating)], teams)


def _opening(game: Game, most: int | None, has_engine: bool) -> _Opening:
    if most and has_engine and game.spec.chance:
        raise InputError(
            "gnubg plays whole turns from the start, and the dice vary its games. Give no opening."
        )
    if most is None:
        most = min(LONGEST_DEFAULT_OPENING, length_without_chance(game) // 4)
        if most and has_engine:
            return _Opening(SHORTEST_OPENING_FOR_ENGINES, SHORTEST_OPENING_FOR_ENGINES, most)
    return _Opening((most + 1) // 2, most, most)


def is_cooperative(game: Game) -> bool:
    """Several players, who all get the same return. Many such games declare only a general sum."""
    players = game.spec.players
    if players == 1 or game.spec.zero_sum:
        return False
    if game.spec.environment:
        return game.spec.shared_rewards
    kind = game.openspiel.rules.get_type()
    if kind.utility == pyspiel.GameType.Utility.IDENTICAL or (kind.short_name, players) in _UNDECLARED_TEAMS:
        return True
    # A few random games settle most cases, and spare them the whole tree.
    if not _are_shared(sample_returns([UniformPolicy(game)] * players, _GAMES_SAMPLED_FOR_TEAMS)):
        return False
    returns = _terminal_returns(game.openspiel)
    return returns is not None and _are_shared(returns) and bool(np.ptp(returns[:, 0]) > 0)


def _are_shared(returns: np.ndarray) -> bool:
    return bool(np.ptp(returns, axis=1).max() <= 1e-6 * np.abs(returns).max())  # rewards are float32


def _terminal_returns(game: OpenSpielForm) -> np.ndarray | None:
    """[ends, players], if the game can be enumerated."""
    try:
        try:
            table = enumerate_game(game)
        except TensorRefusal:
            table = enumerate_game(game.without_tensor())
    except (Refusal, MalformedGame):
        return None
    return table.returns[table.player == TERMINAL]


def _summarize(
    spec: GameSpec, returns: np.ndarray, fingerprints: np.ndarray, teams: np.ndarray | None = None
) -> Match:
    """`returns` is [games, players], with the first policy in each seat in turn, and `teams` [rounds, 2].

    Games of a round share their start, so rounds are the independent samples.
    """
    bounds, seats = (spec.min_utility, spec.max_utility), np.arange(spec.players)
    # [games, sides], with the first policy's side at 0.
    seated = np.take_along_axis(returns, (np.arange(len(returns))[:, None] + seats) % spec.players, axis=1)
    sides, round_size = (seated, spec.players) if teams is None else (teams, 1)
    count = sides.shape[1]
    margins = sides[:, :, None] - sides[:, None, :]
    margins[np.abs(margins) <= 1e-6 * spec.utility_scale] = 0  # rewards are float32
    scores = (1 + np.sign(margins).sum(axis=2) / (count - 1)) / 2
    leads = margins.mean(axis=2)
    widest_lead = (spec.max_utility - spec.min_utility) * (count - 1) / count
    own_margins = margins[:, 0, 1:]
    usual_margin = np.abs(own_margins[own_margins != 0]).mean() if own_margins.any() else 1.0
    outcomes = np.sign(own_margins).min(axis=1)
    own_scores, own_leads, weighted_scores = (
        _as_rounds(values, round_size).mean(axis=1)
        for values in (scores[:, 0], leads[:, 0], (1 + own_margins.mean(axis=1) / usual_margin) / 2)
    )
    seat_returns = _as_rounds(seated[:, 0], spec.players)
    own_returns = seat_returns.mean(axis=1)

    def team_return(samples: np.ndarray) -> Figure:
        return Figure(float(samples.mean()), padded_interval(samples, samples, bounds))

    return Match(
        games=outcomes.size,
        wins=int((outcomes > 0).sum()),
        draws=int((outcomes == 0).sum()),
        losses=int((outcomes < 0).sum()),
        distinct_games=len(np.unique(fingerprints)),
        score=Estimate.of_mean(own_scores),
        interval=padded_interval(own_scores, scores, (0.0, 1.0)),
        weighted_score=Estimate.of_mean(weighted_scores),
        lead=Estimate.of_mean(own_leads),
        lead_interval=padded_interval(own_leads, leads, (-widest_lead, widest_lead)),
        mean_return=Estimate.of_mean(own_returns),
        return_interval=padded_interval(own_returns, returns, bounds),
        seat_returns=tuple(seat_returns.mean(axis=0).tolist()),
        team_returns=None if teams is None else (team_return(teams[:, 0]), team_return(teams[:, 1])),
    )


def _as_rounds(values: np.ndarray, size: int) -> np.ndarray:
    """[rounds, seats]. A game that the last round lacks counts as its seat's mean, so all seats weigh the same."""
    means = [values[seat::size].mean() for seat in range(min(size, len(values)))]
    lacking = -len(values) % len(means)
    return np.append(values, means[len(means) - lacking :]).reshape(-1, len(means))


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


def mean_return(policy: Policy, episodes: int = 100, seed: int = 0) -> Figure:
    """The players' mean return when the policy takes every seat."""
    spec = policy.game.spec
    returns = sample_returns([policy] * spec.players, episodes, seed)
    if not np.isfinite(returns).all():
        raise InputError(
            f"A return became {returns.sum()} in {spec.name}. Its rewards must be finite numbers."
        )
    mean = Estimate.of_mean(returns.mean(axis=1))
    return Figure(mean.value, cut_to_bounds(mean.interval, (spec.min_utility, spec.max_utility), returns))


def _batches(game: Game, total: int, round_size: int) -> Iterator[int]:
    game_bytes = game.state_bytes + 4 * game.spec.features + 16 * game.spec.actions
    size = max(1, min(MOST_GAMES_AT_ONCE, BATCH_BYTES // game_bytes) // round_size) * round_size
    return (min(size, total - start) for start in range(0, total, size))


def _start(game: Game, count: int, rng: np.random.Generator) -> tuple[States, _Played]:
    played = _Played(np.zeros((count, game.spec.players)), np.zeros(count, np.uint64))
    return game.states(count, int(rng.integers(2**31))), played


def _play_rounds(
    game: Game,
    policies: Sequence[Policy],
    seating: np.ndarray,
    games: int,
    opening: _Opening,
    rng: np.random.Generator,
    keep: Callable[[Record], None] | None,
) -> _Played:
    """`seating[game of the round, player]` is an index into `policies`."""
    leaders = np.arange(0, games, len(seating))
    states, played = _start(game, len(leaders) * len(seating), rng)
    states.reset(leaders)
    engines = [policy for policy in policies if isinstance(policy, Engine)]
    unfit = [action for engine in engines for action in engine.unfit_for_openings]
    _play_openings(states, played, leaders, opening, unfit, rng)
    sources = leaders.repeat(len(seating))[:games]
    states.copy(np.arange(games), states, sources)
    played = _Played(played.returns[sources], played.fingerprints[sources])
    seating = np.tile(seating, (len(leaders), 1))[:games]
    starts = states.openspiel_states(np.arange(games)) if isinstance(states, OpenSpielStates) else []
    _play_out(states, played, policies, seating, rng)
    if isinstance(states, OpenSpielStates) and (engines or keep):
        for slot, state in enumerate(states.openspiel_states(np.arange(games))):
            verdict = engines[-1].adjudicate(state) if engines and state.is_terminal() else None
            if verdict:
                played.returns[slot] = verdict
            if keep:
                record = Record(
                    game=game.spec.name,
                    players=["AB"[side] for side in seating[slot]],
                    returns=played.returns[slot].tolist(),
                    ending="adjudication" if verdict else "rules" if state.is_terminal() else "resignation",
                    history=state.history(),
                    opening=len(starts[slot].history()) if opening.most else 0,
                )
                keep(record)
    return played


def _play_openings(
    states: States,
    played: _Played,
    leaders: np.ndarray,
    opening: _Opening,
    unfit: list[int],
    rng: np.random.Generator,
) -> None:
    lengths = rng.integers(opening.least, opening.most + 1, len(leaders))
    for move in range(opening.limit):
        _, kinds, counts = np.unique(played.fingerprints[leaders], return_inverse=True, return_counts=True)
        slots = leaders[lengths > move if move < opening.most else counts[kinds] > 1]
        if not len(slots):
            break
        mask = states.observe(slots).mask
        fit = mask.copy()
        fit[:, unfit] = False
        actions = sample_actions(np.where(fit.any(axis=1, keepdims=True), fit, mask), rng)
        # Each move is tried in the next slot, and left out if it would end the game.
        step = states.step(slots, actions, into=slots + 1)
        goes_on = (step.player != TERMINAL) & ~step.truncated
        states.copy(slots[goes_on], states, slots[goes_on] + 1)
        played.add(slots[goes_on], actions[goes_on], step.rewards[goes_on])


def _play_out(
    states: States, played: _Played, policies: Sequence[Policy], seating: np.ndarray, rng: np.random.Generator
) -> None:
    """`seating[slot, player]` is an index into `policies`."""
    slots = np.arange(len(seating))
    player = states.observe(slots).player
    while len(slots):
        actions, resigns = np.empty(len(slots), np.int64), np.zeros(len(slots), np.bool_)
        for index, policy in enumerate(policies):
            if (turn := seating[slots, player] == index).any():
                table = _ask(policy, states, slots[turn])
                actions[turn] = sample_actions(table, rng)
                if isinstance(policy, Engine):
                    resigns[turn] = ~table.any(axis=1)
        if resigns.any():
            played.returns[slots[resigns]] = states.game.spec.max_utility
            played.returns[slots[resigns], player[resigns]] = states.game.spec.min_utility
            slots, actions = slots[~resigns], actions[~resigns]
        step = states.step(slots, actions)
        played.add(slots, actions, step.rewards)
        goes_on = (step.player != TERMINAL) & ~step.truncated
        slots, player = slots[goes_on], step.player[goes_on]


def _ask(policy: Policy, states: States, slots: np.ndarray) -> np.ndarray:
    """Each policy gets the states in its own back end, with its own inputs."""
    if isinstance(states, OpenSpielStates) and policy.game is not states.game:
        states, slots = policy.game.hold(states.openspiel_states(slots)), np.arange(len(slots))
    return policy.probabilities(states, slots)
