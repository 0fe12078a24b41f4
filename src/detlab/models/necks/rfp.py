"""Qiao et al., "DetectoRS", 2021: the recursive feature pyramid, which looks at the image twice.

The paper's other half, switchable atrous convolution, is an option of the backbone.
"""

from collections.abc import Callable, Sequence
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from detlab.errors import MeaninglessCombination
from detlab.models.backbones.base import Backbone
from detlab.models.necks.fpn import FPN, ExtraLevelsFrom
from detlab.models.necks.pyramid import Pyramid, strides_up_to
from detlab.ops.convolution import Conv2d
from detlab.structures import Level

FINEST_FED_STRIDE = 8
"""Feedback enters res3 to res5, not res2."""


def _zero_conv(in_channels: int, out_channels: int) -> Conv2d:
    conv = Conv2d(in_channels, out_channels, 1)
    for parameter in conv.parameters():
        nn.init.zeros_(parameter)
    return conv


class ASPP(nn.Module):
    """Four branches, each a quarter of the width: 1x1, 3x3 at dilations 3 and 6, and the global average."""

    def __init__(self, width: int) -> None:
        super().__init__()
        quarter = -(-width // 4)
        self.out_channels = 4 * quarter
        self.branches = nn.ModuleList(
            [Conv2d(width, quarter, 1), *(Conv2d(width, quarter, 3, padding=d, dilation=d) for d in (3, 6))]
        )
        self.whole_image = Conv2d(width, quarter, 1)

    def forward(self, x: Tensor) -> Tensor:
        local = [branch(x) for branch in self.branches]
        whole = self.whole_image(x.mean((2, 3), keepdim=True)).expand_as(local[0])
        return F.relu(torch.cat([*local, whole], 1))


class FeedbackPass(nn.Module):
    """A backbone with weights of its own. Feedback starts at zero, so pretrained ones behave as they did."""

    def __init__(self, backbone: Backbone, in_channels: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.projections = nn.ModuleList(
            _zero_conv(in_channels, level.channels)
            for level in backbone.levels
            if level.stride >= FINEST_FED_STRIDE
        )

    def forward(self, pixels: Tensor, unfed: Sequence[Tensor], fed: Sequence[Tensor]) -> list[Tensor]:
        feedback = [project(x) for project, x in zip(self.projections, fed, strict=True)]
        return self.backbone.features(pixels, [*map(torch.zeros_like, unfed), *feedback])


class RecursiveFPN(Pyramid):
    """The FPN, the ASPP and the gate serve every pass; the backbones are not shared."""

    def __init__(
        self,
        given: Sequence[Level],
        strides: Sequence[int],
        width: int,
        *,
        steps: Annotated[int, Field(ge=2)] = 2,
        extra_levels_from: ExtraLevelsFrom = "backbone",
    ) -> None:
        inner = strides_up_to(given, strides[-1])
        super().__init__(inner, strides, width)
        self.steps = steps
        self.first_fed = sum(level.stride < FINEST_FED_STRIDE for level in given)
        self.pyramid = FPN(given, inner, width, extra_levels_from=extra_levels_from)
        self.aspp = ASPP(width)
        self.gate = _zero_conv(width, 1)
        self.passes = nn.ModuleList()

    def attach(self, make_backbone: Callable[[], Backbone]) -> None:
        for _ in range(self.steps - 1):
            backbone = make_backbone()
            if not backbone.takes_feedback:
                raise MeaninglessCombination(
                    "neck=rfp feeds its pyramid back into the backbone's stages, which this backbone does not "
                    "allow; choose another neck, or a backbone such as resnet50."
                )
            self.passes.append(FeedbackPass(backbone, self.aspp.out_channels))

    def extract(self, backbone: Backbone, images: Tensor, sizes: Tensor) -> list[Tensor]:
        pixels = backbone.normalise(images, sizes)
        maps = backbone.features(pixels)
        levels = self.pyramid(maps)
        for look_again in self.passes:
            fed = [self.aspp(x) for x in levels[self.first_fed : len(maps)]]
            fresh = self.pyramid(look_again(pixels, maps[: self.first_fed], fed))
            levels = [
                old + self.gate(new).sigmoid() * (new - old) for old, new in zip(levels, fresh, strict=True)
            ]
        return self.select(levels)
