"""One game in progress, as a person at one seat may see it."""

from abc import ABC, abstractmethod

import numpy as np

from cluster.dashboard.games.scenes import Scene, dice_of, scene_of
from selfplay.games import TERMINAL, Game, States
from selfplay.games.notation.hands import move_name

SLOT = np.arange(1)

# OpenSpiel does not say which moves everybody sees, and a hidden move's name would give it away.
_PUBLIC_MOVES = {"kuhn_poker", "leduc_poker", "liars_dice", "universal_poker", "python_kuhn_poker"}
_MOST_NUMBERS_SHOWN = 200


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
    def scene(self, seat: int) -> Scene: ...

    def dice(self) -> list[int]:
        return []

    def result_key(self, action: int) -> str | int:
        """Equal for actions that are the same move to a person."""
        return action


def new_position(game: Game, seed: int) -> Position:
    return (_EnvironmentPosition if game.spec.environment else _OpenSpielPosition)(game, seed)


class _OpenSpielPosition(Position):
    def __init__(self, game: Game, seed: int) -> None:
        self._game = game
        self._kind = game.openspiel.rules.get_type()
        self._pool = game.openspiel.states(1, seed)
        self._pool.reset(SLOT)
        self._read_state()
        self.moves_are_public = not game.spec.hidden or self._kind.short_name in _PUBLIC_MOVES

    def _read_state(self) -> None:
        self._state = self._pool.openspiel_states(SLOT)[0]
        self.player = TERMINAL if self._state.is_terminal() else int(self._state.current_player())
        self.returns = list(map(float, self._state.returns())) if self.player == TERMINAL else []

    def states(self) -> States:
        return self._game.hold([self._state])

    def play(self, action: int) -> None:
        self._pool.step(SLOT, np.array([action]))
        self._read_state()

    def action_name(self, action: int) -> str:
        return move_name(self._state, action)

    def dice(self) -> list[int]:
        return dice_of(self._state)

    def result_key(self, action: int) -> str | int:
        """Backgammon has an id for each order of a move's two parts."""
        return str(self._state.child(action)) if self._kind.short_name == "backgammon" else action

    def scene(self, seat: int) -> Scene:
        return scene_of(self._game, self._state, seat)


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

    def scene(self, seat: int) -> Scene:
        score = f"Return so far: {self.returns[seat]:g}"
        if self.player != seat:
            return Scene(score)
        seen = self._pool.observe(SLOT).features[0, : -len(self.returns)]
        numbers = np.array2string(seen, precision=3, threshold=_MOST_NUMBERS_SHOWN)
        return Scene(f"Observation: {numbers}\n{score}")
