"""YOLOv5's backbone: Darknet with cross-stage partial blocks (Wang et al., "CSPNet", 2020).

The spatial pyramid pooling that ends it in YOLOv5 opens the `csp_pan` neck here, so any backbone gets it.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from detlab.models.backbones.adapted import FetchWeights
from detlab.models.backbones.darknet import Residual, plain_unit
from detlab.models.backbones.staged import Stage, StagedBackbone


def scaled_depth(blocks: int, multiple: float) -> int:
    return max(1, round(blocks * multiple))


class CrossStagePartial(nn.Module):
    """Half of the channels pass through `depth` bottlenecks, and the other half goes around them."""

    def __init__(
        self, unit: Callable[..., nn.Module], in_channels: int, out_channels: int, depth: int, residual: bool
    ) -> None:
        """`unit(in_channels, out_channels, size)` makes a convolution with its norm and activation."""
        super().__init__()
        half = max(1, out_channels // 2)
        bottleneck = Residual if residual else nn.Sequential
        self.through = nn.Sequential(
            unit(in_channels, half, 1),
            *(bottleneck(unit(half, half, 1), unit(half, half, 3)) for _ in range(depth)),
        )
        self.around = unit(in_channels, half, 1)
        self.merge = unit(2 * half, out_channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.merge(torch.cat([self.through(x), self.around(x)], dim=1))


class CSPDarknet(StagedBackbone):
    """The multiples scale size l; the defaults are size s."""

    def __init__(
        self,
        strides: Sequence[int],
        fetch_weights: FetchWeights,
        *,
        depth_multiple: PositiveFloat = 0.33,
        width_multiple: PositiveFloat = 0.5,
        **options: Any,
    ) -> None:
        unit = partial(plain_unit, activation=partial(nn.SiLU, inplace=True))
        stem, *widths = (8 * math.ceil(full * width_multiple / 8) for full in (64, 128, 256, 512, 1024))
        stages = [Stage(unit(3, stem, 6, 2), 2, stem)]
        for width, blocks in zip(widths, (3, 6, 9, 3), strict=True):
            layers = nn.Sequential(
                unit(stages[-1].channels, width, 3, 2),
                CrossStagePartial(unit, width, width, scaled_depth(blocks, depth_multiple), residual=True),
            )
            stages.append(Stage(layers, 2 * stages[-1].stride, width))
        super().__init__(stages, strides, fetch_weights, **options)
