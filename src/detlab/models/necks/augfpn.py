"""Guo et al., "AugFPN: Improving Multi-scale Feature Learning for Object Detection", 2020.

This is residual feature augmentation. The paper's other parts, consistent supervision and soft RoI selection,
act on regions, not in the neck.
"""

from collections.abc import Sequence
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from detlab.models.necks.base import linear_conv
from detlab.models.necks.fpn import FPN, ExtraLevelsFrom
from detlab.structures import Level

Ratios = Annotated[Sequence[Annotated[float, Field(gt=0, le=1)]], Field(min_length=1)]


class ResidualFeatureAugmentation(nn.Module):
    """Context for the top level, which in an FPN gains nothing from above and loses channels besides."""

    def __init__(self, in_channels: int, width: int, ratios: Sequence[float]) -> None:
        super().__init__()
        self.ratios = ratios
        self.projections = nn.ModuleList(linear_conv(in_channels, width, 1) for _ in ratios)
        self.attention = nn.Sequential(
            linear_conv(len(ratios) * width, width, 1),
            nn.ReLU(inplace=True),
            linear_conv(width, len(ratios), 3),
        )

    def forward(self, x: Tensor) -> Tensor:
        """[B, C, H, W] -> [B, width, H, W]."""
        height, width = x.shape[2:]
        contexts = []
        for ratio, project in zip(self.ratios, self.projections, strict=True):
            pooled = F.adaptive_avg_pool2d(x, (max(1, int(ratio * height)), max(1, int(ratio * width))))
            contexts.append(F.interpolate(project(pooled), size=(height, width), mode="bilinear"))
        # Adaptive spatial fusion: each context has its own sigmoid, so the weights need not sum to one.
        weights = self.attention(torch.cat(contexts, 1)).sigmoid().split(1, 1)
        first, *others = (weight * context for weight, context in zip(weights, contexts, strict=True))
        return sum(others, first)


class AugFPN(FPN):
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

    def lateral_maps(self, maps: Sequence[Tensor]) -> list[Tensor]:
        *lower, top = super().lateral_maps(maps)
        return [*lower, top + self.augmentation(maps[-1])]
