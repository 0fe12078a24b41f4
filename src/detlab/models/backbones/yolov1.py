"""The networks of Redmon et al., "You Only Look Once", 2016, down to stride 32.

The layers that the paper adds for detection belong to the model's head. Every convolution has a batch norm,
as in Darknet's later files and unlike the paper: no ImageNet weights load here, and 20 plain layers hardly
train without either.
"""

from collections.abc import Sequence
from typing import Any

from detlab.models.backbones.adapted import FetchWeights
from detlab.models.backbones.darknet import plain_unit, pooled_stages
from detlab.models.backbones.staged import StagedBackbone


class YOLOv1Network(StagedBackbone):
    """The first 20 of the 24 convolutions, which the paper trains on ImageNet."""

    def __init__(self, strides: Sequence[int], fetch_weights: FetchWeights, **options: Any) -> None:
        plan = [
            [(3, 192)],
            [(1, 128), (3, 256), (1, 256), (3, 512)],
            [(1, 256), (3, 512)] * 4 + [(1, 512), (3, 1024)],
            [(1, 512), (3, 1024)] * 2,
        ]
        stages = pooled_stages(plain_unit(3, 64, 7, stride=2), 2, 64, plan)
        super().__init__(stages, strides, fetch_weights, **options)


class FastYOLONetwork(StagedBackbone):
    """The first 6 of the 9 convolutions."""

    def __init__(self, strides: Sequence[int], fetch_weights: FetchWeights, **options: Any) -> None:
        plan = [[(3, width)] for width in (32, 64, 128, 256, 512)]
        super().__init__(pooled_stages(plain_unit(3, 16, 3), 1, 16, plan), strides, fetch_weights, **options)
