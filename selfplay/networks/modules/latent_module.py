"""A learned model's modules. Each part is an ordinary network, built in or a user's."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from selfplay.errors import InputError
from selfplay.networks import latent
from selfplay.networks.definition import Definition, Heads, NetworkSpec
from selfplay.networks.modules.built_in import MLP, as_fp32, is_exporting

_LARGEST_LOGARITHM, _LOGARITHMIC_ATOMS = 10.0, 41


class Support(nn.Module):
    """A number as a distribution over atoms, so that no loss grows with the size of the rewards.

    Where returns have no bounds, the atoms are evenly spaced in sign(x)·log(1 + |x|), and reach 22,000.
    """

    atoms: Tensor

    def __init__(self, is_bounded: bool, players: int) -> None:
        super().__init__()
        self.is_bounded, self.players = is_bounded, players
        self.end, self.size = (1.0, 3) if is_bounded else (_LARGEST_LOGARITHM, _LOGARITHMIC_ATOMS)
        self.register_buffer("atoms", torch.linspace(-self.end, self.end, self.size))

    def number(self, logits: Tensor) -> Tensor:
        """From [n, players × atoms] to [n, players]."""
        chances = logits.reshape(-1, self.size).softmax(dim=1)
        mean = (chances @ self.atoms[:, None]).reshape(-1, self.players)
        return mean if self.is_bounded else mean.sign() * (mean.abs().exp() - 1)

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        """[n]: the cross-entropy to each target, shared between its two nearest atoms, as a mean over the players."""
        place = target if self.is_bounded else target.sign() * target.abs().log1p()
        gaps = (place.clamp(-self.end, self.end)[..., None] - self.atoms).abs()
        two_hot = (1 - gaps * ((self.size - 1) / (2 * self.end))).clamp(min=0)
        return -(two_hot * logits.reshape(two_hot.shape).log_softmax(dim=2)).sum(dim=2).mean(dim=1)


class Dynamics(nn.Module):
    """The change of the latent state, and the outcome of the move, which is read off the state that it leads to."""

    def __init__(self, spec: NetworkSpec, heads: Heads, width: int) -> None:
        super().__init__()
        self.size = heads["latent"]
        # A state is seen by its mover, so each move swaps the sides. A ReLU layer would spend its units on that.
        self.linear = nn.Linear(self.size, self.size, bias=False)
        nn.init.zeros_(self.linear.weight)
        self.change = MLP(spec, {"latent": self.size}, width, 1, 0, False)
        outcomes = {name: size for name, size in heads.items() if name != "latent"}
        self.outcome = MLP(_vector(spec, self.size), outcomes, 2 * width, 1, 0, False)

    def forward(self, observation: Tensor, player: Tensor) -> dict[str, Tensor]:
        state = observation[:, : self.size]
        change = self.linear(state) + self.change(observation, player)["latent"]
        return {"latent": change} | self.outcome(state + change, player)


def _vector(spec: NetworkSpec, size: int) -> NetworkSpec:
    """Normalised, so in no need of squashing."""
    return NetworkSpec((size,), spec.players, spec.actions, binary_features=True)


class _Part(nn.Module):
    """Checks a user's module by its own name, and not by that of the whole."""

    def __init__(self, definition: Definition, module: nn.Module) -> None:
        super().__init__()
        self.module, self._kind, self._heads = module, definition.kind, definition.heads
        self._is_checked = definition.source is None

    def forward(self, observation: Tensor, player: Tensor) -> dict[str, Tensor]:
        outputs = self.module(observation, player)
        if not self._is_checked and not is_exporting():
            found = isinstance(outputs, dict) and {name: list(each.shape) for name, each in outputs.items()}
            wanted = {name: [len(player), size] for name, size in self._heads.items()}
            if found != wanted:
                raise InputError(
                    f"{self._kind}: forward must return tensors of the shapes {wanted}, not {found}."
                )
            self._is_checked = True
        return {name: as_fp32(output) for name, output in outputs.items()}


class LatentModel(nn.Module):
    """As a network, it is representation and prediction, or for `latent.STEP_KIND` dynamics and prediction.

    Values and rewards come with the mover's first.
    """

    def __init__(self, definition: Definition, build: Callable[[Definition], nn.Module]) -> None:
        super().__init__()
        spec, size, args = definition.spec, definition.heads["latent"], definition.args
        self.is_step, self.size, self.players = definition.kind == latent.STEP_KIND, size, spec.players
        self.support = Support(args["is_bounded"], spec.players)
        numbers = spec.players * self.support.size

        def part(name: str, inputs: NetworkSpec, heads: Heads) -> _Part:
            given: dict[str, Any] = args[name]
            source = definition.source if given["is_own"] else None
            own = Definition(given["kind"], given["args"], inputs, heads, source)
            return _Part(own, build(own))

        if not self.is_step:
            self.representation = part("representation", spec, {"latent": size})
            if args["reconstructs"]:
                self.decoder = nn.Linear(size, spec.features)
        outcomes = {"latent": size, "reward": numbers, "next_player": spec.players + 1}
        self.dynamics = part("dynamics", _vector(spec, size + spec.actions), outcomes)
        self.prediction = part("prediction", _vector(spec, size), {"policy": spec.actions, "value": numbers})

    def represent(self, observation: Tensor, player: Tensor) -> Tensor:
        return self._normalised(self.representation(observation, player)["latent"])

    def advance(self, state_and_action: Tensor, player: Tensor) -> dict[str, Tensor]:
        """The next `latent` state, the logits of `reward`, and those of `next_player`, whose last is the game's end."""
        outputs = self.dynamics(state_and_action, player)
        return outputs | {"latent": self._normalised(state_and_action[:, : self.size] + outputs["latent"])}

    def forward(self, observation: Tensor, player: Tensor) -> dict[str, Tensor]:
        if self.is_step:
            outputs = self.advance(observation, player)
            outputs["reward"] = self.support.number(outputs["reward"])
            player = outputs["next_player"][:, : self.players].softmax(dim=1)
        else:
            outputs = {"latent": self.represent(observation, player)}
        predicted = self.prediction(outputs["latent"], player)
        return outputs | {"policy": predicted["policy"], "value": self.support.number(predicted["value"])}

    def _normalised(self, state: Tensor) -> Tensor:
        return functional.layer_norm(state, (self.size,))
