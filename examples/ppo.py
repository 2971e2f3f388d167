"""PPO (Schulman et al. 2017) as an algorithm of your own:

    selfplay train examples/ppo.yaml

Workers play on while the learner trains, so replay holds only the last few batches, and each sample keeps the
probability with which its action was chosen. Every seat plays by the one network.
"""

import numpy as np
from pydantic import Field

from learner import END, Algorithm, AlgorithmSettings, Column, Player, anneal


class PPOSettings(AlgorithmSettings):
    """`reuse` is the number of epochs."""

    clip: float = Field(0.2, gt=0, lt=1)
    discount: float = Field(0.99, gt=0, le=1)
    gae_lambda: float = Field(0.95, ge=0, le=1)
    critic_weight: float = Field(0.5, ge=0)
    entropy_weight: float = Field(0.01, ge=0)
    """At the start. It falls to zero as the run goes on."""
    reward_scale: float = Field(1.0, gt=0)
    """Rewards are multiplied by this, which should bring returns near 1."""
    moves_per_batch: int = Field(1024, ge=1)


class PPO(Algorithm):
    settings_type = PPOSettings
    published = ("trained",)  # workers play by the newest weights, not by their average

    def heads(self):
        return {"policy": self.game.spec.actions, "critic": 1}

    def defaults(self):
        moves = self.settings.moves_per_batch
        return {"replay_size": 2 * moves, "warm_up": moves // 2 + 1, "batch_size": 256, "reuse": 8}

    def columns(self):
        own = {
            "action": Column.action(),
            "log_probability": Column(),
            "advantage": Column(),
            "return": Column(),
        }
        return super().columns() | own

    def make_player(self, worker):
        return PPOPlayer(self, worker)

    def losses(self, outputs, batch, state):
        settings = self.settings
        log_policy = outputs["policy"].log_softmax(dim=1)
        ratio = (log_policy.gather(1, batch["action"][:, None])[:, 0] - batch["log_probability"]).exp()
        advantage = batch["advantage"] - batch["advantage"].mean()
        advantage = advantage / (advantage.square().mean().sqrt() + 1e-8)
        clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)

        policy_loss = -(ratio * advantage).minimum(clipped * advantage).mean()
        critic_loss = (outputs["critic"][:, 0] - batch["return"]).square().mean()
        entropy = -(log_policy.exp() * log_policy).sum(dim=1).mean()
        entropy_weight = anneal(settings.entropy_weight, 0, state.progress)
        return {
            "loss": policy_loss + settings.critic_weight * critic_loss - entropy_weight * entropy,
            "policy_loss": policy_loss,
            "critic_loss": critic_loss,
            "entropy": entropy,
            "clipped_share": (ratio != clipped).float().mean(),
        }


class PPOPlayer(Player):
    def __init__(self, algorithm, worker):
        super().__init__(worker)
        self.settings, self.observations = algorithm.settings, algorithm.observations
        self.rollout = worker.rollout(self.settings.moves_per_batch)

    def play(self):
        network = self.networks["trained"]
        episodes = self.rollout.play([network.policy])
        decisions = episodes.decisions
        features, mask = episodes.features[decisions.row], episodes.mask[decisions.row]
        values = network.outputs(features)["critic"][:, 0]
        advantages = self.advantages(decisions, values)

        # The others are still waiting for their player's next turn, and come again in the next batch.
        done = np.flatnonzero(decisions.complete)
        chosen = network.policy(features, mask)[done, decisions.action[done]]
        samples = self.observations.pack(features, mask, done) | {
            "action": decisions.action[done],
            "log_probability": np.log(chosen.clip(min=1e-8)),
            "advantage": advantages[done],
            "return": advantages[done] + values[done],
        }
        return episodes.experience(self.version, {"replay": samples})

    def advantages(self, decisions, values):
        """Generalised advantage estimation, along each player's own turns."""
        settings = self.settings
        advantages = np.zeros(len(values), np.float32)
        for turn in np.flatnonzero(decisions.complete)[::-1]:
            advantages[turn] = settings.reward_scale * decisions.reward[turn] - values[turn]
            if (later := decisions.next_turn[turn]) != END:
                advantages[turn] += settings.discount * (
                    values[later] + settings.gae_lambda * advantages[later]
                )
        return advantages
