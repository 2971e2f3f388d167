"""Running a network forward through PyTorch: in bf16, or on a GPU."""

import numpy as np
import torch

from selfplay.networks.inference import Prediction
from selfplay.networks.model import Model
from selfplay.networks.modules import Network

# PyTorch plans a convolution anew for each batch size, so batches are padded to few sizes.
_ROWS_STEP = 4


class TorchInference:
    def __init__(self, model: Model, device: str, bf16: bool) -> None:
        with torch.random.fork_rng(devices=[]):
            network = Network(model.architecture)
        network.load_state_dict({name: torch.tensor(weight) for name, weight in model.weights.items()})
        self._network, self._device = network.to(device), device
        self._trunk_type = torch.bfloat16 if bf16 else torch.float32
        network.trunk.to(self._trunk_type)
        network.trunk.register_forward_pre_hook(lambda _, inputs: inputs[0].to(self._trunk_type))

    @torch.inference_mode()
    def __call__(self, features: np.ndarray) -> Prediction:
        count = len(features)
        padded = np.pad(features, ((0, -count % _ROWS_STEP), (0, 0)))
        scores, values = self._network.unmasked(torch.from_numpy(padded).to(self._device))
        return Prediction(scores[:count].cpu().numpy(), values[:count].tanh().cpu().numpy())
