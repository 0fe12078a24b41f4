"""Liu et al., "Path Aggregation Network for Instance Segmentation", 2018: the bottom-up path after an FPN.

A region detector adds the paper's adaptive feature pooling. Its fully connected fusion of masks is left out.
"""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from detlab.models.layers import resize_like
from detlab.models.necks.base import linear_conv
from detlab.models.necks.fpn import FPN, ExtraLevelsFrom
from detlab.models.necks.pyramid import Pyramid, strides_up_to
from detlab.structures import Level


class PANet(Pyramid):
    roi_fusion = "max"

    def __init__(
        self,
        given: Sequence[Level],
        strides: Sequence[int],
        width: int,
        *,
        extra_levels_from: ExtraLevelsFrom = "backbone",
    ) -> None:
        inner = strides_up_to(given, strides[-1])
        super().__init__(inner, strides, width)
        self.top_down = FPN(given, inner, width, extra_levels_from=extra_levels_from)
        self.halvings = nn.ModuleList(linear_conv(width, width, 3, stride=2) for _ in inner[1:])
        self.outputs = nn.ModuleList(linear_conv(width, width, 3) for _ in inner[1:])

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """N2 is P2, and N(i+1) = conv(P(i+1) + strided conv(Ni)), with a ReLU after each convolution."""
        finest, *coarser = self.top_down(maps)
        path = [finest]
        for x, halve, output in zip(coarser, self.halvings, self.outputs, strict=True):
            from_below = resize_like(F.relu(halve(path[-1])), x)
            path.append(F.relu(output(x + from_below)))
        return self.select(path)
