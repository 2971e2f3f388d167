"""DQN: double Q-learning with n-step returns, one network for every seat."""

from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from learner.algorithm import Algorithm, CommonSettings, is_compiled
from learner.inputs import Inputs, Seen, to_device
from learner.learning import Learning, Metrics, anneal
from learner.replay import Buffer, PrioritizedBuffer, length
from selfplay.acting.episodes import END, Episodes, Pairing, Seat
from selfplay.acting.experience import Experience, Player, PlayerSettings, Weights
from selfplay.acting.rollouts import make_rollout, tabulated
from selfplay.networks.model import Architecture, Arrays
from selfplay.networks.modules import Network
from selfplay.networks.precision import WorkerNetwork
from selfplay.networks.settings import NetworkSettings

PRIORITY_EXPONENT = 0.6
FIRST_CORRECTION = 0.4  # β of prioritised replay, annealed to 1


class QSettings(CommonSettings):
    reuse: float | None = Field(None, gt=0, le=1000)
    """How often a transition is trained on, on average."""
    discount: float | None = Field(None, gt=0, le=1)
    """Per turn of the same player. 1 for OpenSpiel games, whose evaluation is undiscounted."""
    n_steps: int | None = Field(None, ge=1, le=1000)
    """Turns of real rewards before bootstrapping. A return stops early at an exploratory move."""
    target_period: int | None = Field(None, ge=1)
    """Updates between copies to the target network."""
    epsilon: float | None = Field(None, ge=0, le=1)
    final_epsilon: float | None = Field(None, ge=0, le=1)
    """The chance of a random move, at the start and after `anneal_steps`."""
    dueling: bool = True
    prioritized: bool = False
    moves_per_batch: int | None = Field(None, ge=1, le=2**22)
    """What a worker plays between two exchanges with the learner."""


class DQNSettings(QSettings):
    kind: Literal["dqn"] = "dqn"
    opening_moves: int | None = Field(None, ge=0, le=1000)
    """Games start with up to this many random moves."""


class DQN(Algorithm[DQNSettings]):
    settings_type = DQNSettings
    headline = "greedy"

    def prepare(self, settings: DQNSettings, network: NetworkSettings) -> dict[str, Any]:
        game, spec = self.game, self.game.spec
        self.architecture = network.architecture(spec, "dueling_q" if settings.dueling else "q")
        self.inputs = Inputs(game, None if settings.opening_moves else tabulated(game))
        gymnasium, compiled = game.backend == "gymnasium", is_compiled(game)
        return {
            "learning_rate": 1e-3,
            "final_rate": 0.2,
            "anneal_steps": 10_000 if gymnasium else 50_000,
            "batch_size": 512 if compiled else 128,
            "replay_size": 200_000,
            "warm_up": 1024,
            "weight_averaging": 0.005,
            "reuse": 2.0 if compiled else 8.0,
            "discount": 0.99 if gymnasium else 1.0,
            "n_steps": 5 if gymnasium else 1,
            "target_period": 100,
            "epsilon": 0.5,
            "final_epsilon": 0.02 if gymnasium else 0.1,
            "moves_per_batch": 8192 if compiled else 256,
            "opening_moves": min(20, spec.max_length // 2) if game.backend == "native" else 0,
        }

    @property
    def sample_bytes(self) -> int:
        return transition_bytes(self.inputs)

    def player(self, settings: PlayerSettings, seed: int) -> "DQNPlayer":
        return DQNPlayer(self, settings, seed)

    def learning(self, device: torch.device, rng: np.random.Generator) -> "DQNLearning":
        return DQNLearning(self.settings, self.architecture, self.inputs, device, rng)


def transition_bytes(inputs: Inputs) -> int:
    return 2 * inputs.bytes + 24


def transitions(episodes: Episodes, wanted: np.ndarray, inputs: Inputs, settings: Any) -> Arrays:
    """From each wanted decision to the same player's turn up to `n_steps` later, with the rewards in between.

    A rival's random move says nothing of how rivals play, so no transition spans one.
    """
    made = episodes.decisions
    usable = made.complete & ~made.disturbed
    first = np.flatnonzero(usable & wanted)
    reward, last = made.reward[first], made.next_turn[first]
    discount = np.full(len(first), settings.discount, np.float32)
    for _ in range(settings.n_steps - 1):
        going = np.flatnonzero((last != END) & usable[last] & ~made.explored[last])
        if not len(going):
            break
        reward[going] += discount[going] * made.reward[last[going]]
        discount[going] *= settings.discount
        last[going] = made.next_turn[last[going]]
    over = last == END
    discount[over], last[over] = 0, first[over]  # any real observation will do: it is multiplied by zero
    return {
        **inputs.pack(episodes.features, episodes.mask, made.row[first]),
        **inputs.pack(episodes.features, episodes.mask, made.row[last], "next_"),
        "action": made.action[first],
        "reward": reward,
        "discount": discount,
    }


@torch.no_grad()
def bootstrap(online: Network, target: Network, seen: Seen) -> Tensor:
    """Per sample: the target network's value of the legal action that the online network prefers."""
    best = seen.scores(online).argmax(dim=1, keepdim=True)
    return seen.scores(target).gather(1, best)[seen.which, 0]


class DQNPlayer(Player):
    def __init__(self, algorithm: DQN, workers: PlayerSettings, seed: int) -> None:
        self.algorithm, self.settings = algorithm, (settings := algorithm.settings)
        self._q = WorkerNetwork(algorithm.architecture, workers)
        self._rollout = make_rollout(
            algorithm.game, workers, settings.moves_per_batch, settings.opening_moves, seed
        )

    def load(self, weights: Weights) -> None:
        self._version = weights.version
        self._q.load(weights.networks["q"])

    def play(self) -> Experience:
        settings = self.settings
        seat = Seat(0, anneal(settings.epsilon, settings.final_epsilon, self._version, settings.anneal_steps))
        episodes = self._rollout.play([self._q.policy], [Pairing(1, seat, seat)])
        replay = transitions(episodes, episodes.decisions.complete, self.algorithm.inputs, settings)
        return episodes.experience(self._version, {"replay": replay})


class QLearning(Learning):
    """The part that NFSP shares."""

    largest_q = 1.0
    """What the network gives for the game's largest utility."""

    def __init__(
        self,
        settings: Any,
        architecture: Architecture,
        inputs: Inputs,
        device: torch.device,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(settings, device, rng)
        self.inputs = inputs
        self.online = self.add_network("q", architecture, settings.learning_rate)
        self.target = self.add_copy("target", "q")
        self.replay = self.buffers["replay"] = (PrioritizedBuffer if settings.prioritized else Buffer)(
            settings.replay_size, rng
        )

    def add(self, experience: Experience, step: int) -> float:
        self.replay.add(samples := experience.samples["replay"])
        return length(samples) * self.settings.reuse / self.settings.batch_size

    def update(self, step: int) -> Metrics:
        places = self.replay.draw(self.settings.batch_size)
        batch = self.inputs.reflect(self.replay.take(places), self.rng)
        seen, next_seen = (
            self.inputs.unpack(batch, self.device),
            self.inputs.unpack(batch, self.device, "next_"),
        )
        action, reward, discount = (
            to_device(batch[name], self.device) for name in ("action", "reward", "discount")
        )

        target = self.largest_q * reward + discount * bootstrap(self.online, self.target, next_seen)
        q = seen.at(seen.scores(self.online), action)
        # Common information states count for less than their share, so that rare ones are learned too.
        weight = seen.total(torch.ones_like(reward)).rsqrt()[seen.which]
        if isinstance(self.replay, PrioritizedBuffer):
            correction = anneal(FIRST_CORRECTION, 1.0, step, self.settings.anneal_steps)
            weight = weight * to_device(batch["priority"], self.device).float() ** -correction
            errors = (q - target).detach().abs().cpu().numpy()
            self.replay.prioritize(places, (errors + 1e-4) ** PRIORITY_EXPONENT)
        # Errors within the utility range are squared: a narrower Huber loss would learn medians, not means.
        losses = functional.huber_loss(q, target, reduction="none", delta=2 * self.largest_q)
        loss = (weight * losses).sum() / weight.sum()
        self.descend("q", loss, step)
        if (step + 1) % self.settings.target_period == 0:
            self.follow("target", "q", 1.0)
        return {"loss": loss, "mean_q": q.mean() / self.largest_q}


class DQNLearning(QLearning):
    published = ("q",)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.add_copy("exported", "q")

    def update(self, step: int) -> Metrics:
        metrics = super().update(step)
        self.export("q", step)
        return metrics
