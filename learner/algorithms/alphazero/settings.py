"""The job file's `algorithm`, for AlphaZero."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from learner.algorithms.alphazero.resignation import SCORE
from learner.algorithms.shared.lookahead import LookaheadSettings
from learner.settings import ByGame, by_game
from selfplay.search.settings import SearchSettings

_RULES_THAT_READ = {
    **dict.fromkeys(["considered_actions", "c_visit", "c_scale"], ("gumbel",)),
    **dict.fromkeys(
        ["exploration", "noise_share", "noise_concentration", "sampled_moves"], ("puct", "regularized")
    ),
    "first_play_reduction": ("puct",),
}


class AlphaZeroSettings(LookaheadSettings):
    kind: Literal["alphazero"] = "alphazero"
    reuse: ByGame[float] = by_game(gt=0, le=1000)
    """The replay ratio: how often a sample is trained on, on average. Batches come from the newer half of all samples.
    Default: 2 to 8"""
    search: SearchSettings = SearchSettings()
    outcome_weight: ByGame[float] = by_game(ge=0, le=1)
    """λ of the value target. 1 uses only the game's outcome, and 0 only the search's value.
    Default: 0.8; 0.9 if a game can pass 50 moves; 1 with hidden information"""
    opening_moves: ByGame[int] = by_game(ge=0, le=1000)
    """Games start with up to this many random moves, so that training also covers positions that good play avoids.
    Default: up to 20; 4 with `final_targets`; 0 with chance or hidden information"""
    sampled_moves: int = Field(10, ge=0)
    """`puct` and `regularized`: how many of a game's first moves are sampled from the search's policy. Later ones are
    greedy."""
    optimizer: Literal["adam", "muon", "muon_adam"] = "adam"
    """`adam`, `muon` (Jordan et al. 2024), or `muon_adam`, which leaves biases and heads to Adam as Muon's authors do.
    Default: `muon_adam`"""
    muon_block: int | None = Field(None, ge=1)
    """Muon treats a layer as blocks of this many units, such as 64, if its size is a multiple of that. Steps on a CPU
    become far cheaper.
    Default: 64, unless you set `optimizer`"""
    weight_decay: float = Field(0.05, ge=0, le=10)
    """Decoupled weight decay: each update shrinks the weights by this times the learning rate.
    Default: 0.04; 0.05 if you set `optimizer`"""
    value_weight: float = Field(1.0, gt=0, le=1000)
    """The weight of the value loss. The policy loss has 1.
    Default: 4; 3 for convolutions; 1 with `final_targets`"""
    final_targets: dict[str, Annotated[float, Field(gt=0, le=1000)]] = Field(default_factory=dict)
    """Auxiliary predictions about the end of the game, each with the weight of its loss. Native Go offers
    `{ownership: 1.5, score: 0.5}`. Samples then reach the learner only after their game has ended.
    Default: all that the game offers"""
    full_search_share: float = Field(1.0, gt=0, le=1)
    quick_simulations: int = Field(4, ge=1, le=1_000_000)
    """Playout cap randomisation (Wu 2019): only this share of moves gets a full search and is trained on. The others
    get `quick_simulations`."""
    resign_at: float | None = Field(None, gt=0, le=1)
    """A self-play game is decided once two searches in a row find a value this far from 0, such as 0.95. It is then
    [played out cheaply](algorithms/alphazero.md#resignation). For zero-sum games of two players, with nothing hidden
    and all rewards at the end.
    Default: 0.95 if `final_targets` has `score`"""

    @property
    def quick_search(self) -> SearchSettings | None:
        quick = self.search.model_copy(update={"simulations": self.quick_simulations})
        return quick if self.full_search_share < 1 else None

    @property
    def plays_out_for_score(self) -> bool:
        return self.resign_at is not None and SCORE in self.final_targets

    @model_validator(mode="after")
    def _suit_the_rule(self) -> Self:
        changed = {*self.model_dump(exclude_defaults=True), *self.search.model_dump(exclude_defaults=True)}
        for key, rules in _RULES_THAT_READ.items():
            if key in changed and self.search.kind not in rules:
                raise ValueError(f"{key} is for search.kind {' or '.join(rules)}, not {self.search.kind}")
        if self.muon_block and self.optimizer == "adam":
            raise ValueError("muon_block needs the optimizer muon or muon_adam")
        if self.search.look_ahead and not self.search.proofs:
            raise ValueError("search.look_ahead needs search.proofs")
        if "quick_simulations" in changed and self.full_search_share == 1:
            raise ValueError("quick_simulations needs a full_search_share below 1")
        if self.full_search_share < 1 and self.quick_simulations >= self.search.simulations:
            raise ValueError("quick_simulations must be fewer than search.simulations")
        return self
