"""Heads: from feature levels to one row of outputs for each prior."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from detlab.ops.convolution import Conv2d


class Tower(nn.Module):
    """3x3 convolutions whose weights every level shares."""

    def __init__(self, width: int, depth: int, priors_per_cell: int, bias: Tensor) -> None:
        """`bias` is the initial output for one prior, and so gives the number of columns."""
        super().__init__()
        self.columns = len(bias)
        self.hidden = nn.ModuleList(_head_conv(width, torch.zeros(width)) for _ in range(depth))
        self.output = _head_conv(width, bias.repeat(priors_per_cell))

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        """[B, width, H, W] each -> [B, P, columns]."""
        for conv in self.hidden:
            assert isinstance(conv, Conv2d)
            levels = [x.relu_() for x in conv.over_levels(levels)]
        outputs = self.output.over_levels(levels)
        return torch.cat([x.permute(0, 2, 3, 1).reshape(len(x), -1, self.columns) for x in outputs], dim=1)


class TwoTowerHead(nn.Module):
    """RetinaNet's head: one tower for classes and one for boxes."""

    def __init__(self, width: int, depth: int, priors_per_cell: int, class_bias: Tensor) -> None:
        super().__init__()
        self.classes = Tower(width, depth, priors_per_cell, class_bias)
        self.boxes = Tower(width, depth, priors_per_cell, torch.zeros(4))

    def forward(self, levels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        return self.classes(levels), self.boxes(levels)


def _head_conv(width: int, bias: Tensor) -> Conv2d:
    conv = Conv2d(width, len(bias), 3, padding=1)
    nn.init.normal_(conv.weight, std=0.01)
    conv.bias = nn.Parameter(bias)
    return conv
