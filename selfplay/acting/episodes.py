"""Playing without search: who plays how, and the record of decisions that comes of it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from selfplay.acting.experience import Experience
from selfplay.networks.definition import Arrays

END = -1
"""The next turn of a player whose game is over."""
NO_ROLE = ANY_SEAT = -1

Behaviour = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Probabilities [n, actions] from features and a mask."""


class Agent(NamedTuple):
    behaviour: int
    """An index into the behaviours that a rollout is given."""
    epsilon: float = 0.0
    """The chance, at each move, of a uniformly random one."""


class Pairing(NamedTuple):
    """A share of the episodes, in which one seat drawn at random plays as `hero` and the others as `rivals`."""

    share: float
    hero: Agent
    rivals: Agent


SELF_PLAY = (Pairing(1, Agent(0), Agent(0)),)


class PairingArrays(NamedTuple):
    """For kernels. Column 0 is for the hero and column 1 for the rivals."""

    share: np.ndarray  # float64 [pairings], summing to 1
    behaviour: np.ndarray  # int64 [pairings, 2]
    epsilon: np.ndarray  # float64 [pairings, 2]
    alike: np.ndarray  # bool [pairings]: hero and rivals play the same way, so every seat is a hero
    role: np.ndarray  # int64 [pairings]: the hero's
    seat: np.ndarray  # int64 [pairings]: the hero's, or ANY_SEAT

    @classmethod
    def of(cls, pairings: Sequence[Pairing]) -> "PairingArrays":
        share = np.array([pairing.share for pairing in pairings], np.float64)
        return cls(
            share / share.sum(),
            np.array([[hero.behaviour, rivals.behaviour] for _, hero, rivals in pairings]),
            np.array([[hero.epsilon, rivals.epsilon] for _, hero, rivals in pairings], np.float64),
            np.array([hero == rivals for _, hero, rivals in pairings]),
            np.arange(len(pairings)),
            np.full(len(pairings), ANY_SEAT),
        )

    def with_league(self, shares: np.ndarray, first_behaviour: int) -> "PairingArrays":
        """Each pairing's hero also meets each member, whose behaviours are numbered from `first_behaviour`."""
        role, seat, member = np.nonzero(self.share[:, None, None] * shares)
        against_members = PairingArrays(
            self.share[role] * shares[seat, member] / len(shares),
            np.column_stack([self.behaviour[role, 0], first_behaviour + member]),
            np.column_stack([self.epsilon[role, 0], np.zeros(len(role))]),
            np.zeros(len(role), np.bool_),
            role,
            seat,
        )
        alone = self._replace(share=self.share * max(0.0, 1 - shares.sum() / len(shares)))
        return PairingArrays(*map(np.concatenate, zip(alone, against_members, strict=True)))


class Decisions(NamedTuple):
    """Moves in the order played, each linked to the same player's next turn. Every column is [n]."""

    row: np.ndarray  # int64: what the player saw, as a row of the episodes' features and mask
    action: np.ndarray  # int64
    explored: np.ndarray  # bool: the move was random
    role: np.ndarray  # int64: the pairing's index if the player was a hero, else NO_ROLE
    reward: np.ndarray  # float32: the player's own up to their next turn, over the utility scale
    next_turn: np.ndarray  # int64: a later decision, or END
    complete: np.ndarray  # bool: reward and next turn are known. Other decisions serve only to bootstrap from
    rivals_may_explore: np.ndarray  # bool: before the next turn, where all seats play alike
    game: np.ndarray  # int64: equal within a game
    mover: np.ndarray  # int64
    probability: np.ndarray  # float32: that the action had, exploration included; 0 if no behaviour chose it

    @classmethod
    def empty(cls, count: int) -> "Decisions":
        whole, real = np.int64, np.float32
        kinds = (whole, whole, bool, whole, real, whole, bool, bool, whole, whole, real)
        return cls(*(np.zeros(count, kind) for kind in kinds))

    def take(self, which: np.ndarray | slice) -> "Decisions":
        return Decisions(*(column[which] for column in self))


class Episodes(NamedTuple):
    decisions: Decisions
    features: np.ndarray  # float32 [rows, features]
    mask: np.ndarray  # bool [rows, actions]
    games: int
    moves: int
    returns: float
    """The first player's, summed over the finished games."""

    def experience(self, version: int, samples: dict[str, Arrays]) -> Experience:
        return Experience(version, self.games, self.moves, samples, self.returns)


class Rollout(Protocol):
    def play(self, behaviours: Sequence[Behaviour], pairings: Sequence[Pairing] = SELF_PLAY) -> Episodes:
        """Play one batch of moves. By default every seat samples from the first behaviour."""
