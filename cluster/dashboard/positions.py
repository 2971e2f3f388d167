"""One game in progress, as a person at one seat may see it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from selfplay.games import TERMINAL, Game, States
from selfplay.games.native import native_game
from selfplay.games.openspiel import OpenSpielStates

SLOT = np.arange(1)

# OpenSpiel does not say which moves everybody sees, and a hidden move's name would give it away.
_PUBLIC_MOVES = {"kuhn_poker", "leduc_poker", "liars_dice", "universal_poker", "python_kuhn_poker"}
_BOARDS = {"tic_tac_toe", "connect_four", "hex", "othello"}
_MOST_NUMBERS_SHOWN = 200


@dataclass(frozen=True)
class Board:
    kind: str
    cells: list[list[int]]
    """Rows from the top: 0 for empty, else the owner's seat + 1."""
    actions: list[list[int]]
    """The action that plays on each cell."""


class Position(ABC):
    player: int
    """Who moves, or TERMINAL."""
    returns: list[float]
    moves_are_public: bool = True

    @abstractmethod
    def states(self) -> States:
        """A pool with this position in `SLOT`."""

    @abstractmethod
    def play(self, action: int) -> None: ...

    @abstractmethod
    def action_name(self, action: int) -> str: ...

    @abstractmethod
    def text(self, seat: int) -> str: ...

    def board(self) -> Board | None:
        return None


def new_position(game: Game, seed: int) -> Position:
    return (_EnvironmentPosition if game.spec.environment else _OpenSpielPosition)(game, seed)


class _OpenSpielPosition(Position):
    def __init__(self, game: Game, seed: int) -> None:
        self._game = game
        self._kind = game.openspiel.rules.get_type()
        pool = game.openspiel.states(1, seed)
        assert isinstance(pool, OpenSpielStates)
        self._pool = pool
        self._pool.reset(SLOT)
        self._rng = np.random.default_rng(seed)
        self._read_state()
        self.moves_are_public = not game.spec.hidden or self._kind.short_name in _PUBLIC_MOVES

    def _read_state(self) -> None:
        self._state = self._pool.held[0]
        self.player = TERMINAL if self._state.is_terminal() else int(self._state.current_player())
        self.returns = list(map(float, self._state.returns())) if self.player == TERMINAL else []

    def states(self) -> States:
        return self._game.hold([self._state], int(self._rng.integers(2**31)))

    def play(self, action: int) -> None:
        self._pool.step(SLOT, np.array([action]))
        self._read_state()

    def action_name(self, action: int) -> str:
        return self._state.action_to_string(self.player, action)

    def text(self, seat: int) -> str:
        # Universal poker's observation leaves out the board cards.
        if self._kind.provides_observation_string and self._kind.short_name != "universal_poker":
            return self._state.observation_string(seat).replace("][", "]\n[")
        if not self._game.spec.hidden:
            return str(self._state)
        if self._kind.provides_information_state_string:
            return self._state.information_state_string(seat)
        return "OpenSpiel has no text for what one player of this game sees."

    def board(self) -> Board | None:
        kind = self._kind.short_name
        native = native_game(self._game.openspiel) if kind in _BOARDS else None
        if native is None:
            return None
        seen = native.hold([self._state]).observe(SLOT, players=np.zeros(1, np.int64))
        planes = seen.features[0, :-2].reshape(native.spec.tensor_shape).astype(int)
        cells = planes[0] + 2 * planes[1]
        actions = np.arange(cells.size).reshape(cells.shape)
        if kind == "connect_four":
            cells, actions = cells[::-1], actions % cells.shape[1]
        return Board(kind, cells.tolist(), actions.tolist())


class _EnvironmentPosition(Position):
    def __init__(self, game: Game, seed: int) -> None:
        self._pool = game.states(1, seed)
        self._pool.reset(SLOT)
        self.player, self.returns = int(self._pool.observe(SLOT).player[0]), [0.0] * game.spec.players
        self.moves_are_public = not game.spec.hidden

    def states(self) -> States:
        return self._pool

    def play(self, action: int) -> None:
        step = self._pool.step(SLOT, np.array([action]))
        self.returns = (self.returns + step.rewards[0]).tolist()
        self.player = TERMINAL if step.truncated[0] else int(step.player[0])

    def action_name(self, action: int) -> str:
        return f"action {action}"

    def text(self, seat: int) -> str:
        score = f"Return so far: {self.returns[seat]:g}"
        if self.player != seat:
            return score
        seen = self._pool.observe(SLOT).features[0, : -len(self.returns)]
        return f"Observation: {np.array2string(seen, precision=3, threshold=_MOST_NUMBERS_SHOWN)}\n{score}"
