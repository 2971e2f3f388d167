"""A worker's network, in the fastest arithmetic that still gives fp32's answers."""

import functools
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from selfplay.acting.experience import PlayerSettings
from selfplay.masks import masked_hardmax, masked_softmax
from selfplay.networks.inference import Evaluate, Inference, Prediction
from selfplay.networks.int8 import int8_inference
from selfplay.networks.model import Architecture, Arrays, Model
from selfplay.networks.modules import has_bf16
from selfplay.networks.torch_inference import TorchInference

T = TypeVar("T")

# Root mean square errors beyond which `auto` falls back. Values lie in [-1, 1].
MOST_LOGIT_ERROR = 0.15
MOST_VALUE_ERROR = 0.03
_MOST_SAMPLE_ROWS = 512
_FEWEST_TIMINGS = 3
_TIMING_SECONDS = 0.03


def drifts(model: Model, exact: Prediction, found: Prediction) -> bool:
    score_errors = found.scores - exact.scores
    if model.architecture.scores_are_values:
        errors = [(score_errors, MOST_VALUE_ERROR / 4)]  # play is greedy, and action values lie close
    else:
        errors = [(score_errors, MOST_LOGIT_ERROR), (found.values - exact.values, MOST_VALUE_ERROR)]
    return not all(np.square(error).sum() <= most**2 * error.size for error, most in errors)


class WorkerNetwork:
    """Weights are prepared at the first call after `load`, whose features calibrate them. The call before checks them.

    `auto` runs the first weights in fp32 and counts the calls. It then times each arithmetic on this node, for
    that many calls and one load, and uses the cheapest that does not drift with the weights at hand.
    """

    def __init__(self, architecture: Architecture, settings: PlayerSettings) -> None:
        self._architecture, self._settings = architecture, settings
        self._ranking: list[str] | None = None if settings.precision == "auto" else [settings.precision]
        self._evaluate: Evaluate | None = None
        self._calls = self.evaluations = 0
        self._earlier: np.ndarray | None = None
        self.precision = "fp32"
        """The arithmetic in use."""

    def load(self, weights: Arrays) -> None:
        self._model, self._evaluate = Model(self._architecture, weights), None

    def policy(self, features: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Greedy for action values, else the network's own distribution."""
        choose = masked_hardmax if self._architecture.scores_are_values else masked_softmax
        return choose(self(features).scores, mask)

    def __call__(self, features: np.ndarray) -> Prediction:
        if self._evaluate is None:
            if not len(features):
                return Inference(self._model)(features)
            self._evaluate = self._prepare(features)
        if len(features):
            self._earlier = features
        self._calls += 1
        self.evaluations += len(features)
        return self._evaluate(features)

    def _prepare(self, features: np.ndarray) -> Evaluate:
        if self._ranking is None and self._calls:
            self._ranking = self._rank(features)
        *faster, last = self._ranking or ["fp32"]
        sample = _thinned(features)
        # Reversed, so that thinning picks other rows where every call asks about the same ones.
        unseen = sample if self._earlier is None else _thinned(self._earlier[::-1])
        exact = self._build("fp32", sample)(unseen) if faster else None
        for self.precision in faster:
            evaluate = self._build(self.precision, sample)
            if exact and not drifts(self._model, exact, evaluate(unseen)):
                return evaluate
        self.precision = last
        return self._build(last, sample)

    def _rank(self, features: np.ndarray) -> list[str]:
        """Those that beat fp32, cheapest first, and then fp32."""
        device, sample = self._settings.device, _thinned(features)
        names = ["fp32"] + ["bf16"] * has_bf16(device) + ["int8"] * (device == "cpu")
        loading, built = shortest_times(
            {name: functools.partial(self._build, name, sample) for name in names}
        )
        calling, _ = shortest_times({name: functools.partial(built[name], features) for name in names})
        cost = {name: loading[name] + self._calls * calling[name] for name in loading}
        check = loading["fp32"] + 2 * calling["fp32"]
        return [
            *sorted((name for name in cost if cost[name] + check < cost["fp32"]), key=cost.__getitem__),
            "fp32",
        ]

    def _build(self, precision: str, sample: np.ndarray) -> Evaluate:
        if precision == "int8":
            return int8_inference(self._model, sample)
        if precision == "fp32" and self._settings.device == "cpu":
            return Inference(self._model)
        return TorchInference(self._model, self._settings.device, bf16=precision == "bf16")


def _thinned(features: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(features[:: -(-len(features) // _MOST_SAMPLE_ROWS)], np.float32)


def shortest_times(works: dict[str, Callable[[], T]]) -> tuple[dict[str, float], dict[str, T]]:
    """Each work's least seconds, and its result. They take turns, so that a slow spell of the node favours none."""
    shortest, results = dict.fromkeys(works, np.inf), {}
    rounds, enough = 0, time.perf_counter() + _TIMING_SECONDS
    while rounds < _FEWEST_TIMINGS or time.perf_counter() < enough:
        for name, work in works.items():
            started = time.perf_counter()
            result = work()
            shortest[name] = min(shortest[name], time.perf_counter() - started)
            results[name] = result  # frees the last one, which is no part of the work
        rounds += 1
    return shortest, results
