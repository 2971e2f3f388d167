"""A worker's network, in the fastest arithmetic that still gives fp32's answers."""

import functools
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from selfplay.experience import PlayerSettings
from selfplay.inference import Evaluate, Inference, Prediction
from selfplay.int8 import int8_inference
from selfplay.masks import masked_hardmax, masked_softmax
from selfplay.model import Architecture, Arrays, Model
from selfplay.networks import has_bf16
from selfplay.torch_inference import TorchInference

T = TypeVar("T")

# Root mean square errors beyond which `auto` falls back. Values lie in [-1, 1].
MOST_LOGIT_ERROR = 0.15
MOST_VALUE_ERROR = 0.03
_MOST_SAMPLE_ROWS = 512
_TIMINGS = 3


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
        loading, calling = {}, {}
        device = self._settings.device
        for precision in ["fp32"] + ["bf16"] * has_bf16(device) + ["int8"] * (device == "cpu"):
            loading[precision], evaluate = _timed(
                functools.partial(self._build, precision, _thinned(features))
            )
            calling[precision], _ = _timed(functools.partial(evaluate, features))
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


def _timed(work: Callable[[], T]) -> tuple[float, T]:
    """The shortest of a few tries, which leaves out warming up and other processes' turns on the core."""
    shortest = np.inf
    for _ in range(_TIMINGS):
        started = time.perf_counter()
        result = work()
        shortest = min(shortest, time.perf_counter() - started)
    return shortest, result
