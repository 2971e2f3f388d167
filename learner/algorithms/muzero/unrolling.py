"""Training a learned model along the moves that were played. Every tensor here starts with [steps, samples]."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from learner.replay.batch import Batch
from selfplay.networks.modules.built_in import in_bf16
from selfplay.networks.modules.network import Network


def unroll(network: Network, batch: Batch, with_positions: bool) -> dict[str, Tensor]:
    """`latent` and the logits of `policy` and `value` from step 0, and those of `reward` and `next_player` from step 1.

    With positions, `represented` holds the latent states of those that really came.
    """
    model: Any = network.module
    spec, steps, count = network.definition.spec, batch["known"].shape[1], len(batch["known"])
    players = functional.one_hot(batch["player"].T, spec.players).float()
    outputs: dict[str, Tensor] = {}
    if with_positions:
        with torch.no_grad():
            later = torch.cat([batch[f"features{step}"] for step in range(1, steps + 1)]).float()
            outputs["represented"] = model.represent(*network.inputs(later)).view(steps, count, -1)
    with in_bf16(players, network.mixed_precision):
        states, moves = [model.represent(*network.inputs(batch["features"].float()))], []
        for step in range(steps):
            # Halving the gradient keeps its size the same however many steps follow.
            state = states[-1].lerp(states[-1].detach(), 0.5) if step else states[-1]
            action = functional.one_hot(batch[f"action{step + 1}"], spec.actions)
            moves.append(model.advance(torch.cat([state, action], dim=1), players[step]))
            states.append(moves[-1]["latent"])
        outputs["latent"] = torch.stack(states)
        predicted = model.prediction(outputs["latent"].flatten(0, 1), players.flatten(0, 1))
    outputs |= {name: logits.view(steps + 1, count, -1) for name, logits in predicted.items()}
    return outputs | {name: torch.stack([move[name] for move in moves]) for name in ("reward", "next_player")}


def unrolled_losses(network: Network, outputs: dict[str, Tensor], batch: Batch) -> dict[str, Tensor]:
    """The position itself weighs as much as all the steps after it."""
    model: Any = network.module
    known, over = batch["known"].T, batch["over"].T
    steps, count = known.shape
    later = known / (steps * count)
    weight = torch.cat([torch.full_like(later[:1], 1 / count), later])

    def number_loss(name: str, weight: Tensor) -> Tensor:
        target = batch[name].transpose(0, 1).flatten(0, 1)
        return weight.flatten() @ model.support.loss(outputs[name].flatten(0, 1), target)

    # Unmasked: in the model, only a low prior keeps the search from a move that is not allowed.
    policy = torch.stack([batch[f"policy{step}"] for step in range(steps + 1)])
    next_player = batch["player"].T[1:].masked_fill(over, model.players)
    turns = functional.cross_entropy(
        outputs["next_player"].flatten(0, 1), next_player.flatten(), reduction="none"
    )
    losses = {
        "policy_loss": -(weight * (policy * outputs["policy"].log_softmax(dim=2)).sum(dim=2)).sum(),
        "value_loss": number_loss("value", weight),
        "reward_loss": number_loss("reward", later),
        "next_player_loss": later.flatten() @ turns,
    }
    if "represented" in outputs:
        distances = (outputs["latent"][1:] - outputs["represented"]).square().mean(dim=2)
        losses["consistency_loss"] = (later * ~over * distances).sum()
    if hasattr(model, "decoder"):
        seen = torch.stack([batch[f"features{step or ''}"] for step in range(steps + 1)]).float()
        logits = model.decoder(outputs["latent"])
        errors = functional.binary_cross_entropy_with_logits(logits, seen, reduction="none").sum(dim=2)
        losses["reconstruction_loss"] = errors[0].mean() + (later * ~over * errors[1:]).sum()
    return losses
