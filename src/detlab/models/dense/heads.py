"""Heads: from feature levels to one row of outputs for each prior."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from detlab.ops.convolution import Conv2d


class HeadOutputs(NamedTuple):
    logits: Tensor  # [B, P, K]
    offsets: Tensor  # [B, P, 4], before the coder's activation
    quality: Tensor | None = None  # [B, P] the logit of objectness or centre-ness


def as_rows(maps: Sequence[Tensor], columns: int) -> Tensor:
    """[B, per_cell * columns, H, W] each -> [B, P, columns], in the order of a `Grid`."""
    rows = [x.permute(0, 2, 3, 1).reshape(len(x), -1, columns) for x in maps]
    return torch.cat(rows, dim=1) if len(rows) > 1 else rows[0]


def output_conv(channels: int, bias: Tensor, size: int = 3, std: float = 0.01) -> Conv2d:
    """A layer that starts by giving little more than `bias`."""
    conv = Conv2d(channels, len(bias), size, padding=size // 2)
    nn.init.normal_(conv.weight, std=std)
    conv.bias = nn.Parameter(bias)
    return conv


def hidden_conv(in_channels: int, out_channels: int) -> Conv2d:
    """RetinaNet's paper starts these at a deviation of 0.01, and a tower then passes on a 70th of its input.

    A run of a few hundred steps would be spent on regrowing that. This is 0.018 at its width.
    """
    return output_conv(in_channels, torch.zeros(out_channels), std=0.6 * math.sqrt(2 / 9 / in_channels))


def group_norm_for(width: int) -> nn.GroupNorm:
    """A group of one channel would have no variance on a 1x1 map."""
    return nn.GroupNorm(math.gcd(32, width // 2 if width % 2 == 0 else 1), width)


class Tower(nn.Module):
    """3x3 convolutions whose weights every level shares."""

    def __init__(
        self, width: int, depth: int, bias: Tensor, per_cell: int, group_norm: bool, output_size: int = 3
    ) -> None:
        """`bias` is the initial output for one prior, and so gives the number of columns."""
        super().__init__()
        self.columns = len(bias)
        self.hidden = nn.ModuleList(hidden_conv(width, width) for _ in range(depth))
        self.output = output_conv(width, bias.repeat(per_cell), output_size)
        for conv in self.hidden if group_norm else ():
            conv.norm = group_norm_for(width)

    def features(self, levels: Sequence[Tensor]) -> Sequence[Tensor]:
        for conv in self.hidden:
            assert isinstance(conv, Conv2d)
            levels = [x.relu_() for x in conv.over_levels(levels)]
        return levels

    def rows(self, features: Sequence[Tensor]) -> Tensor:
        return as_rows(self.output.over_levels(features), self.columns)


class TwoTowerHead(nn.Module):
    """RetinaNet's head: one tower for classes and one for boxes. FCOS adds norms, and a quality beside the boxes."""

    def __init__(
        self,
        width: int,
        depth: int,
        per_cell: int,
        class_bias: Tensor,
        *,
        box_bias: float = 0.0,
        group_norm: bool = False,
        quality: bool = False,
    ) -> None:
        super().__init__()
        self.classes = Tower(width, depth, class_bias, per_cell, group_norm)
        self.boxes = Tower(width, depth, torch.full((4,), box_bias), per_cell, group_norm)
        self.quality = output_conv(width, torch.zeros(per_cell)) if quality else None

    def forward(self, levels: Sequence[Tensor]) -> HeadOutputs:
        logits, features = self.classes.rows(self.classes.features(levels)), self.boxes.features(levels)
        quality = as_rows(self.quality.over_levels(features), 1)[..., 0] if self.quality else None
        return HeadOutputs(logits, self.boxes.rows(features), quality)
