"""Tan et al., "EfficientDet: Scalable and Efficient Object Detection", 2020: the bidirectional pyramid.

The paper leaves resampling open, so it is as in the authors' code: each edge from a backbone map has a 1x1
convolution of its own, and a level is halved by 3x3 max pooling. Convolutions before a norm have no bias.
"""

import math
from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from detlab.models.layers import BatchNorm, resize_like, separable_conv
from detlab.models.necks.pyramid import Pyramid, strides_up_to
from detlab.ops.convolution import Conv2d
from detlab.ops.portable import pad_same
from detlab.structures import Level

type FusionMethod = Literal["fast", "softmax", "sum"]
type ActivationPlace = Literal["after", "before"]
"""The paper puts the activation after a node's convolution and norm; its code and effdet put it before."""
type Padding = Literal["centred", "same"]
"""Of the pooling. TensorFlow's `same` pads a map of even size only after its end."""


def efficientdet_norm(width: int) -> BatchNorm:
    """The paper's epsilon. Its momentum of 0.01 would leave the statistics far behind in a short run."""
    return BatchNorm(width, eps=1e-3)


def _projection(in_channels: int, width: int) -> nn.Module:
    if in_channels == width:
        return nn.Identity()
    return Conv2d(in_channels, width, 1, bias=False, norm=efficientdet_norm(width))


def _halve(x: Tensor, padding: Padding) -> Tensor:
    if padding == "same":
        return F.max_pool2d(pad_same(x, [3, 3], [2, 2], value=-math.inf), 3, stride=2)
    return F.max_pool2d(x, 3, stride=2, padding=1)


class Fusion(nn.Module):
    """A sum of maps with one learned weight each. `fast` divides their ReLUs by their sum plus 1e-4."""

    def __init__(self, inputs: int, method: FusionMethod) -> None:
        super().__init__()
        self.method = method
        self.weights = None if method == "sum" else nn.Parameter(torch.ones(inputs))

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        if self.weights is None:
            return sum(maps[1:], maps[0])
        if self.method == "softmax":
            shares = self.weights.softmax(0)
        else:
            positive = self.weights.relu()
            shares = positive / (positive.sum() + 1e-4)
        first, *others = shares.unbind()
        fused = maps[0] * first
        for x, share in zip(maps[1:], others, strict=True):
            fused = fused.addcmul_(x, share)
        return fused


class Node(nn.Module):
    """Fuses maps of any sizes and widths, at the size of the first."""

    def __init__(
        self, in_channels: Sequence[int], width: int, fusion: FusionMethod, activation: ActivationPlace
    ) -> None:
        super().__init__()
        self.activation = activation
        self.projections = nn.ModuleList(_projection(channels, width) for channels in in_channels)
        self.fusion = Fusion(len(in_channels), fusion)
        self.conv = separable_conv(width)
        self.norm = efficientdet_norm(width)

    def forward(self, *maps: Tensor) -> Tensor:
        x = self.fusion(
            [resize_like(project(x), maps[0]) for project, x in zip(self.projections, maps, strict=True)]
        )
        if self.activation == "before":
            return self.norm(self.conv(F.silu(x)))
        return F.silu(self.norm(self.conv(x)))


class BiFPNLayer(nn.Module):
    """On P3 to P7, nodes at P6 down to P3 and then at P4 up to P7. P4 to P6 take their input a second time."""

    def __init__(
        self, in_channels: Sequence[int], width: int, fusion: FusionMethod, activation: ActivationPlace
    ) -> None:
        super().__init__()
        finest, *middle, top = in_channels
        top_down, above = [], top
        for channels in reversed([finest, *middle]):
            top_down.append([channels, above])
            above = width
        bottom_up = [*([channels, width, width] for channels in middle), [top, width]]
        self.top_down = nn.ModuleList(Node(inputs, width, fusion, activation) for inputs in top_down)
        self.bottom_up = nn.ModuleList(Node(inputs, width, fusion, activation) for inputs in bottom_up)

    def forward(self, inputs: Sequence[Tensor], padding: Padding) -> list[Tensor]:
        descending = [inputs[-1]]
        for node, x in zip(self.top_down, inputs[-2::-1], strict=True):
            descending.append(node(x, descending[-1]))
        finest, *middle, _ = reversed(descending)
        outputs = [finest]
        for node, x, intermediate in zip(self.bottom_up[:-1], inputs[1:-1], middle, strict=True):
            outputs.append(node(x, intermediate, _halve(outputs[-1], padding)))
        return [*outputs, self.bottom_up[-1](inputs[-1], _halve(outputs[-1], padding))]


class BiFPN(Pyramid):
    def __init__(
        self,
        given: Sequence[Level],
        strides: Sequence[int],
        width: int,
        *,
        repeats: PositiveInt = 3,
        fusion: FusionMethod = "fast",
        activation: ActivationPlace = "after",
        padding: Padding = "centred",
    ) -> None:
        # A node joins two levels at least, even where the backbone has only one.
        inner = strides_up_to(given, max(strides[-1], 2 * given[0].stride))
        super().__init__(inner, strides, width)
        channels = [level.channels for level in given]
        self.extras, self.padding = nn.ModuleList(), padding
        while len(channels) < len(inner):
            self.extras.append(_projection(channels[-1], width))
            channels.append(width)
        self.layers = nn.ModuleList(
            BiFPNLayer([width] * len(inner) if i else channels, width, fusion, activation)
            for i in range(repeats)
        )

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        inputs = list(maps)
        for project in self.extras:
            inputs.append(_halve(project(inputs[-1]), self.padding))
        for layer in self.layers:
            inputs = layer(inputs, self.padding)
        return self.select(inputs)
