"""What every node of a game's tree must keep to. OpenSpiel does not check, and any figure would be wrong."""

import math
import random

import pyspiel

from selfplay.errors import InputError
from selfplay.games.base import GameSpec

CHANCE_TOLERANCE = 1e-6
"""Wide enough for probabilities in single precision."""
_MOVES_TRIED = 300


class MalformedGame(InputError):
    def __init__(self, spec: GameSpec, state: pyspiel.State, problem: str) -> None:
        history = " ".join(map(str, state.history()))
        place = f"after the moves {history}" if history else "at the start"
        self.cause = f"its tree is malformed: {place}, {problem}"
        super().__init__(f"{spec.name} cannot be played, because {self.cause}.")

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return InputError, (str(self),)


def check_random_play(spec: GameSpec, rules: pyspiel.Game) -> None:
    """One game, of a tree too large to be checked at every node."""
    rng, state = random.Random(0), rules.new_initial_state()
    for _ in range(_MOVES_TRIED):
        if state.is_terminal():
            checked_returns(spec, state)
            return
        if state.is_chance_node():
            actions, odds = zip(*checked_outcomes(spec, state), strict=True)
            state.apply_action(rng.choices(actions, odds)[0])
        else:
            state.apply_action(rng.choice(checked_actions(spec, state)))


def checked_actions(spec: GameSpec, state: pyspiel.State) -> list[int]:
    """In ascending order."""
    legal = sorted(state.legal_actions())
    if not legal:
        raise MalformedGame(spec, state, "the game is not over, but no action is legal")
    if legal[0] < 0 or legal[-1] >= spec.actions:
        stray = legal[0] if legal[0] < 0 else legal[-1]
        raise MalformedGame(spec, state, f"action {stray} is legal, but ids go from 0 to {spec.actions - 1}")
    _check_distinct(spec, state, legal)
    return legal


def checked_outcomes(spec: GameSpec, state: pyspiel.State) -> list[tuple[int, float]]:
    outcomes = state.chance_outcomes()
    odds = [probability for _, probability in outcomes]
    if not abs(sum(odds) - 1) <= CHANCE_TOLERANCE:
        raise MalformedGame(spec, state, f"chance's probabilities sum to {sum(odds):.10g}, not 1")
    if min(odds) < 0:
        raise MalformedGame(spec, state, f"chance has the negative probability {min(odds):g}")
    _check_distinct(spec, state, [action for action, _ in outcomes])
    return outcomes


def checked_returns(spec: GameSpec, state: pyspiel.State) -> list[float]:
    returns = state.returns()
    if len(returns) != spec.players or not math.isfinite(sum(returns)):
        raise MalformedGame(
            spec, state, f"the returns {list(returns)} are not a finite number for each player"
        )
    return returns


def _check_distinct(spec: GameSpec, state: pyspiel.State, actions: list[int]) -> None:
    if len(set(actions)) < len(actions):
        repeated = next(action for action in actions if actions.count(action) > 1)
        raise MalformedGame(spec, state, f"two moves share the action id {repeated}")
