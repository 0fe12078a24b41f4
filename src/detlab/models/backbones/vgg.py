"""VGG-16 and VGG-19 (Simonyan and Zisserman, 2015), with torchvision's ImageNet weights.

The levels are each block's last convolution (conv4_3 at stride 8), and pool5 at stride 32. With `atrous_fc`, it
is SSD's version (Liu et al., 2016): pool3 rounds up, pool5 keeps the stride at 16, and fc6 and fc7 follow as
convolutions that start from a subsample of the classifier's weights.
"""

from collections.abc import Sequence
from typing import Any, Literal

from torch import Tensor, nn

from detlab.models.backbones.adapted import FetchWeights
from detlab.models.backbones.staged import Stage, StagedBackbone, conv_relu

WIDTHS = (64, 128, 256, 512, 512)
CONVOLUTIONS = {16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}
FC_WIDTH = 1024


class VGG(StagedBackbone):
    connected_layers = ("pre_logits.fc1", "pre_logits.fc2")

    def __init__(
        self,
        strides: Sequence[int],
        fetch_weights: FetchWeights,
        *,
        depth: Literal[16, 19] = 16,
        atrous_fc: bool = False,
        **options: Any,
    ) -> None:
        stages, channels = [], 3
        for block, (width, count) in enumerate(zip(WIDTHS, CONVOLUTIONS[depth], strict=True)):
            layers: list[nn.Module] = [nn.MaxPool2d(2, ceil_mode=atrous_fc and block == 3)] if block else []
            for _ in range(count):
                layers += conv_relu(channels, width, 3)
                channels = width
            stages.append(Stage(nn.Sequential(*layers), 2**block, width))
        if atrous_fc:
            fc6, fc7 = conv_relu(channels, FC_WIDTH, 3, dilation=6), conv_relu(FC_WIDTH, FC_WIDTH, 1)
            stages.append(Stage(nn.Sequential(nn.MaxPool2d(3, 1, 1), *fc6, *fc7), 16, FC_WIDTH))
        else:
            stages.append(Stage(nn.MaxPool2d(2), 32, channels))
        self.weights = f"vgg{depth}.tv_in1k"
        super().__init__(stages, strides, fetch_weights, **options)

    def fit_published(self, published: dict[str, Tensor]) -> dict[str, Tensor]:
        """Every fourth of the 4,096 units, and every third tap of fc6's 7x7."""
        return published | {
            "pre_logits.fc1.weight": published["pre_logits.fc1.weight"][::4, :, ::3, ::3],
            "pre_logits.fc1.bias": published["pre_logits.fc1.bias"][::4],
            "pre_logits.fc2.weight": published["pre_logits.fc2.weight"][::4, ::4],
            "pre_logits.fc2.bias": published["pre_logits.fc2.bias"][::4],
        }
