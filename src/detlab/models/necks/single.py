"""The baseline of one feature map, as Fast and Faster R-CNN have it (figure 1b of Lin et al.'s FPN paper)."""

from collections.abc import Sequence
from typing import Literal

from torch import Tensor

from detlab.errors import MeaninglessCombination
from detlab.models.backbones.base import Backbone
from detlab.models.necks.base import LevelAdapter, Neck, projection
from detlab.ops.portable import cells
from detlab.structures import Level

type MapStride = Literal[8, 16, 32]


class OneMapNeck(Neck):
    """Reads the backbone at one stride, so the backbone ends there."""

    @classmethod
    def reads(cls, strides: Sequence[int], stride: int = 16) -> list[int]:
        return [stride]


def only_level(given: Sequence[Level], stride: int) -> Level:
    if given[0].stride != stride:
        raise MeaninglessCombination(
            f"The backbone gives no map at neck.stride={stride}; its nearest is at {given[0].stride}."
        )
    return given[0]


class SingleMap(OneMapNeck):
    """A 1x1 convolution brings the map to the model's width, and every level comes from the result.

    Finer levels are bilinear enlargements of it, and coarser ones a chain of strided 3x3 convolutions.
    """

    def __init__(
        self, given: Sequence[Level], strides: Sequence[int], width: int, *, stride: MapStride = 16
    ) -> None:
        super().__init__(strides, width)
        self.projection = projection(only_level(given, stride).channels, width)
        self.adapter = LevelAdapter([Level(stride, width)], self.levels)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return self.adapter([self.projection(maps[0])])

    def extract(self, backbone: Backbone, images: Tensor, sizes: Tensor) -> list[Tensor]:
        """An enlarged map may reach several cells past the image, and those are cut off."""
        height, width = images.shape[2:]
        return [
            x[:, :, : cells(height, level.stride), : cells(width, level.stride)]
            for x, level in zip(super().extract(backbone, images, sizes), self.levels, strict=True)
        ]
