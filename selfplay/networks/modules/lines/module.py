"""The network in PyTorch. An export has the dense form of its first layer, and a CPU trains the summed form."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from selfplay.networks.definition import Heads, NetworkSpec
from selfplay.networks.modules.built_in import Dense, TrunkAndHead, hidden_widths, is_exporting
from selfplay.networks.modules.lines.layout import Layer, LineLayout, line_layers, line_layout
from selfplay.networks.modules.lines.sums import LineSums


class LineMLP(TrunkAndHead):
    def __init__(
        self,
        spec: NetworkSpec,
        heads: Heads,
        width: int,
        depth: int,
        first_width: int,
        layer_norm: bool,
        line: int,
    ) -> None:
        widths = hidden_widths(width, depth, first_width)
        super().__init__(spec, heads, _LineTrunk(spec, line, widths, layer_norm), widths[-1])


class _LineTrunk(Dense):
    def __init__(self, spec: NetworkSpec, line: int, widths: list[int], layer_norm: bool) -> None:
        layers = line_layers(*spec.tensor_shape[1:], line)
        super().__init__(spec.features + sum(len(layer.bias) for layer in layers), widths, layer_norm)
        self.layout = line_layout(*spec.tensor_shape[1:], line)
        for name, layer in layers._asdict().items():
            self.register_buffer(f"{name}_weight", torch.tensor(layer.weight), persistent=False)
            self.register_buffer(f"{name}_bias", torch.tensor(layer.bias), persistent=False)

    def first_layer(self, features: Tensor) -> Tensor:
        layer = self.layers[0]
        if features.is_cpu and not is_exporting():
            return _SummedLines.apply(layer.weight, layer.bias, features, self.layout)
        return layer(self.with_lines(features))

    def with_lines(self, features: Tensor) -> Tensor:
        wider = torch.cat([features, self._clipped("near", features)], dim=1)
        return torch.cat([wider, self._clipped("threats", wider), self._clipped("others", features)], dim=1)

    def _clipped(self, name: str, inputs: Tensor) -> Tensor:
        weight, bias = self.get_buffer(f"{name}_weight"), self.get_buffer(f"{name}_bias")
        return functional.linear(inputs, weight, bias).clamp(0, 1)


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
