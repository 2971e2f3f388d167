"""The native back end: a game's compiled rules behind the batched interface."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
import pyspiel

from selfplay.games.base import Game, Observation, OpenSpielForm, States, Step, Symmetries
from selfplay.games.native.board import Moves, Rules
from selfplay.games.openspiel import OpenSpielGame


class NativeGame(Game):
    backend = "native"

    def __init__(self, original: OpenSpielForm, rules: Rules) -> None:
        self.rules = rules
        self.rows, self.columns = rules.shape.rows, rules.shape.columns
        self.spec = dataclasses.replace(
            original.spec,
            tensor_shape=(len(rules.planes), self.rows, self.columns),
            binary_features=True,
            connect=rules.shape.line * rules.stones_fall,
        )
        cells = self.rows * self.columns
        self.state_bytes = cells + 1
        self.first_board = np.zeros(cells + 1, np.int8)
        self.first_board[list(rules.first_stones)] = list(rules.first_stones.values())
        planes = np.arange(len(rules.planes) * cells).reshape(-1, cells)
        self.symmetries = Symmetries(
            np.array(
                [[*planes[:, moved].ravel(), planes.size, planes.size + 1] for moved, _ in rules.symmetries]
            ),
            np.array([actions for _, actions in rules.symmetries]),
        )
        self._original = original
        self._openspiel = WithNativeFeatures(self, original)

    @property
    def openspiel(self) -> OpenSpielGame:
        return self._openspiel

    def states(self, count: int, seed: int = 0) -> "NativeStates":
        return NativeStates(self, np.zeros((count, len(self.first_board)), np.int8))

    def hold(self, states: Sequence[pyspiel.State], seed: int = 0) -> "NativeStates":
        seen = self._original.features_of(states)
        planes = seen[:, :-2].reshape(
            len(states), self._original.spec.tensor_shape[0], self.rows * self.columns
        )
        movers = seen[:, -1]
        return NativeStates(
            self, np.column_stack([self.rules.read_cells(planes, movers), movers]).astype(np.int8, "C")
        )


class NativeStates(States):
    game: NativeGame

    def __init__(self, game: NativeGame, boards: np.ndarray) -> None:
        self.game = game
        self.boards = boards

    def reset(self, slots: np.ndarray) -> None:
        self.boards[slots] = self.game.first_board

    def step(self, slots: np.ndarray, actions: np.ndarray, into: np.ndarray | None = None) -> Step:
        count, rules = len(slots), self.game.rules
        rewards, player = np.zeros((count, 2), np.float32), np.empty(count, np.int64)
        rules.step(
            rules.shape, self.boards, Moves(slots, actions, slots if into is None else into, rewards, player)
        )
        return Step(rewards, player, np.zeros(count, np.int64), np.zeros(count, np.bool_))

    def observe(self, slots: np.ndarray) -> Observation:
        spec, rules = self.game.spec, self.game.rules
        features = np.empty((len(slots), spec.features), np.float32)
        mask = np.empty((len(slots), spec.actions), np.bool_)
        rules.observe(rules.shape, self.boards, slots, features, mask)
        return Observation(features, mask, features[:, -1].astype(np.int64))

    def copy(self, slots: np.ndarray, source: Self, source_slots: np.ndarray) -> None:
        self.boards[slots] = source.boards[source_slots]


class WithNativeFeatures(OpenSpielGame):
    """pyspiel's rules with the native features, so that one checkpoint serves every back end."""

    def __init__(self, native: NativeGame, original: OpenSpielForm) -> None:
        super().__init__(original.rules, original.spec.name)
        self.spec = native.spec
        self.symmetries = native.symmetries
        self.native = native

    def features_of(self, states: Sequence[pyspiel.State]) -> np.ndarray:
        return self.native.hold(states).observe(np.arange(len(states))).features
