"""The job file's `algorithm`, for MuZero."""

from typing import Literal, Self

from pydantic import Field, model_validator

from learner.algorithms.shared.lookahead import LookaheadSettings
from learner.settings import ByGame, by_game
from selfplay.search.settings import SearchSettings


class MuZeroSettings(LookaheadSettings):
    kind: Literal["muzero"] = "muzero"
    search: SearchSettings = SearchSettings()
    unroll_steps: int = Field(5, ge=1, le=64)
    """Moves for which the model is trained to follow a game."""
    latent_size: ByGame[int] = by_game(ge=2, le=65_536)
    """Numbers in a latent state. `network` sets the representation that gives it.
    Default: 64, or 128 from 64 features"""
    model_width: ByGame[int] = by_game(ge=1, le=8192)
    """The hidden layers of the built-in dynamics and prediction have this many units, or twice as many.
    Default: 128"""
    discount: ByGame[float] = by_game(gt=0, le=1)
    """Per move.
    Default: 1; 0.997 in an environment of one player"""
    outcome_weight: ByGame[float] = by_game(ge=0, le=1)
    """λ of the value target.
    Default: 0.8"""
    reanalysis_share: ByGame[float] = by_game(ge=0, le=0.99)
    """Of the searches, those that go over stored games again with newer weights.
    Default: 0; 0.75 for environments"""
    consistency_weight: float = Field(2.0, ge=0, le=1000)
    """Of the distance from a predicted latent state to that of the position that came (Ye et al. 2021)."""
    reconstruction_weight: ByGame[float] = by_game(ge=0, le=1000)
    """Of the error in reading the features back from each latent state. Without it, states lose the board and search
    gains little. With both at 0, a sample holds one position and not `unroll_steps` more.
    Default: 0.5 where features are 0 or 1, else 0"""
    value_weight: float = Field(1.0, gt=0, le=1000)
    opening_moves: ByGame[int] = by_game(ge=0, le=1000)
    """Games start with up to this many random moves."""
    optimizer: Literal["adam", "muon"] = "muon"
    """Or `adam`, which learns the model far more slowly."""
    weight_decay: float = Field(0.01, ge=0, le=10)

    @model_validator(mode="after")
    def _needs_no_rules(self) -> Self:
        if self.search.look_ahead or self.search.afterstates:
            raise ValueError(
                "search.look_ahead and search.afterstates need the rules, which muzero does not use"
            )
        return self
