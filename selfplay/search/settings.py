"""The job file's `algorithm.search`."""

from typing import Literal

from pydantic import Field

from selfplay.settings import Settings


class SearchSettings(Settings):
    kind: Literal["gumbel", "puct", "regularized"] = "gumbel"
    """`gumbel` (Danihelka et al. 2022) learns from few simulations. Also `puct` (Silver et al. 2018) and `regularized`
    (Grill et al. 2020)."""
    simulations: int = Field(32, ge=1, le=1_000_000)
    """Per move.
    Default: 8, 16 or 32"""
    q_range: Literal["auto", "bounds", "tree"] = "auto"
    """Q is scaled by the utility `bounds`, or by the values met in each `tree`. `auto` takes the tree for
    perfect-information games played for a score, whose bounds are far wider than a move's effect."""
    proofs: bool = True
    """A position whose result the tree has proved is searched no further. Used where nothing is hidden and all rewards
    come at the end."""
    look_ahead: bool = False
    """With `proofs`: each move of a new position is tried for an immediate win, however low its prior. It costs a step
    of the game per legal move, and no network call.
    Default: where it is cheap"""
    afterstates: bool = False
    """For [games with chance](algorithms/alphazero.md#chance): a move is valued before the draw."""
    prior_temperature: float = Field(1.0, ge=0.01, le=100)
    """The network's logits are divided by this. Above 1, search also tries moves that the network is sure are poor."""
    exploration: float = Field(1.25, gt=0, le=1e6)
    """`puct` and `regularized`: the weight of the prior against Q."""
    first_play_reduction: float = Field(0.1, ge=0, le=1)
    """`puct`: how far below its parent's value an untried action starts."""
    noise_share: float = Field(0.25, ge=0, le=1)
    noise_concentration: float = Field(10.0, gt=0, le=1e6)
    """`puct` and `regularized`: the share of Dirichlet noise at the root, and its α times the number of legal actions.
    """
    considered_actions: int = Field(16, ge=1, le=4096)
    """`gumbel`: the actions that sequential halving starts from."""
    c_visit: float = Field(50.0, ge=0, le=1e6)
    c_scale: float = Field(0.3, gt=0, le=1e6)
    """`gumbel`: σ(q) = (`c_visit` + the most visits of any action) × `c_scale` × q.
    Default: 1; 2 in a long run of a long game; 0.3 with chance or a score"""
