"""Lin et al., "Feature Pyramid Networks for Object Detection", 2017."""

from collections.abc import Sequence
from typing import Literal

import torch.nn.functional as F
from torch import Tensor, nn

from detlab.models.necks.base import LevelAdapter, Neck, linear_conv
from detlab.structures import Level


class FPN(Neck):
    """Levels beyond the backbone's grow from its top map, as in RetinaNet's paper; torchvision's use the neck's."""

    def __init__(
        self,
        given: Sequence[Level],
        strides: Sequence[int],
        width: int,
        *,
        extra_levels_from: Literal["backbone", "neck"] = "backbone",
    ) -> None:
        super().__init__(strides, width)
        # Where every level lies beyond the backbone's, starting from its top would bypass the pyramid.
        self.from_backbone = extra_levels_from == "backbone" and strides[0] <= given[-1].stride
        self.laterals = nn.ModuleList(linear_conv(level.channels, width, 1) for level in given)
        self.outputs = nn.ModuleList(linear_conv(width, width, 3) for _ in given)
        merged = [Level(level.stride, width) for level in given]
        self.adapter = LevelAdapter(merged, self.levels, given[-1].channels if self.from_backbone else None)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        merged = [lateral(x) for lateral, x in zip(self.laterals, maps, strict=True)]
        for i in reversed(range(len(merged) - 1)):
            merged[i] = merged[i] + F.interpolate(merged[i + 1], size=merged[i].shape[2:], mode="nearest")
        smoothed = [output(x) for output, x in zip(self.outputs, merged, strict=True)]
        return self.adapter(smoothed, maps[-1] if self.from_backbone else None)
