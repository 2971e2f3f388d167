"""A transformer over the cells of a board, as a network of your own:

selfplay train examples/transformer.yaml
"""

import torch
from torch import nn


class Transformer(nn.Module):
    def __init__(self, spec, heads, width=32, layers=2, dropout=0.0):
        super().__init__()
        planes, rows, columns = spec.tensor_shape
        self.embed = nn.Linear(planes, width)
        self.embed_player = nn.Linear(spec.players, width)
        self.position = nn.Parameter(torch.randn(rows * columns, width))
        layer = nn.TransformerEncoderLayer(width, 2, 2 * width, dropout, batch_first=True, norm_first=True)
        self.encoder = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
        self.summary = nn.Sequential(
            nn.Flatten(), nn.Linear(rows * columns * width, 128), nn.BatchNorm1d(128), nn.ReLU()
        )
        self.heads = nn.ModuleDict({name: nn.Linear(128, size) for name, size in heads.items()})

    def forward(self, observation, player):
        cells = observation.flatten(2).transpose(1, 2)
        tokens = self.embed(cells) + self.position + self.embed_player(player)[:, None]
        hidden = self.summary(self.encoder(tokens))
        return {name: head(hidden) for name, head in self.heads.items()}
