"""Redmon and Farhadi, "YOLO9000", 2017: a level gains the finer one, whose 2x2 blocks become channels.

YOLOv2 has one level. In a model with several, each gains the one below it.
"""

from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from detlab.models.backbones.darknet import LEAKY
from detlab.models.layers import conv_norm_act
from detlab.models.necks.base import strides_between
from detlab.models.necks.pyramid import Pyramid
from detlab.structures import Level

_unit = partial(conv_norm_act, activation=LEAKY)


def space_to_depth(fine: Tensor, height: int, width: int) -> Tensor:
    """[B, C, about 2H, about 2W] -> [B, 4C, H, W]."""
    if fine.shape[2:] != (2 * height, 2 * width):
        fine = F.pad(fine, (0, 2 * width - fine.shape[3], 0, 2 * height - fine.shape[2]))
    return F.pixel_unshuffle(fine, 2)


class _Join(nn.Module):
    def __init__(self, channels: int, fine_channels: int, width: int, reduce: bool) -> None:
        """`fine_channels` is 0 for a backbone's finest level, which has nothing to gain."""
        super().__init__()
        self.deepen = nn.Sequential(_unit(channels, width, 3), _unit(width, width, 3))
        reduce = reduce and fine_channels > 0
        passed = max(1, width // 16) if reduce else fine_channels
        self.reduce = _unit(fine_channels, passed, 1) if reduce else nn.Identity()
        self.merge = _unit(4 * passed + width, width, 3)

    def forward(self, x: Tensor, fine: Tensor | None) -> Tensor:
        x = self.deepen(x)
        if fine is not None:
            x = torch.cat([space_to_depth(self.reduce(fine), *x.shape[2:]), x], dim=1)
        return self.merge(x)


class Passthrough(Pyramid):
    """`reduce` first narrows the finer map to a 16th of the width, as Darknet does. The paper passes it whole."""

    def __init__(
        self, given: Sequence[Level], strides: Sequence[int], width: int, *, reduce: bool = True
    ) -> None:
        super().__init__([level.stride for level in given], strides, width)
        self.joins = nn.ModuleList(
            _Join(given[i].channels, given[i - 1].channels if i else 0, width, reduce) for i in self.kept
        )

    @classmethod
    def reads(cls, strides: Sequence[int]) -> list[int]:
        return strides_between(strides[0] // 2, strides[-1])

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        pairs = zip(self.kept, self.joins, strict=True)
        return self.adapter([join(maps[i], maps[i - 1] if i else None) for i, join in pairs])
