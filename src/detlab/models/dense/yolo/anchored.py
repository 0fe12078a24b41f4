"""The network of every YOLO from the second on: anchors, and one 1x1 convolution on each level."""

import math
from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from detlab.errors import DetlabError
from detlab.models.dense.anchors import Fitting
from detlab.models.dense.coders import Coder
from detlab.models.dense.heads import HeadOutputs, as_rows, output_conv
from detlab.models.dense.priors import Priors
from detlab.models.dense.yolo.base import Network
from detlab.models.parts import Parts
from detlab.structures import Level

type AnchorSizes = Annotated[Sequence[tuple[PositiveFloat, PositiveFloat]], Field(min_length=1)]
"""Widths and heights in pixels, the finest level's first. With `anchors=kmeans` only their number counts."""

OBJECTS_PER_PIXEL = 8 / 640**2  # about COCO's; it sets the objectness that each level starts with


class AnchorHead(nn.Module):
    """Each anchor has four offsets, an objectness and the classes' logits."""

    def __init__(self, levels: Sequence[Level], per_cell: int, class_bias: Tensor) -> None:
        super().__init__()
        self.columns = 5 + len(class_bias)
        self.outputs = nn.ModuleList()
        for stride, channels in levels:
            box_bias = torch.tensor([0, 0, 0, 0, math.log(OBJECTS_PER_PIXEL * stride**2)])
            bias = torch.cat([box_bias, class_bias]).repeat(per_cell)
            self.outputs.append(output_conv(channels, bias, size=1, std=0.2 / channels**0.5))

    def forward(self, levels: Sequence[Tensor]) -> HeadOutputs:
        rows = as_rows([conv(x) for conv, x in zip(self.outputs, levels, strict=True)], self.columns)
        offsets, objectness, logits = rows.split([4, 1, self.columns - 5], dim=-1)
        return HeadOutputs(logits, offsets, objectness.squeeze(-1))


def anchored_network(
    parts: Parts, strides: Sequence[int], width: int, fitting: Fitting, sizes: AnchorSizes, coder: Coder
) -> Network:
    per_cell, spare = divmod(len(sizes), len(strides))
    if spare:
        raise DetlabError(
            f"model.anchor_sizes has {len(sizes)} anchors; give the same number to each of the {len(strides)} levels."
        )
    backbone, neck = parts.features(strides, width, any_width=True)
    priors = Priors(strides, torch.tensor(sizes).split(per_cell), fitting)
    class_loss = parts.class_loss(background=False)
    head = AnchorHead(neck.levels, per_cell, class_loss.initial_bias())
    return backbone, neck, head, priors, coder, class_loss
