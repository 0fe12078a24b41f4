"""Lin et al., "Feature Pyramid Networks for Object Detection", 2017.

The paper's models read every level. For one that does not, coarser levels still feed the top-down path, and
finer ones are pooled and averaged into the model's finest. Only the model's levels get an output convolution.
"""

from collections.abc import Sequence
from typing import Literal

from torch import Tensor, nn

from detlab.models.layers import resize_like
from detlab.models.necks.base import linear_conv
from detlab.models.necks.pyramid import Pyramid, merge_spare
from detlab.structures import Level

type ExtraLevelsFrom = Literal["backbone", "neck"]
"""Levels beyond the backbone's grow from its top map, as in RetinaNet, or from the neck's, as in FCOS."""


class FPN(Pyramid):
    def __init__(
        self,
        given: Sequence[Level],
        strides: Sequence[int],
        width: int,
        *,
        extra_levels_from: ExtraLevelsFrom = "backbone",
    ) -> None:
        # Where every level lies beyond the backbone's, starting from its top would bypass the pyramid.
        from_backbone = extra_levels_from == "backbone" and strides[0] <= given[-1].stride
        top_channels = given[-1].channels if from_backbone else None
        super().__init__([level.stride for level in given], strides, width, top_channels)
        self.from_backbone = from_backbone
        self.laterals = nn.ModuleList(linear_conv(level.channels, width, 1) for level in given)
        self.outputs = nn.ModuleList(linear_conv(width, width, 3) for _ in self.kept)

    def lateral_maps(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return [lateral(x) for lateral, x in zip(self.laterals, maps, strict=True)]

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return self.top_down(self.lateral_maps(maps), maps[-1])

    def top_down(self, laterals: Sequence[Tensor], top: Tensor) -> list[Tensor]:
        """`top` is the backbone's last map."""
        merged = list(laterals)
        for i in reversed(range(len(merged) - 1)):
            merged[i] = merged[i] + resize_like(merged[i + 1], merged[i])
        wanted = merge_spare(merged[: self.kept.stop], self.kept)
        smoothed = [output(x) for output, x in zip(self.outputs, wanted, strict=True)]
        return self.adapter(smoothed, top if self.from_backbone else None)
