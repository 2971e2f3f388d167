"""The back end for any OpenSpiel game."""

import functools
import random
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyspiel

from selfplay.errors import InputError
from selfplay.games.base import Encoding, GameSpec, OpenSpielForm
from selfplay.games.encodings import OPENSPIEL
from selfplay.games.openspiel.game_strings import game_type, games_within, parse_game
from selfplay.games.openspiel.names import OPENSPIEL_ERRORS, quiet_openspiel, refusing_failures
from selfplay.games.openspiel.states import OpenSpielStates
from selfplay.games.well_formed import check_random_play
from selfplay.user_code import UserFile

_Type = pyspiel.GameType

# These draw whole deals until one fits what the player has seen, which can take for ever.
_ENDLESS_RESAMPLERS = {"bridge"}
_OPENING_TRIED = 4
MOST_FEATURES_OR_ACTIONS = 10_000_000


class NoTensor(InputError):
    """Such a game cannot be trained on, though it can be evaluated."""


class Observer(NamedTuple):
    set_from: Callable[[pyspiel.State, int], None]
    """Writes what a player sees of a state into `tensor`."""
    tensor: np.ndarray  # float32 [size]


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

    def states(self, count: int, seed: int = 0) -> OpenSpielStates:
        return OpenSpielStates(self, count, seed)

    def hold(self, states: Sequence[pyspiel.State], seed: int = 0) -> OpenSpielStates:
        pool = self.states(len(states), seed)
        pool.put(np.arange(len(states)), list(states), shared=True)
        return pool

    def seeded_rules(self, rng: random.Random) -> pyspiel.Game:
        """A game that samples its own chance would deal every worker the same hands, from a fixed seed."""
        is_users = type(self._given_rules).__module__.startswith(UserFile.MODULE_PREFIX)
        if not self.sampled_chance or "rng_seed" in self.spec.name or is_users:
            return self.rules
        parameters = parse_game(self.spec.name)
        for game in games_within(parameters):
            if "rng_seed" in game_type(game["name"]).parameter_specification:
                game["rng_seed"] = rng.getrandbits(30)
                return pyspiel.load_game_as_turn_based(parameters.pop("name"), parameters)
        return self.rules

    def features_of(self, states: Sequence[pyspiel.State], players: list[int] | None = None) -> np.ndarray:
        size, width = self._tensor_size, self._tensor_size + self.spec.players
        features = np.zeros(len(states) * width, np.float32)
        # A memoryview copies a row in a quarter of NumPy's time.
        rows, tensor, set_from = features.data, self._observer.tensor.data, self._observer.set_from
        players = players or [state.current_player() for state in states]
        for start, state, player in zip(range(0, len(features), width), states, players, strict=True):
            set_from(state, player)
            rows[start : start + size] = tensor
            rows[start + size + player] = 1
        return features.reshape(len(states), width)

    @functools.cached_property
    def _observer(self) -> Observer:
        if self.has_tensor and not self.is_in_python:
            # OpenSpiel's own writes into a buffer, which is up to fifty times as fast as building a list.
            kind = [pyspiel.IIGObservationType(perfect_recall=True)] * self.reads_information_state
            observation = pyspiel._Observation(self.rules, self.rules.make_observer(*kind, {}))
            return Observer(observation.set_from, np.frombuffer(observation, np.float32))
        tensor = np.zeros(self._tensor_size, np.float32)

        def set_from(state: pyspiel.State, player: int) -> None:
            read = (
                state.information_state_tensor if self.reads_information_state else state.observation_tensor
            )
            tensor[:] = read(player) if self.has_tensor else ()

        return Observer(set_from, tensor)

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
