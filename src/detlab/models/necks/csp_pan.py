"""YOLOv5's neck: spatial pyramid pooling, then PANet's two paths made of cross-stage partial blocks.

The bottom-up path ends at the model's coarsest level.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor, nn

from detlab.models.backbones.cspdarknet import CrossStagePartial, scaled_depth
from detlab.models.layers import conv_norm_act, resize_like
from detlab.models.necks.pyramid import Pyramid
from detlab.models.necks.widening import WideningNeck
from detlab.structures import Level

_unit = partial(conv_norm_act, activation=partial(nn.SiLU, inplace=True))


class PyramidPooling(nn.Module):
    """The map beside its maxima over 5x5, 9x9 and 13x13 cells, which are one 5x5 pooling repeated."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.narrow = _unit(in_channels, out_channels // 2, 1)
        self.merge = _unit(4 * (out_channels // 2), out_channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        pooled = [self.narrow(x)]
        for _ in range(3):
            pooled.append(F.max_pool2d(pooled[-1], 5, stride=1, padding=2))
        return self.merge(torch.cat(pooled, dim=1))


class CSPPAN(WideningNeck):
    def __init__(
        self,
        given: Sequence[Level],
        strides: Sequence[int],
        width: int,
        *,
        depth_multiple: PositiveFloat = 0.33,
    ) -> None:
        super().__init__(given, strides, width)
        block = partial(CrossStagePartial, _unit, depth=scaled_depth(3, depth_multiple), residual=False)
        steps = list(pairwise(self.widths))  # entry i of each list below joins levels i and i + 1
        self.pooling = PyramidPooling(given[-1].channels, self.widths[-1])
        self.narrowings = nn.ModuleList(_unit(above, below, 1) for below, above in steps)
        self.top_down = nn.ModuleList(
            block(below + given[i].channels, below) for i, (below, _) in enumerate(steps)
        )
        steps = steps[: self.kept[-1]]
        self.halvings = nn.ModuleList(_unit(below, below, 3, 2) for below, _ in steps)
        self.bottom_up = nn.ModuleList(block(2 * below, above) for below, above in steps)

    @classmethod
    def reads(cls, strides: Sequence[int]) -> list[int]:
        return Pyramid.reads(strides)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        x = self.pooling(maps[-1])
        narrowed = {}
        for i in reversed(range(len(maps) - 1)):
            narrowed[i] = self.narrowings[i](x)
            x = self.top_down[i](torch.cat([resize_like(narrowed[i], maps[i]), maps[i]], dim=1))
        outputs = [x]
        for i, (halve, merge) in enumerate(zip(self.halvings, self.bottom_up, strict=True)):
            below = resize_like(halve(outputs[-1]), narrowed[i])
            outputs.append(merge(torch.cat([below, narrowed[i]], dim=1)))
        return self.complete(outputs[self.kept.start :])
