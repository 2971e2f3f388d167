import torch

import selfplay  # noqa: F401 (turns ONNX Runtime's telemetry off, before any test imports it)

# As in every actor. Small networks gain nothing from threads, and lose much on a busy machine.
torch.set_num_threads(1)
