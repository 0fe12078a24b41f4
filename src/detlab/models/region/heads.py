"""Heads: from each region's pooled features to one row of outputs."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from detlab.models.backbones.base import Backbone
from detlab.models.region.extractors import Extractor

CLASS_DEVIATION, BOX_DEVIATION = 0.01, 0.001  # of the output layer's first weights


def strongest(branches: Sequence[Tensor]) -> Tensor:
    """PANet's fusion of the levels."""
    return torch.stack(list(branches)).amax(0) if len(branches) > 1 else branches[0]


def flattened(pooled: Tensor) -> Tensor:
    """[N, C, H, W] -> [N, H W C], the order in which RoIAlign leaves it."""
    return pooled.permute(0, 2, 3, 1).flatten(1)


class Head(nn.Module):
    """[N, columns]: the classes' logits, which start at `class_bias`, and then `box_columns` offsets."""

    def __init__(self, width: int, class_bias: Tensor, box_columns: int) -> None:
        super().__init__()
        self.output = nn.Linear(width, len(class_bias) + box_columns)
        deviations = torch.tensor([CLASS_DEVIATION] * len(class_bias) + [BOX_DEVIATION] * box_columns)
        self.output.weight = nn.Parameter(torch.randn_like(self.output.weight) * deviations[:, None])
        self.output.bias = nn.Parameter(torch.cat([class_bias, torch.zeros(box_columns)]))

    def features(self, pooled: Sequence[Tensor]) -> Tensor:
        raise NotImplementedError

    def forward(self, pooled: Sequence[Tensor]) -> Tensor:
        return self.output(self.features(pooled))


class ConnectedHead(Head):
    """Fully connected layers. Under PANet's adaptive pooling, each level has a first layer of its own."""

    def __init__(
        self,
        extractor: Extractor,
        hidden: Sequence[int],
        dropout: float,
        class_bias: Tensor,
        box_columns: int,
    ) -> None:
        super().__init__(hidden[-1], class_bias, box_columns)
        self.channels = extractor.channels
        inputs = extractor.channels * extractor.bins[0] * extractor.bins[1]
        self.first = nn.ModuleList(_linear(inputs, hidden[0]) for _ in range(extractor.branches))
        self.later = nn.ModuleList(_linear(*sizes) for sizes in pairwise(hidden))
        self.dropout = nn.Dropout(dropout)

    def features(self, pooled: Sequence[Tensor]) -> Tensor:
        x = strongest([layer(flattened(each)) for layer, each in zip(self.first, pooled, strict=True)])
        for layer in self.later:
            x = layer(self.dropout(x.relu()))
        return self.dropout(x.relu())

    @torch.no_grad()
    def start_from(self, published: Sequence[tuple[Tensor, Tensor]]) -> None:
        """Take a classifier's fc6 and fc7, as weights and biases, if they have these layers' shapes."""
        layers: list[nn.Linear] = [*self.first, *self.later]
        if [layer.weight.shape for layer in layers] == [weight.flatten(1).shape for weight, _ in published]:
            for index, (layer, (weight, bias)) in enumerate(zip(layers, published, strict=True)):
                by_bin = weight.reshape(len(weight), -1 if index else self.channels, 1 if index else -1).mT
                layer.weight.copy_(by_bin.flatten(1))
                layer.bias.copy_(bias)


class LastStageHead(Head):
    """He et al., "Deep Residual Learning", 2016: the backbone's last stage runs on each region, and is averaged."""

    def __init__(self, stage: Backbone, class_bias: Tensor, box_columns: int) -> None:
        super().__init__(stage.levels[-1].channels, class_bias, box_columns)
        self.stage = stage

    def features(self, pooled: Sequence[Tensor]) -> Tensor:
        return self.stage.features(strongest(pooled))[0].mean((2, 3))


class VotingHead(nn.Module):
    """Dai et al., "R-FCN", 2016: the bins hold the outputs already, and are averaged. No region costs a layer."""

    bias: Tensor

    def __init__(self, class_bias: Tensor, box_columns: int) -> None:
        super().__init__()
        self.register_buffer("bias", torch.cat([class_bias, torch.zeros(box_columns)]))

    def forward(self, pooled: Sequence[Tensor]) -> Tensor:
        return strongest(pooled).mean((2, 3)) + self.bias


def _linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.kaiming_uniform_(layer.weight, a=1)
    nn.init.zeros_(layer.bias)
    return layer
