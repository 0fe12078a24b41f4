"""SSD. Liu et al., "SSD: Single Shot MultiBox Detector", 2016, in the authors' later and stronger release.

Its anchors are shares of the input, so they scale with `data.size`. We depart in defaults that the experiments set
back: small objects get smaller anchors and more of them. An image without objects still gives its hardest negatives.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from detlab.errors import DetlabError
from detlab.models.dense.anchors import Fitting, with_ratios
from detlab.models.dense.coders import DeltaCoder
from detlab.models.dense.detector import DenseDetector
from detlab.models.dense.heads import HeadOutputs, as_rows, output_conv
from detlab.models.dense.priors import Priors
from detlab.models.parts import Parts
from detlab.settings import Share
from detlab.structures import Level

DESIGN_SIZE = 300
Aspects = Sequence[Sequence[Annotated[float, Field(gt=1)]]]


def plain_predictor(channels: int, bias: Tensor) -> nn.Module:
    return output_conv(channels, bias, std=0.1 / channels**0.5)


class MultiBoxHead(nn.Module):
    """One predictor for classes and one for boxes on each level, with nothing shared."""

    def __init__(
        self,
        levels: Sequence[Level],
        per_cell: Sequence[int],
        class_bias: Tensor,
        predictor: Callable[[int, Tensor], nn.Module] = plain_predictor,
    ) -> None:
        super().__init__()
        self.columns = len(class_bias)
        self.classes, self.boxes = (
            nn.ModuleList(
                predictor(level.channels, bias.repeat(count))
                for level, count in zip(levels, per_cell, strict=True)
            )
            for bias in (class_bias, torch.zeros(4))
        )

    def forward(self, levels: Sequence[Tensor]) -> HeadOutputs:
        logits, offsets = (
            [conv(x) for conv, x in zip(convs, levels, strict=True)] for convs in (self.classes, self.boxes)
        )
        return HeadOutputs(as_rows(logits, self.columns), as_rows(offsets, 4))


def default_boxes(sizes: Sequence[float], aspects: Aspects) -> list[Tensor]:
    """Each level's square, a square between its size and the next level's, and each aspect both ways round."""
    levels = []
    for (size, following), own in zip(pairwise(sizes), aspects, strict=True):
        squares = with_ratios(torch.tensor([size, (size * following) ** 0.5]), [1])
        oblongs = with_ratios(torch.tensor([size]), [ratio for a in own for ratio in (1 / a, a)])
        levels.append(torch.cat([squares, oblongs]))
    return levels


def default_priors(
    finest: int, design_size: int, fitting: Fitting, sizes: Sequence[float], aspects: Aspects, clip: bool
) -> Priors:
    """On as many levels as there are lists of `aspects`, from the stride `finest` on."""
    if len(sizes) != len(aspects) + 1:
        raise DetlabError(
            f"model.anchor_aspects has {len(aspects)} levels, so model.anchor_sizes needs one size more than "
            f"that, not {len(sizes)}."
        )
    strides = [finest << level for level in range(len(aspects))]
    shapes = [
        design_size * (shares.clamp(max=1) if clip else shares) for shares in default_boxes(sizes, aspects)
    ]
    # SSD300's last maps come from unpadded convolutions, and their cells lie 100 and 300 px apart.
    return Priors(strides, shapes, fitting, design_size=design_size, spread_from=128)


def ssd(
    parts: Parts,
    *,
    width: PositiveInt = 256,
    anchors: Fitting = "auto",
    anchor_sizes: Sequence[PositiveFloat] = (0.1, 0.2, 0.37, 0.54, 0.71, 0.88, 1.05),
    anchor_aspects: Annotated[Aspects, Field(min_length=1)] = ((2,), (2, 3), (2, 3), (2, 3), (2,), (2,)),
    clip_anchors: bool = False,
    score_threshold: Share = 0.01,
) -> DenseDetector:
    """`anchor_aspects` has a list for each level, from stride 8 on. torchvision has `clip_anchors`, to the input."""
    priors = default_priors(8, DESIGN_SIZE, anchors, anchor_sizes, anchor_aspects, clip_anchors)
    backbone, neck = parts.features(priors.strides, width, any_width=True)
    class_loss = parts.class_loss()
    head = MultiBoxHead(neck.levels, priors.per_cell, class_loss.initial_bias())
    return DenseDetector(
        parts, backbone, neck, head, priors, DeltaCoder(0.1, 0.2), class_loss, score_threshold
    )
