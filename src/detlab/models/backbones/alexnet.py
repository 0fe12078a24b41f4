"""AlexNet (Krizhevsky et al., 2012) and ZFNet (Zeiler and Fergus, 2014), down to pool5.

AlexNet has the widths of Krizhevsky's one-tower version of 2014, for which torchvision publishes weights. Neither
has local response normalisation. Every layer is padded, as in SPP-Net and Faster R-CNN, so that a map is the
image's size over its stride.
"""

from collections.abc import Sequence
from typing import Any

from torch import nn
from torchvision import models

from detlab.models.backbones.adapted import FetchWeights
from detlab.models.backbones.staged import Stage, StagedBackbone, conv_relu


class AlexNet(StagedBackbone):
    weights = models.AlexNet_Weights.IMAGENET1K_V1.url
    connected_layers = ("classifier.1", "classifier.4")

    def __init__(self, strides: Sequence[int], fetch_weights: FetchWeights, **options: Any) -> None:
        stages = [
            Stage(conv_relu(3, 64, 11, stride=4), 4, 64),
            Stage(nn.Sequential(_pool(), *conv_relu(64, 192, 5)), 8, 192),
            *_last_stages(192, conv4_width=256),
        ]
        super().__init__(stages, strides, fetch_weights, **options)

    def published_network(self) -> nn.Module:
        return models.AlexNet()


class ZFNet(StagedBackbone):
    def __init__(self, strides: Sequence[int], fetch_weights: FetchWeights, **options: Any) -> None:
        stages = [
            Stage(nn.Sequential(*conv_relu(3, 96, 7, stride=2), _pool()), 4, 96),
            Stage(conv_relu(96, 256, 5, stride=2), 8, 256),
            *_last_stages(256, conv4_width=384),
        ]
        super().__init__(stages, strides, fetch_weights, **options)


def _last_stages(channels: int, conv4_width: int) -> list[Stage]:
    convs = (*conv_relu(channels, 384, 3), *conv_relu(384, conv4_width, 3), *conv_relu(conv4_width, 256, 3))
    return [Stage(nn.Sequential(_pool(), *convs), 16, 256), Stage(_pool(), 32, 256)]


def _pool() -> nn.Module:
    return nn.MaxPool2d(3, 2, 1)
