"""The back end for any OpenSpiel game: pyspiel states, stepped one by one."""

import functools
import random
import re
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import numpy as np
import pyspiel

from selfplay.errors import InputError
from selfplay.games.base import (
    MOST_DEALS,
    TERMINAL,
    Encoding,
    GameSpec,
    Observation,
    OpenSpielForm,
    States,
    Step,
)
from selfplay.games.encodings import OPENSPIEL
from selfplay.games.openspiel.game_strings import game_type, games_within, parse_game
from selfplay.games.openspiel.names import OPENSPIEL_ERRORS, first_line, quiet_openspiel, refusing_failures
from selfplay.games.well_formed import check_random_play
from selfplay.user_code import UserFile, blaming_users_lines

T = TypeVar("T")

_CHANCE = int(pyspiel.PlayerId.CHANCE)
_Type = pyspiel.GameType

# These draw whole deals until one fits what the player has seen, which can take for ever.
_ENDLESS_RESAMPLERS = {"bridge"}
_OPENING_TRIED = 4
MOST_FEATURES_OR_ACTIONS = 10_000_000


class NoTensor(InputError):
    """Such a game cannot be trained on, though it can be evaluated."""


class OpenSpielGame(OpenSpielForm):
    backend = "openspiel"

    def __init__(
        self,
        rules: pyspiel.Game,
        name: str,
        files_digest: str = "",
        tensor: bool = True,
        wrapped: Sequence[pyspiel.Game] = (),
    ) -> None:
        """`wrapped` has the games inside a wrapper.

        Without `tensor`, the features say only who moves: enough to judge any policy but a network's.
        """
        kind = rules.get_type()
        if kind.dynamics == _Type.Dynamics.MEAN_FIELD:
            raise InputError(f"{name} is a mean-field game: it has a population, not players who take turns.")
        if tensor and not (kind.provides_observation_tensor or kind.provides_information_state_tensor):
            raise NoTensor(f"{name} has no observation or information-state tensor for a network to read.")
        self.has_tensor = tensor
        self._given_rules, self._wrapped = rules, wrapped
        packages = {type(each).__module__.partition(".")[0] for each in (rules, *wrapped)}
        self.is_in_python = packages != {"pyspiel"}
        reads_in_place = not files_digest and re.search("(filename|_file|_root)=", name)
        self.is_fixed_by_name = packages <= {"pyspiel", "open_spiel"} and not reads_in_place
        simultaneous = kind.dynamics == _Type.Dynamics.SIMULTANEOUS
        hidden = simultaneous or kind.information != _Type.Information.PERFECT_INFORMATION
        self.sampled_chance = kind.chance_mode == _Type.ChanceMode.SAMPLED_STOCHASTIC
        self.rewards_along_the_way = kind.reward_model == _Type.RewardModel.REWARDS
        self.reads_information_state = kind.provides_information_state_tensor and (
            hidden or not kind.provides_observation_tensor
        )
        read = "information_state_tensor" if self.reads_information_state else "observation_tensor"
        self.encoding = Encoding(
            OPENSPIEL, f"OpenSpiel's {read}() for the player to move, in the game's turn-based form"
        )
        with refusing_failures(f"OpenSpiel cannot describe {name}"):
            self.rules = rules = pyspiel.convert_to_turn_based(rules) if simultaneous else rules
            shape = self._tensor_shape(name) if tensor else [0]
            self.spec = GameSpec(
                name=name,
                players=rules.num_players(),
                actions=self._count_actions(),
                tensor_shape=tuple(shape),
                min_utility=rules.min_utility(),
                max_utility=rules.max_utility(),
                max_length=rules.max_game_length(),
                chance=kind.chance_mode != _Type.ChanceMode.DETERMINISTIC,
                hidden=hidden,
                simultaneous=simultaneous,
                zero_sum=kind.utility == _Type.Utility.ZERO_SUM,
                rewards_at_end=not self.rewards_along_the_way,
                files_digest=files_digest,
            )
        self._tensor_size = int(np.prod(shape))
        if min(self.spec.players, self.spec.actions, self.spec.max_length, *(shape if tensor else ())) < 1:
            raise InputError(f"{name} leaves no room for a move. Check its parameters.")
        if max(self._tensor_size, self.spec.actions) > MOST_FEATURES_OR_ACTIONS:
            refusal = NoTensor if self._tensor_size > self.spec.actions else InputError
            raise refusal(f"{name} is past the limit of {MOST_FEATURES_OR_ACTIONS:,} features or actions.")
        # A state carries its history, and some games keep a table of past positions beside it.
        self.state_bytes = 1024 + 4 * self._tensor_size + 48 * min(self.spec.max_length, 1000)

    def _tensor_shape(self, name: str) -> list[int]:
        with refusing_failures(f"OpenSpiel cannot describe {name}", refusal=NoTensor):
            if self.reads_information_state:
                return self.rules.information_state_tensor_shape()
            return self.rules.observation_tensor_shape()

    def _count_actions(self) -> int:
        if self._given_rules.get_type().short_name == "chat_game":  # it states 2, however many it has
            return len(self._past_first_chance().legal_actions())
        return self.rules.num_distinct_actions()

    def _past_first_chance(self) -> pyspiel.State:
        state = self.rules.new_initial_state()
        while state.is_chance_node():
            state.apply_action(state.legal_actions()[0])
        return state

    def without_tensor(self) -> "OpenSpielGame":
        return OpenSpielGame(self._given_rules, self.spec.name, self.spec.files_digest, False, self._wrapped)

    @functools.cached_property
    def has_information_strings(self) -> bool:
        """Some games written in Python have them without saying so."""
        declared = self.rules.get_type().provides_information_state_string
        if declared or not self.is_in_python:
            return declared
        try:
            with quiet_openspiel():
                state = self._past_first_chance()
                state.information_state_string(max(state.current_player(), 0))
        except OPENSPIEL_ERRORS:
            return False
        return True

    def check_start(self) -> None:
        """OpenSpiel checks many parameters only once a game is under way."""
        with refusing_failures(f"OpenSpiel cannot start {self.spec.name}", ". Check its parameters."):
            state = self.rules.new_initial_state()
            for _ in range(_OPENING_TRIED):
                if state.is_terminal():
                    return
                state.apply_action(state.legal_actions()[0])

    def check_play(self) -> None:
        """Refuses parameters that make the tree malformed, or OpenSpiel fail, in some random moves."""
        with refusing_failures(f"OpenSpiel fails in {self.spec.name}"):
            check_random_play(self.spec, self.rules)

    @property
    def openspiel(self) -> "OpenSpielGame":
        return self

    def states(self, count: int, seed: int = 0) -> "OpenSpielStates":
        return OpenSpielStates(self, [None] * count, seed)

    def hold(self, states: Sequence[pyspiel.State], seed: int = 0) -> "OpenSpielStates":
        return OpenSpielStates(self, list(states), seed)

    def features_of(self, states: Sequence[pyspiel.State], players: list[int] | None = None) -> np.ndarray:
        features = np.zeros((len(states), self._tensor_size + self.spec.players), np.float32)
        players = players or [state.current_player() for state in states]
        tensors, tensor_of = features[:, : self._tensor_size], self._tensor_of
        for row, state in enumerate(states):
            tensors[row] = tensor_of(state, players[row])
        features[np.arange(len(states)), self._tensor_size + np.array(players, np.int64)] = 1
        return features

    @functools.cached_property
    def _tensor_of(self) -> Callable[[pyspiel.State, int], Any]:
        if not self.has_tensor:
            return lambda state, player: ()
        if self.reads_information_state:
            return lambda state, player: state.information_state_tensor(player)
        if hasattr(self.rules, "make_py_observer"):
            return lambda state, player: state.observation_tensor(player)
        # An observer writes into one buffer, four times as fast as building a list.
        observer = pyspiel._Observation(self.rules, self.rules.make_observer({}))
        buffer = np.frombuffer(observer, np.float32)

        def observe(state: pyspiel.State, player: int) -> np.ndarray:
            observer.set_from(state, player)
            return buffer

        return observe

    def search_obstacle(self) -> str | None:
        if not self.spec.hidden:
            return None
        obstacle = (
            f"{self.spec.name} hides information, and OpenSpiel cannot sample its states from what a "
            "player knows, so a search would have to peek"
        )
        if self.rules.get_type().short_name in _ENDLESS_RESAMPLERS:
            return obstacle
        states = self.states(2)
        states.reset(np.arange(1))
        try:
            with quiet_openspiel():
                states.resample(np.arange(1), np.arange(1, 2))
        except OPENSPIEL_ERRORS:
            return obstacle
        return None


def _reporting_failures(method: Callable[..., T]) -> Callable[..., T]:
    """OpenSpiel finds some faults of a game's parameters, and of a wrapper around it, only in the middle of play."""

    @functools.wraps(method)
    def reporting(states: "OpenSpielStates", *arguments: Any, **keywords: Any) -> T:
        try:
            with blaming_users_lines():
                return method(states, *arguments, **keywords)
        except pyspiel.SpielError as error:
            raise InputError(f"OpenSpiel fails in {states.game.spec.name}: {first_line(error)}") from None

    return reporting


class OpenSpielStates(States):
    """A held state is never changed, only replaced, so copies can share it."""

    game: OpenSpielGame

    def __init__(self, game: OpenSpielGame, held: list[Any], seed: int) -> None:
        self.game = game
        self.held = held
        self._random = random.Random(seed)

    @functools.cached_property
    def _dealer(self) -> pyspiel.Game:
        """A game that samples its own chance would deal every worker the same hands, from a fixed seed."""
        rules = self.game.rules
        is_users = type(self.game._given_rules).__module__.startswith(UserFile.MODULE_PREFIX)
        if not self.game.sampled_chance or "rng_seed" in self.game.spec.name or is_users:
            return rules
        parameters = parse_game(self.game.spec.name)
        for game in games_within(parameters):
            if "rng_seed" in game_type(game["name"]).parameter_specification:
                game["rng_seed"] = self._random.getrandbits(30)
                return pyspiel.load_game_as_turn_based(parameters.pop("name"), parameters)
        return rules

    @_reporting_failures
    def reset(self, slots: np.ndarray) -> None:
        for slot in slots.tolist():
            self.held[slot] = self._first_decision()

    def _first_decision(self) -> pyspiel.State:
        for _ in range(MOST_DEALS):
            state = self._dealer.new_initial_state()
            self._play_chance(state)
            if not state.is_terminal():
                return state
        raise InputError(f"{self.game.spec.name} ends before any player has a move.")

    def _play_chance(self, state: pyspiel.State) -> int:
        """Sample chance events up to the next decision, and return a key of what was drawn."""
        drawn = []
        while state.is_chance_node():
            left = self._random.random()
            for action, probability in state.chance_outcomes():  # noqa: B007 (the last one is kept)
                if (left := left - probability) < 0:
                    break
            drawn.append(action)
            state.apply_action(action)
        return self._key(drawn)

    def _key(self, actions: list[int]) -> int:
        # A game that samples its own chance never says what it drew, so no two draws count as the same.
        return (self._random.getrandbits(62) if self.game.sampled_chance else hash(tuple(actions))) or 1

    @_reporting_failures
    def step(self, slots: np.ndarray, actions: np.ndarray, into: np.ndarray | None = None) -> Step:
        held, count = self.held, len(slots)
        along_the_way = self.game.rewards_along_the_way
        rewards = np.zeros((count, self.game.spec.players), np.float32)
        outcomes = np.zeros(count, np.int64)
        players = []
        targets = slots if into is None else into
        for row, (slot, action, target) in enumerate(
            zip(slots.tolist(), actions.tolist(), targets.tolist(), strict=True)
        ):
            parent = held[slot]
            held[target] = child = parent.child(action)
            player = child.current_player()
            if player == _CHANCE or self.game.sampled_chance:
                outcomes[row] = self._play_chance(child)
                player = child.current_player()
            if along_the_way:
                rewards[row] = np.subtract(child.returns(), parent.returns())
            elif player < 0:
                rewards[row] = child.returns()
            players.append(player if player >= 0 else TERMINAL)
        return Step(rewards, np.array(players, np.int64), outcomes, np.zeros(count, np.bool_))

    @_reporting_failures
    def observe(self, slots: np.ndarray) -> Observation:
        states = self.openspiel_states(slots)
        legal = [state.legal_actions() for state in states]
        mask = np.zeros((len(states), self.game.spec.actions), np.bool_)
        rows = np.repeat(np.arange(len(states)), [len(actions) for actions in legal])
        mask[rows, [action for actions in legal for action in actions]] = True
        features = self.game.features_of(states)
        return Observation(features, mask, features[:, -self.game.spec.players :].argmax(axis=1))

    def openspiel_states(self, slots: np.ndarray) -> list[pyspiel.State]:
        return [self.held[slot] for slot in slots.tolist()]

    def copy(self, slots: np.ndarray, source: Self, source_slots: np.ndarray) -> None:
        for slot, source_slot in zip(slots.tolist(), source_slots.tolist(), strict=True):
            self.held[slot] = source.held[source_slot]

    @_reporting_failures
    def resample(self, slots: np.ndarray, into: np.ndarray) -> np.ndarray:
        keys = np.empty(len(slots), np.int64)
        sampler = pyspiel.UniformProbabilitySampler(self._random.getrandbits(31), 0.0, 1.0)
        for row, (slot, target) in enumerate(zip(slots.tolist(), into.tolist(), strict=True)):
            state = self.held[slot]
            self.held[target] = sampled = state.resample_from_infostate(state.current_player(), sampler)
            keys[row] = self._key(sampled.history())
        return keys
