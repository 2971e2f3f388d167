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
    """How many moves the model is unrolled for in training."""
    latent_size: ByGame[int] = by_game(ge=2, le=65_536)
    """The size of a latent state. `network` sets the representation network that produces it.
    Default: 64, or 128 from 64 features"""
    model_width: ByGame[int] = by_game(ge=1, le=8192)
    """The hidden layers of the built-in dynamics and prediction have this many units, or twice as many.
    Default: 128"""
    discount: ByGame[float] = by_game(gt=0, le=1)
    """The discount per move.
    Default: 1; 0.997 in an environment of one player"""
    outcome_weight: ByGame[float] = by_game(ge=0, le=1)
    """λ of the value target.
    Default: 0.8"""
    reanalysis_share: ByGame[float] = by_game(ge=0, le=0.99)
    """The share of searches that reanalyse stored games with newer weights.
    Default: 0; 0.75 for environments"""
    consistency_weight: float = Field(2.0, ge=0, le=1000)
    """The weight of the consistency loss (Ye et al. 2021): the distance between a predicted latent state and that of
    the real position."""
    reconstruction_weight: ByGame[float] = by_game(ge=0, le=1000)
    """The weight of the loss for decoding the features from each latent state. Without it, latent states forget the
    board and search gains little. With both weights at 0, samples are smaller: they hold one position, without the
    `unroll_steps` that follow.
    Default: 0.5 where features are 0 or 1, else 0"""
    value_weight: float = Field(1.0, gt=0, le=1000)
    opening_moves: ByGame[int] = by_game(ge=0, le=1000)
    """Games start with up to this many random moves."""
    optimizer: Literal["adam", "muon"] = "muon"
    """`muon` or `adam`. Adam learns the model far more slowly."""
    weight_decay: float = Field(0.01, ge=0, le=10)
    """Decoupled weight decay: each update shrinks the weights by this times the learning rate."""

    @model_validator(mode="after")
    def _needs_no_rules(self) -> Self:
        if self.search.look_ahead or self.search.afterstates:
            raise ValueError(
                "search.look_ahead and search.afterstates need the rules, which muzero does not use"
            )
        return self
