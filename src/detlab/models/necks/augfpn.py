"""Guo et al., "AugFPN: Improving Multi-scale Feature Learning for Object Detection", 2020.

The neck itself has residual feature augmentation. A region detector adds the paper's other parts, consistent
supervision and soft RoI selection.
"""

from collections.abc import Sequence
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from detlab.models.backbones.base import Backbone
from detlab.models.necks.base import linear_conv
from detlab.models.necks.fpn import FPN, ExtraLevelsFrom
from detlab.ops.portable import adaptive_mean
from detlab.structures import Level

type Ratios = Annotated[Sequence[Annotated[float, Field(gt=0, le=1)]], Field(min_length=1)]


class AdaptiveSpatialFusion(nn.Sequential):
    """A weighted sum of maps. Each has its own sigmoid at each place, so the weights need not sum to one."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__(
            linear_conv(count * width, width, 1), nn.ReLU(inplace=True), linear_conv(width, count, 3)
        )

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        weights = super().forward(torch.cat(list(maps), 1)).sigmoid().split(1, 1)
        first, *others = (weight * x for weight, x in zip(weights, maps, strict=True))
        return sum(others, first)


class ResidualFeatureAugmentation(nn.Module):
    """Context for the top level, which in an FPN gains nothing from above and loses channels besides."""

    def __init__(self, in_channels: int, width: int, ratios: Sequence[float]) -> None:
        super().__init__()
        self.ratios = ratios
        self.projections = nn.ModuleList(linear_conv(in_channels, width, 1) for _ in ratios)
        self.attention = AdaptiveSpatialFusion(len(ratios), width)

    def forward(self, x: Tensor) -> Tensor:
        """[B, C, H, W] -> [B, width, H, W]."""
        height, width = x.shape[2:]
        contexts = []
        for ratio, project in zip(self.ratios, self.projections, strict=True):
            pooled = adaptive_mean(
                x, (max(1, torch.sym_int(ratio * height)), max(1, torch.sym_int(ratio * width)))
            )
            contexts.append(F.interpolate(project(pooled), size=(height, width), mode="bilinear"))
        return self.attention(contexts)


class AugFPN(FPN):
    roi_fusion = "soft"

    def __init__(
        self,
        given: Sequence[Level],
        strides: Sequence[int],
        width: int,
        *,
        extra_levels_from: ExtraLevelsFrom = "backbone",
        pool_ratios: Ratios = (0.1, 0.2, 0.3),
    ) -> None:
        super().__init__(given, strides, width, extra_levels_from=extra_levels_from)
        self.augmentation = ResidualFeatureAugmentation(given[-1].channels, width, pool_ratios)
        self.auxiliary_levels = [Level(level.stride, width) for level in given]

    def top_down(self, laterals: Sequence[Tensor], top: Tensor) -> list[Tensor]:
        return super().top_down([*laterals[:-1], laterals[-1] + self.augmentation(top)], top)

    def extract_with_auxiliary(
        self, backbone: Backbone, images: Tensor, sizes: Tensor
    ) -> tuple[list[Tensor], list[Tensor]]:
        maps = backbone(images, sizes)
        laterals = self.lateral_maps(maps)
        return self.top_down(laterals, maps[-1]), laterals
