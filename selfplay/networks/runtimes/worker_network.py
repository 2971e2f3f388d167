"""A worker's network, in the fastest arithmetic that still gives fp32's answers."""

import functools
from typing import TYPE_CHECKING

import numpy as np

from selfplay.kernels import cpu_has_bf16
from selfplay.masks import masked_hardmax, masked_softmax
from selfplay.networks.definition import Arrays
from selfplay.networks.model import Architecture, Model
from selfplay.networks.runtimes.inference import Inference, Prediction
from selfplay.networks.runtimes.int8 import int8_forward
from selfplay.networks.runtimes.timing import shortest_times

if TYPE_CHECKING:
    from selfplay.networks.runtimes.torch_inference import TorchForward

# Root mean square errors beyond which `auto` falls back. Values lie in [-1, 1].
MOST_LOGIT_ERROR = 0.15
MOST_VALUE_ERROR = 0.03
# Play by action values is greedy, and they lie close.
_MOST_ERRORS = {"policy": MOST_LOGIT_ERROR, "next_player": MOST_LOGIT_ERROR, "q": MOST_VALUE_ERROR / 4}
# With fewer multiplications a row, bf16 gains too little to be worth loading PyTorch for.
CHEAPEST_BF16 = 1_000_000
_MOST_SAMPLE_ROWS = 512


def drifts(architecture: Architecture, exact: Arrays, found: Arrays) -> bool:
    def is_close(name: str) -> bool:
        squash = np.tanh if name == "value" and architecture.squashes_values else np.asarray
        errors = squash(found[name]) - squash(exact[name])
        most = _MOST_ERRORS.get(name, MOST_VALUE_ERROR)
        return np.square(errors).sum() <= most**2 * errors.size

    return not all(map(is_close, exact))


class WorkerNetwork:
    """Weights are prepared at the first call after `load`, whose features calibrate them. The call before checks them.

    `auto` runs the first weights in fp32 and counts the calls. From then on it takes int8, or else bf16, if that
    costs less on this node for so many calls and one load, and does not drift with the weights at hand.
    With `repeatable`, nothing follows from a timing.
    """

    def __init__(
        self,
        architecture: Architecture,
        precision: str = "auto",
        device: str = "cpu",
        repeatable: bool = False,
    ) -> None:
        export = architecture.export
        self.architecture, self._device = architecture, device
        self._in_torch = device != "cpu" or export.graph is None or (bool(export.note) and not repeatable)
        self._last_resort = (
            "fp32" if precision == "auto" or (precision, export.graph) == ("int8", None) else precision
        )
        self._candidates = []
        if precision == "auto" and not repeatable:
            is_large = self._in_torch or export.multiplications >= CHEAPEST_BF16
            self._candidates = ["int8"] * (not self._in_torch)
            self._candidates += ["bf16"] * (device != "cpu" or (is_large and cpu_has_bf16()))
        self._is_cheaper: dict[str, bool] = {}
        self._torch: dict[str, TorchForward] = {}
        self._inference: Inference | None = None
        self._calls = self._calls_per_load = self.evaluations = 0
        self._earlier: np.ndarray | None = None
        self.precision = "fp32"
        """The arithmetic in use."""

    def load(self, weights: Arrays) -> None:
        self._model, self._inference = Model(self.architecture, weights), None

    def policy(self, features: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """[n, actions]: greedy for action values, else the network's own distribution."""
        choose = masked_hardmax if self.architecture.scores_are_values else masked_softmax
        return choose(self(features).scores, mask)

    def outputs(self, features: np.ndarray) -> Arrays:
        """Each head [n, size], with no masking or squashing."""
        return self._inference_for(features).outputs(features)

    def __call__(self, features: np.ndarray) -> Prediction:
        return self._inference_for(features)(features)

    def _inference_for(self, features: np.ndarray) -> Inference:
        if not len(features):
            return self._inference or self._build("fp32", features)
        if self._inference is None:
            self._inference = self._prepare(features)
        self._earlier = features
        self._calls += 1
        self.evaluations += len(features)
        return self._inference

    def _prepare(self, features: np.ndarray) -> Inference:
        self._calls_per_load = self._calls_per_load or self._calls
        sample, exact = _thinned(features), None
        for precision in self._candidates:
            if self._earlier is not None and self._pays(precision, features):
                # Reversed, so that thinning picks other rows where every call asks about the same ones.
                unseen = _thinned(self._earlier[::-1])
                exact, inference = exact or self._build("fp32", sample), self._build(precision, sample)
                if not drifts(self.architecture, exact.outputs(unseen), inference.outputs(unseen)):
                    self.precision = precision
                    return inference
        self.precision = self._last_resort
        return exact or self._build(self.precision, sample)

    def _pays(self, precision: str, features: np.ndarray) -> bool:
        if precision not in self._is_cheaper:
            sample, names = _thinned(features), ("fp32", precision)
            loading, built = shortest_times(
                {name: functools.partial(self._build, name, sample) for name in names}
            )
            calling, _ = shortest_times(
                {name: functools.partial(built[name].outputs, features) for name in names}
            )
            cost = {name: loading[name] + self._calls_per_load * calling[name] for name in names}
            check = loading["fp32"] + 2 * calling["fp32"]
            self._is_cheaper[precision] = cost[precision] + check < cost["fp32"]
        return self._is_cheaper[precision]

    def _build(self, precision: str, sample: np.ndarray) -> Inference:
        if precision == "int8":
            return Inference(self._model, int8_forward(self._model, sample))
        if precision == "fp32" and not self._in_torch:
            return Inference(self._model)
        from selfplay.networks.runtimes.torch_inference import TorchForward

        if precision not in self._torch:
            definition = self.architecture.definition
            self._torch[precision] = TorchForward(definition, self._device, bf16=precision == "bf16")
        return Inference(self._model, self._torch[precision].load(self._model.weights))


def _thinned(features: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(features[:: -(-len(features) // _MOST_SAMPLE_ROWS)], np.float32)
