"""GoogLeNet (Szegedy et al., 2015), as torchvision builds it and publishes its weights.

That version has batch norms, and 3x3 convolutions in the branches where the paper has 5x5.
"""

from collections.abc import Sequence
from typing import Any

from torch import nn
from torchvision import models

from detlab.models.backbones.adapted import FetchWeights
from detlab.models.backbones.staged import Stage, StagedBackbone
from detlab.structures import Level

STAGES = {
    Level(2, 64): ["conv1"],
    Level(4, 192): ["maxpool1", "conv2", "conv3"],
    Level(8, 480): ["maxpool2", "inception3a", "inception3b"],
    Level(16, 832): ["maxpool3", *(f"inception4{letter}" for letter in "abcde")],
    Level(32, 1024): ["maxpool4", "inception5a", "inception5b"],
}


class GoogLeNet(StagedBackbone):
    weights = models.GoogLeNet_Weights.IMAGENET1K_V1.url
    # These weights expect pixels in [-1, 1], which torchvision's `transform_input` otherwise sees to.
    pixel_mean = pixel_std = (0.5, 0.5, 0.5)

    def __init__(self, strides: Sequence[int], fetch_weights: FetchWeights, **options: Any) -> None:
        network = self.published_network()
        stages = [
            Stage(nn.Sequential(*map(network.get_submodule, names)), level.stride, level.channels)
            for level, names in STAGES.items()
        ]
        super().__init__(stages, strides, fetch_weights, **options)

    def published_network(self) -> nn.Module:
        return models.GoogLeNet(aux_logits=False, init_weights=False)
