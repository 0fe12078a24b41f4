"""EfficientDet. Tan et al., "EfficientDet: Scalable and Efficient Object Detection", 2020.

The compound coefficient sets the width and the head's depth here. Through the hints in `conf/model/efficientdet.yaml`
it also sets the backbone, the input size and the BiFPN's repeats.

The authors' code has a bias before each norm, which the norm cancels. We leave those out, so D0 has 2,304 parameters
fewer than their 3,880,067 (90 classes, and no norm frozen). Norms have a momentum of 0.1 rather than 0.01, to keep
up in a short run. Anchors reach down to small objects unless `anchors=fixed`.
"""

from collections.abc import Sequence
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from detlab.models.dense.anchors import Fitting, Ratios, octave_shapes
from detlab.models.dense.coders import DeltaCoder
from detlab.models.dense.detector import DenseDetector, Match
from detlab.models.dense.heads import HeadOutputs, as_rows, output_conv
from detlab.models.dense.levels import LevelNumber, strides_of
from detlab.models.dense.priors import Priors
from detlab.models.layers import depthwise_conv, separable_conv
from detlab.models.necks.bifpn import efficientdet_norm
from detlab.models.parts import Parts
from detlab.settings import Share

# The paper's table 1. It rounds 64 x 1.35^compound and 3 + compound / 3 by hand, and D7 is D6 on larger images.
WIDTHS = (64, 88, 112, 160, 224, 288, 384, 384)
HEAD_DEPTHS = (3, 3, 3, 4, 4, 4, 5, 5)
ANCHOR_SCALES = (4, 4, 4, 4, 4, 4, 4, 5)


class SeparableTower(nn.Module):
    """Separable convolutions that every level shares, with norms that each level has to itself."""

    def __init__(self, width: int, depth: int, levels: int, bias: Tensor, per_cell: int) -> None:
        """`bias` is the initial output for one prior, and so gives the number of columns."""
        super().__init__()
        self.columns = len(bias)
        self.hidden = nn.ModuleList(separable_conv(width) for _ in range(depth))
        self.norms = nn.ModuleList(
            nn.ModuleList(efficientdet_norm(width) for _ in range(depth)) for _ in range(levels)
        )
        self.output = nn.Sequential(depthwise_conv(width), output_conv(width, bias.repeat(per_cell), size=1))

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        """[B, width, H, W] each -> [B, P, columns]."""
        outputs = []
        for x, norms in zip(levels, self.norms, strict=True):
            for conv, norm in zip(self.hidden, norms.children(), strict=True):
                x = F.silu(norm(conv(x)))
            outputs.append(self.output(x))
        return as_rows(outputs, self.columns)


class EfficientDetHead(nn.Module):
    def __init__(self, width: int, depth: int, levels: int, per_cell: int, class_bias: Tensor) -> None:
        super().__init__()
        self.classes = SeparableTower(width, depth, levels, class_bias, per_cell)
        self.boxes = SeparableTower(width, depth, levels, torch.zeros(4), per_cell)

    def forward(self, levels: Sequence[Tensor]) -> HeadOutputs:
        return HeadOutputs(self.classes(levels), self.boxes(levels))


class EfficientDet(DenseDetector):
    def normalised(self, sums: Tensor, match: Match) -> Tensor:
        return sums.sum() / (match.positive.sum() + 1)


def efficientdet(
    parts: Parts,
    *,
    compound: Annotated[int, Field(ge=0, le=7)] = 0,
    min_level: LevelNumber = 3,
    max_level: LevelNumber = 7,
    width: PositiveInt | None = None,
    depth: NonNegativeInt | None = None,
    anchors: Fitting = "auto",
    anchor_scale: PositiveFloat | None = None,
    anchor_octaves: PositiveInt = 3,
    anchor_ratios: Ratios = (0.5, 1.0, 2.0),
    score_threshold: Share = 0.01,
) -> EfficientDet:
    """A setting left at None follows `compound`."""
    width, depth = width or WIDTHS[compound], HEAD_DEPTHS[compound] if depth is None else depth
    strides = strides_of(min_level, max_level)
    backbone, neck = parts.features(strides, width)
    shapes = octave_shapes(strides, anchor_scale or ANCHOR_SCALES[compound], anchor_octaves, anchor_ratios)
    priors, class_loss = Priors(strides, shapes, anchors), parts.class_loss()
    head = EfficientDetHead(width, depth, len(strides), priors.per_cell[0], class_loss.initial_bias())
    return EfficientDet(parts, backbone, neck, head, priors, DeltaCoder(), class_loss, score_threshold)
