"""Darknet-19 (Redmon and Farhadi, "YOLO9000", 2017) and Darknet-53 ("YOLOv3", 2018), less their classifiers."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

from pydantic import NonNegativeFloat
from torch import Tensor, nn

from detlab.models.backbones.adapted import FetchWeights
from detlab.models.backbones.staged import Stage, StagedBackbone
from detlab.models.layers import Activation

LEAKY_SLOPE = 0.1
LEAKY: Activation = partial(nn.LeakyReLU, LEAKY_SLOPE, inplace=True)

Layers = Sequence[tuple[int, int]]
"""Convolutions in order, each as its kernel size and output channels."""


def plain_unit(
    in_channels: int, out_channels: int, size: int, stride: int = 1, activation: Activation = LEAKY
) -> nn.Sequential:
    """Convolution, batch norm and activation, in the plain layers that a backbone converts."""
    conv = nn.Conv2d(in_channels, out_channels, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels), activation())


def pooled_stages(stem: nn.Module, stride: int, channels: int, plan: Sequence[Layers]) -> list[Stage]:
    """`stride` and `channels` are the stem's. Each later stage opens by max pooling to half the size."""
    stages = [Stage(stem, stride, channels)]
    for convolutions in plan:
        layers = nn.Sequential(nn.MaxPool2d(2, ceil_mode=True))
        for size, width in convolutions:
            layers.append(plain_unit(channels, width, size))
            channels = width
        stages.append(Stage(layers, 2 * stages[-1].stride, channels))
    return stages


class Darknet19(StagedBackbone):
    """3x3 convolutions with 1x1 ones between them that halve the width. The 19th is the classifier."""

    def __init__(self, strides: Sequence[int], fetch_weights: FetchWeights, **options: Any) -> None:
        plan = [
            [(3, width), *[(1, width // 2), (3, width)] * pairs]
            for width, pairs in ((64, 0), (128, 1), (256, 1), (512, 2), (1024, 2))
        ]
        super().__init__(pooled_stages(plain_unit(3, 32, 3), 1, 32, plan), strides, fetch_weights, **options)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Darknet53(StagedBackbone):
    """Residual blocks between strided convolutions. The 53rd layer is the classifier.

    timm trained the ImageNet weights with a leaky slope of 0.01, so `auto` is that with them, and the paper's
    0.1 without.
    """

    weights = "darknet53.c2ns_in1k"

    def __init__(
        self,
        strides: Sequence[int],
        fetch_weights: FetchWeights,
        *,
        leaky_slope: NonNegativeFloat | Literal["auto"] = "auto",
        **options: Any,
    ) -> None:
        if leaky_slope == "auto":
            leaky_slope = 0.01 if options.get("pretrained", "auto") else LEAKY_SLOPE
        unit = partial(plain_unit, activation=partial(nn.LeakyReLU, leaky_slope, inplace=True))
        stages = [Stage(unit(3, 32, 3), 1, 32)]
        for depth in (1, 2, 8, 8, 4):
            half, width = stages[-1].channels, 2 * stages[-1].channels
            blocks = (Residual(unit(width, half, 1), unit(half, width, 3)) for _ in range(depth))
            stages.append(
                Stage(nn.Sequential(unit(half, width, 3, 2), *blocks), 2 * stages[-1].stride, width)
            )
        super().__init__(stages, strides, fetch_weights, **options)
