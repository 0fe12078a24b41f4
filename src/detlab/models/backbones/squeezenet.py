"""SqueezeNet 1.1 (Iandola et al., 2016), as torchvision builds it and publishes its weights. It ends at stride 16."""

from collections.abc import Sequence
from typing import Any

from torchvision import models

from detlab.models.backbones.adapted import FetchWeights
from detlab.models.backbones.staged import Stage, StagedBackbone


class SqueezeNet(StagedBackbone):
    weights = models.SqueezeNet1_1_Weights.IMAGENET1K_V1.url

    def __init__(self, strides: Sequence[int], fetch_weights: FetchWeights, **options: Any) -> None:
        layers = self.published_network().features
        stages = [
            Stage(layers[:2], 2, 64),
            Stage(layers[2:5], 4, 128),
            Stage(layers[5:8], 8, 256),
            Stage(layers[8:], 16, 512),
        ]
        super().__init__(stages, strides, fetch_weights, **options)

    def published_network(self) -> models.SqueezeNet:
        return models.SqueezeNet("1_1")
