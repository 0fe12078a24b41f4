"""ResNet-D (He et al., "Bag of Tricks", 2019) as RT-DETR has it: every stage begins with a projection shortcut.

The ImageNet networks of depth 18 and 34 lack that of their first stage, so it starts as the identity.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from torch import nn

from detlab.models.backbones.adapted import AdaptedBackbone, FetchWeights
from detlab.models.backbones.timm import timm_classifier

STEM_WIDTH = 64


class ResNetVD(AdaptedBackbone):
    def __init__(
        self,
        strides: Sequence[int],
        fetch_weights: FetchWeights,
        *,
        depth: Literal[18, 34, 50, 101] = 18,
        **options: Any,
    ) -> None:
        classifier = timm_classifier(f"resnet{depth}d.ra2_in1k")

        def build(stages: int, weights: Path | None) -> nn.Module:
            network: Any = classifier.build(stages, weights)
            if stages > 1 and network.layer1[0].downsample is None:
                conv = nn.Conv2d(STEM_WIDTH, STEM_WIDTH, 1, bias=False)
                nn.init.dirac_(conv.weight)
                network.layer1[0].downsample = nn.Sequential(nn.Identity(), conv, nn.BatchNorm2d(STEM_WIDTH))
            return network

        super().__init__(classifier._replace(build=build), strides, fetch_weights, **options)
