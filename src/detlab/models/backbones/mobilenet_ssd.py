"""MobileNetV3-Large as SSDLite reads it (Howard et al., "Searching for MobileNetV3", 2019, section 6.3).

Its level at stride 16 is the expansion inside the block that halves the map, which is six times as wide as the
stage's output. The paper's `reduced_tail` halves the widths after that, and has no ImageNet weights.
"""

from collections.abc import Sequence
from typing import Any

from torch import nn
from torchvision.models import mobilenet_v3_large

from detlab.models.backbones.adapted import FetchWeights
from detlab.models.backbones.staged import Stage, StagedBackbone


class MobileNetSSD(StagedBackbone):
    def __init__(
        self,
        strides: Sequence[int],
        fetch_weights: FetchWeights,
        *,
        reduced_tail: bool = False,
        **options: Any,
    ) -> None:
        layers = mobilenet_v3_large(reduced_tail=reduced_tail, norm_layer=nn.BatchNorm2d).features
        expansion, *rest = layers[13].block
        stages = [
            Stage(layers[:2], 2, 16),
            Stage(layers[2:4], 4, 24),
            Stage(layers[4:7], 8, 40),
            Stage(nn.Sequential(*layers[7:13], expansion), 16, expansion.out_channels),
            Stage(nn.Sequential(nn.Sequential(*rest), *layers[14:]), 32, layers[-1].out_channels),
        ]
        stages = [stage._replace(layers=nn.Sequential(*stage.layers.children())) for stage in stages]
        self.weights = None if reduced_tail else "mobilenetv3_large_100.ra_in1k"
        super().__init__(stages, strides, fetch_weights, **options)
