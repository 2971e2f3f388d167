"""One check of the batched interface, for every back end and for users' own games."""

import math

import numpy as np

from selfplay.errors import InputError
from selfplay.games.base import TERMINAL, Game, Observation, Step
from selfplay.games.custom.game import CustomState
from selfplay.games.openspiel.states import OpenSpielStates

PLAYED, BRANCH, SAMPLE = np.array([0]), np.array([1]), np.array([2])
MOST_MOVES = 20_000
"""No new game starts past this many moves, so that long games are checked quickly too."""


def check_game(game: Game, games: int = 100, seed: int = 0) -> None:
    """Play seeded random games. Raise `InputError` at the first fault, with the moves that lead to it."""
    checker = _Checker(game, seed)
    moves = 0
    for _ in range(games):
        try:
            checker.play_one_game()
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise checker.fault(f"{type(error).__name__}: {error}") from error
        moves += len(checker.moves)
        if moves > MOST_MOVES:
            break


class _Checker:
    def __init__(self, game: Game, seed: int) -> None:
        self.spec = game.spec
        self.rng = np.random.default_rng(seed)
        self.states = game.states(3, seed)
        self.twin = None if game.spec.environment else game.states(1, seed + 1)
        self.resamples = game.spec.hidden and game.search_obstacle() is None
        self.moves: list[int] = []
        self.opening: Observation | None = None
        self.legal_when_seeing: dict[int, bytes] = {}
        self.text_when_seeing: dict[int, str] = {}

    def fault(self, problem: str) -> InputError:
        moves = " ".join(map(str, self.moves)) or "none, this is the start"
        aside = ", without chance's" if self.spec.chance else ""
        return InputError(f"{self.spec.name}: {problem}.\nThe moves that lead there{aside}: {moves}")

    def require(self, holds: object, problem: str) -> None:
        if not holds:
            raise self.fault(problem)

    def play_one_game(self) -> None:
        self.moves = []
        self.states.reset(PLAYED)
        seen = self.states.observe(PLAYED)
        self.opening = self.opening or seen
        self.require(
            self.spec.chance or _same(seen, self.opening),
            "a new game does not start as the first did. Is some state shared between games, or random?",
        )
        returns = np.zeros(self.spec.players)
        while True:
            self.check_observation(seen)
            self.check_texts()
            action = self.rng.choice(np.flatnonzero(seen.mask[0]), size=1)
            step = self.move(seen, action)
            returns += step.rewards[0]
            if step.player[0] == TERMINAL or step.truncated[0]:
                self.check_texts()
                break
            self.require(
                len(self.moves) < self.spec.max_length,
                f"the game is not over after its stated {self.spec.max_length} moves",
            )
            seen = self.states.observe(PLAYED)
            self.require(seen.player[0] == step.player[0], "a step and an observation name different players")
        self.check_returns(returns)

    def check_observation(self, seen: Observation) -> None:
        spec = self.spec
        self.check_array("features", seen.features, np.float32, (1, spec.features))
        self.check_array("mask", seen.mask, np.bool_, (1, spec.actions))
        self.check_array("player", seen.player, np.int64, (1,))
        self.require(0 <= seen.player[0] < spec.players, f"player {seen.player[0]} is to move")
        self.require(seen.mask.any(), "the game is not over, but no action is legal")
        self.require(
            np.array_equal(seen.features[0, -spec.players :], np.arange(spec.players) == seen.player[0]),
            "the features do not end with the player to move",
        )
        self.require(
            not spec.binary_features or np.isin(seen.features, (0, 1)).all(),
            "the features are said to be 0 or 1, and are not",
        )
        if spec.hidden and not spec.environment:
            legal = np.packbits(seen.mask).tobytes()
            self.require(
                self.legal_when_seeing.setdefault(hash(seen.features.tobytes()), legal) == legal,
                "the legal actions differ between two states that look the same to the player",
            )
        if spec.hidden and (state := self.users_state()):
            text = state.description(state.player)
            self.require(
                self.text_when_seeing.setdefault(hash(seen.features.tobytes()), text) == text,
                "describe() tells a player something that observe() does not",
            )
        if self.resamples:
            self.states.resample(PLAYED, SAMPLE)
            self.require(
                _same(self.states.observe(SAMPLE), seen),
                "a state sampled from the player's information state looks different to that player",
            )

    def users_state(self) -> CustomState | None:
        state = self.states.openspiel_states(PLAYED)[0] if isinstance(self.states, OpenSpielStates) else None
        return state if isinstance(state, CustomState) else None

    def check_texts(self) -> None:
        if state := self.users_state():
            state.check_texts()

    def move(self, seen: Observation, action: np.ndarray) -> Step:
        """Play the move, and where states can be copied, play it on a branch and on a copy as well."""
        if self.twin is None:
            self.moves.append(int(action[0]))
            return self.checked(self.states.step(PLAYED, action))
        self.twin.copy(PLAYED, self.states, PLAYED)
        self.require(_same(self.twin.observe(PLAYED), seen), "a copy of the state looks different")
        self.moves.append(int(action[0]))
        branch = self.checked(self.states.step(PLAYED, action, into=BRANCH))
        self.require(
            _same(self.states.observe(PLAYED), seen) and _same(self.twin.observe(PLAYED), seen),
            "a move on a copy changed the original. Is some state shared between games?",
        )
        step = self.checked(self.states.step(PLAYED, action))
        self.require(self.spec.chance or step.outcome[0] == 0, "chance acted in a game said to have none")
        if step.outcome[0] == branch.outcome[0]:
            self.require(
                _same(step, branch)
                and (
                    step.player[0] == TERMINAL
                    or _same(self.states.observe(PLAYED), self.states.observe(BRANCH))
                ),
                "the same move gave two results. Randomness must come from chance's moves",
            )
        return step

    def checked(self, step: Step) -> Step:
        self.check_array("rewards", step.rewards, np.float32, (1, self.spec.players))
        self.check_array("next player", step.player, np.int64, (1,))
        self.check_array("outcome", step.outcome, np.int64, (1,))
        self.check_array("truncated", step.truncated, np.bool_, (1,))
        return step

    def check_array(self, name: str, array: np.ndarray, dtype: type, shape: tuple[int, ...]) -> None:
        if array.dtype != dtype or array.shape != shape:
            raise self.fault(f"{name} should be {np.dtype(dtype)} {shape}, not {array.dtype} {array.shape}")
        self.require(np.isfinite(array).all(), f"a number in the {name} is not finite")

    def check_returns(self, returns: np.ndarray) -> None:
        spec = self.spec
        slack = 1e-4 * spec.utility_scale  # rewards are float32
        shown = returns.round(6).tolist()
        self.require(
            spec.min_utility - slack <= returns.min() and returns.max() <= spec.max_utility + slack,
            f"the returns {shown} are outside the stated range, {spec.min_utility:g} to {spec.max_utility:g}",
        )
        self.require(
            not spec.zero_sum or math.isclose(returns.sum(), 0, abs_tol=slack),
            f"the game is said to be zero-sum, but the returns are {shown}",
        )


def _same(first: tuple[np.ndarray, ...], second: tuple[np.ndarray, ...]) -> bool:
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))
