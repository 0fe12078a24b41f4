"""Liu et al., "SSD", 2016: the backbone's own levels, the finest normalised, and a chain of coarser ones."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from detlab.models.layers import conv_norm_act
from detlab.models.necks.base import Neck, strides_between
from detlab.ops.convolution import Conv2d
from detlab.structures import Level

type Tail = Literal["strided", "ssd300", "ssd512"]


class L2Norm(nn.Module):
    """Each position's vector gets a learned length, since VGG's conv4_3 is far larger than its later layers."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.full((channels,), 20.0))

    def forward(self, x: Tensor) -> Tensor:
        return self.scale[:, None, None] * F.normalize(x.float(), dim=1)


class ExtraLayer(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, size: int, stride: int, padding: int) -> None:
        super().__init__()
        self.smallest = size - 2 * padding
        self.reduce = Conv2d(in_channels, max(1, out_channels // 2), 1)
        self.shrink = Conv2d(self.reduce.out_channels, out_channels, size, stride, padding)
        for conv in (self.reduce, self.shrink):
            nn.init.xavier_uniform_(conv.weight)
            assert conv.bias is not None
            nn.init.zeros_(conv.bias)

    def forward(self, x: Tensor) -> Tensor:
        x = self.reduce(x).relu_()
        # An input below the paper's size leaves a map smaller than the kernel.
        rows, columns = (max(0, self.smallest - side) for side in x.shape[2:])
        return self.shrink(F.pad(x, (0, columns, 0, rows)) if rows or columns else x).relu_()


class Chain(Neck):
    """The backbone's levels, and then those of the `extras`, each made from the one before."""

    def __init__(self, chain: Sequence[Level], strides: Sequence[int], extras: Iterable[nn.Module]) -> None:
        super().__init__(strides, 0)
        self.extras = nn.ModuleList(extras)
        # A backbone with no level as fine as the model's, such as a plain transformer, lends its finest.
        self.sources = [
            next(i for i, level in enumerate(chain) if level.stride >= stride) for stride in strides
        ]
        self.factors = [chain[i].stride // stride for i, stride in zip(self.sources, strides, strict=True)]
        self.levels = [
            Level(stride, chain[i].channels) for i, stride in zip(self.sources, strides, strict=True)
        ]
        self.norm: nn.Module = nn.Identity()

    @classmethod
    def reads(cls, strides: Sequence[int]) -> list[int]:
        return list(strides)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        chain = list(maps)
        for extra in self.extras:
            chain.append(extra(chain[-1]))
        chain[0] = self.norm(chain[0])
        return [
            F.interpolate(chain[i], scale_factor=factor, mode="bilinear") if factor > 1 else chain[i]
            for i, factor in zip(self.sources, self.factors, strict=True)
        ]


class SSDExtraLayers(Chain):
    """Each extra layer halves the map, but for the `tail`: SSD300's last two are unpadded, SSD512's last is 4x4."""

    def __init__(
        self, given: Sequence[Level], strides: Sequence[int], width: int, *, tail: Tail = "strided"
    ) -> None:
        beyond = strides_between(2 * given[-1].stride, strides[-1])
        endings = {"strided": [], "ssd300": [(3, 1, 0)] * 2, "ssd512": [(4, 1, 1)]}[tail]
        geometries = [*[(3, 2, 1)] * len(beyond), *endings][len(endings) :]
        levels = [Level(stride, 2 * width if stride <= 32 else width) for stride in beyond]
        extras = (
            ExtraLayer(before.channels, level.channels, *geometry)
            for (before, level), geometry in zip(pairwise([given[-1], *levels]), geometries, strict=True)
        )
        super().__init__([*given, *levels], strides, extras)
        if 0 in self.sources:
            self.norm = L2Norm(given[0].channels)


class SSDLiteExtraLayers(Chain):
    """Sandler et al., "MobileNetV2", 2018: each narrows the map, halves it depthwise, and widens it again."""

    def __init__(self, given: Sequence[Level], strides: Sequence[int], width: int) -> None:
        levels = [
            Level(stride, 2 * width if stride <= 64 else width if stride <= 256 else max(1, width // 2))
            for stride in strides_between(2 * given[-1].stride, strides[-1])
        ]
        extras = (_separable_layer(a.channels, b.channels) for a, b in pairwise([given[-1], *levels]))
        super().__init__([*given, *levels], strides, extras)


def _separable_layer(inputs: int, outputs: int) -> nn.Module:
    unit, half = partial(conv_norm_act, activation=nn.ReLU6), max(1, outputs // 2)
    return nn.Sequential(unit(inputs, half, 1), unit(half, half, 3, 2, groups=half), unit(half, outputs, 1))
