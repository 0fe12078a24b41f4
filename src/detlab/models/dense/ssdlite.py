"""SSDLite. Sandler et al., "MobileNetV2", 2018: SSD from stride 16 on, with separable convolutions throughout."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from detlab.models.dense.anchors import Fitting
from detlab.models.dense.coders import DeltaCoder
from detlab.models.dense.detector import DenseDetector
from detlab.models.dense.heads import output_conv
from detlab.models.dense.ssd import Aspects, MultiBoxHead, default_priors
from detlab.models.layers import conv_norm_act
from detlab.models.parts import Parts
from detlab.settings import Share

DESIGN_SIZE, FINEST_STRIDE = 320, 16


def separable_predictor(channels: int, bias: Tensor) -> nn.Module:
    depthwise = conv_norm_act(channels, channels, 3, activation=nn.ReLU6, groups=channels)
    return nn.Sequential(depthwise, output_conv(channels, bias, size=1, std=0.3 / channels**0.5))


def ssdlite(
    parts: Parts,
    *,
    width: PositiveInt = 256,
    anchors: Fitting = "auto",
    anchor_sizes: Sequence[PositiveFloat] = (0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 1.0),
    anchor_aspects: Annotated[Aspects, Field(min_length=1)] = ((2, 3),) * 6,
    clip_anchors: bool = True,
    score_threshold: Share = 0.01,
) -> DenseDetector:
    priors = default_priors(FINEST_STRIDE, DESIGN_SIZE, anchors, anchor_sizes, anchor_aspects, clip_anchors)
    backbone, neck = parts.features(priors.strides, width, any_width=True)
    class_loss = parts.class_loss()
    head = MultiBoxHead(neck.levels, priors.per_cell, class_loss.initial_bias(), separable_predictor)
    return DenseDetector(
        parts, backbone, neck, head, priors, DeltaCoder(0.1, 0.2), class_loss, score_threshold
    )
