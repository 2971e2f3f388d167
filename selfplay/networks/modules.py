"""The networks in PyTorch, for training. Nothing is normalised across a batch, so rows never affect each other."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from selfplay.networks.line_sums import LineSums
from selfplay.networks.lines import Layer, LineLayers, LineLayout
from selfplay.networks.model import Architecture, Arrays, Model

# Finite, so that a probability of zero times a masked log-probability is zero and not NaN.
ILLEGAL = -1e9


def has_bf16(device: str) -> bool:
    """Without instructions for it, bf16 is ten times slower than fp32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


class Network(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.mixed_precision = False
        """The trunk computes in bf16. Weights and the head stay in fp32."""
        self.trunk = (_Convolutional if architecture.convolutional else _Dense)(architecture)
        self.head = nn.Linear(architecture.trunk_outputs, architecture.outputs)
        # Play starts near uniform and values near zero.
        self.head.weight.data *= 0.1
        nn.init.zeros_(self.head.bias)

    def forward(self, features: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Action scores [n, actions], and values before their tanh [n, players], the mover's first."""
        scores, values = self.unmasked(features)
        return torch.where(mask.bool(), scores, ILLEGAL), values

    def unmasked(self, features: Tensor) -> tuple[Tensor, Tensor]:
        shape = self.architecture
        if shape.squash:
            features = features.clamp(-1, 1) * (1 + features.abs().clamp(min=1).log())
        with torch.autocast(features.device.type, torch.bfloat16, self.mixed_precision):
            hidden = self.trunk(features)
        outputs = self.head(hidden.float())
        scores, values = outputs[:, : shape.actions], outputs[:, shape.actions :]
        if shape.head == "dueling_q":
            scores = scores - scores.mean(dim=1, keepdim=True) + values
        return scores, values

    def arrays(self) -> Arrays:
        """A copy of the weights, which further training leaves alone."""
        return {
            name: weight.detach().to("cpu", copy=True).numpy() for name, weight in self.named_parameters()
        }

    def model(self) -> Model:
        return Model(self.architecture, self.arrays())


class _Residual(nn.Module):
    def __init__(self, first: nn.Linear | nn.Conv2d, second: nn.Linear | nn.Conv2d) -> None:
        super().__init__()
        self.first, self.second = first, second
        # Each block starts as the identity, which lets a deep tower train without batch normalisation.
        for weight in second.parameters():
            nn.init.zeros_(weight)

    def forward(self, hidden: Tensor) -> Tensor:
        return functional.relu(hidden + self.second(functional.relu(self.first(hidden))))


class _Lines(nn.Module):
    def __init__(self, layers: LineLayers) -> None:
        super().__init__()
        for name, layer in layers._asdict().items():
            self.register_buffer(f"{name}_weight", torch.tensor(layer.weight), persistent=False)
            self.register_buffer(f"{name}_bias", torch.tensor(layer.bias), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        near = self._clipped("near", features)
        wider = torch.cat([features.to(near.dtype), near], dim=1)
        return torch.cat([wider, self._clipped("threats", wider), self._clipped("others", features)], dim=1)

    def _clipped(self, name: str, inputs: Tensor) -> Tensor:
        weight, bias = self.get_buffer(f"{name}_weight"), self.get_buffer(f"{name}_bias")
        return functional.linear(inputs, weight, bias).clamp_(0, 1)


class _SummedLines(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weight: Tensor, bias: Tensor, features: Tensor, layout: LineLayout) -> Tensor:
        context.sums = LineSums(layout, Layer(weight.detach().numpy(), bias.detach().numpy()))
        context.features = features.contiguous().numpy()
        return torch.from_numpy(context.sums(context.features))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        of_weight = context.sums.weight_gradient(context.features, gradient.contiguous().numpy())
        return torch.from_numpy(of_weight), gradient.sum(dim=0), None, None


class _Dense(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        width = shape.width
        widths, blocks = (shape.widths, 0) if shape.kind == "mlp" else ([width], shape.depth)
        self.layout = shape.line_layout
        self.lines = _Lines(shape.line_layers) if shape.line_layers else nn.Identity()
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise([shape.dense_inputs, *widths]))
        self.norms = nn.ModuleList(
            nn.LayerNorm(units) if shape.layer_norm else nn.Identity() for units in widths
        )
        self.blocks = nn.Sequential(
            *(_Residual(nn.Linear(width, width), nn.Linear(width, width)) for _ in range(blocks))
        )

    def forward(self, features: Tensor) -> Tensor:
        hidden = features
        for index, (layer, norm) in enumerate(zip(self.layers, self.norms, strict=True)):
            hidden = functional.relu(norm(layer(hidden) if index else self._first_layer(features)))
        return self.blocks(hidden)

    def _first_layer(self, features: Tensor) -> Tensor:
        layer = self.layers[0]
        if self.layout and features.is_cpu and features.dtype == torch.float32:
            return _SummedLines.apply(layer.weight, layer.bias, features, self.layout)
        return layer(self.lines(features))


class _Convolutional(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        width = shape.width
        self.shape = shape
        self.stem = nn.Conv2d(shape.tensor_shape[0], width, 3, padding=1)
        self.mover = nn.Linear(shape.players, width)
        self.blocks = nn.Sequential(
            *(
                _Residual(nn.Conv2d(width, width, 3, padding=1), nn.Conv2d(width, width, 3, padding=1))
                for _ in range(shape.depth)
            )
        )
        self.narrow = nn.Conv2d(width, shape.head_channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        planes = features[:, : -self.shape.players].reshape(-1, *self.shape.tensor_shape)
        mover = self.mover(features[:, -self.shape.players :])
        planes = planes.contiguous(memory_format=torch.channels_last)
        hidden = functional.relu(self.stem(planes) + mover[:, :, None, None])
        return functional.relu(self.narrow(self.blocks(hidden))).flatten(1)
