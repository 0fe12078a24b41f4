"""Redmon and Farhadi, "YOLOv3", 2018: a top-down pyramid that concatenates, with five convolutions a level."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from detlab.models.backbones.darknet import LEAKY
from detlab.models.layers import conv_norm_act, resize_like
from detlab.models.necks.widening import WideningNeck
from detlab.structures import Level

_unit = partial(conv_norm_act, activation=LEAKY)


class YOLOv3Neck(WideningNeck):
    """It ends with the 3x3 convolution that precedes each of the model's 1x1 output layers."""

    def __init__(self, given: Sequence[Level], strides: Sequence[int], width: int) -> None:
        super().__init__(given, strides, width)
        halves = [full // 2 for full in self.widths]
        self.narrowings = nn.ModuleList(_unit(above, below, 1) for below, above in pairwise(halves))
        self.stacks = nn.ModuleList()
        for level, half, full, gained in zip(given, halves, self.widths, [*halves[:-1], 0], strict=True):
            stack = nn.Sequential(_unit(gained + level.channels, half, 1))
            for _ in range(2):
                stack.extend(nn.Sequential(_unit(half, full, 3), _unit(full, half, 1)))
            self.stacks.append(stack)
        self.outputs = nn.ModuleList(_unit(halves[i], self.widths[i], 3) for i in self.kept)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        merged = [self.stacks[-1](maps[-1])]
        for i in reversed(range(len(maps) - 1)):
            above = resize_like(self.narrowings[i](merged[0]), maps[i])
            merged.insert(0, self.stacks[i](torch.cat([above, maps[i]], dim=1)))
        return self.complete([output(merged[i]) for i, output in zip(self.kept, self.outputs, strict=True)])
