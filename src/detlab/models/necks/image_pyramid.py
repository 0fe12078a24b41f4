"""The baseline of a featurised image pyramid, as SPP-Net has it (figure 1a of Lin et al.'s FPN paper)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from detlab.models.backbones.base import Backbone
from detlab.models.necks.base import projection
from detlab.models.necks.pyramid import Pyramid, coarsen
from detlab.models.necks.single import MapStride, OneMapNeck, only_level
from detlab.ops.portable import exporting
from detlab.structures import SMALLEST_SIDE, Level


class ImagePyramid(OneMapNeck, Pyramid):
    """Every level is the same map of the same backbone, for the image at another scale.

    With that map at stride 16, level 8 sees the image doubled, and level 32 sees it halved. A level whose image
    would be too small for the backbone is pooled from the one below.
    """

    def __init__(
        self, given: Sequence[Level], strides: Sequence[int], width: int, *, stride: MapStride = 16
    ) -> None:
        inner = Pyramid.reads(strides)
        super().__init__(inner, strides, width)
        self.scales = [stride / own for own in inner]
        # A backbone's batch norm needs more than one cell.
        self.smallest = max(SMALLEST_SIDE, 2 * stride)
        self.projection = projection(only_level(given, stride).channels, width)

    def extract(self, backbone: Backbone, images: Tensor, sizes: Tensor) -> list[Tensor]:
        pixels = backbone.normalise(images, sizes)
        maps: list[Tensor] = []
        for scale in self.scales:
            if maps and not exporting() and scale * min(pixels.shape[2:]) < self.smallest:
                maps.append(coarsen(maps[-1], 1))
                continue
            x = self.projection(backbone.features(_rescale(pixels, scale))[0])
            if maps and exporting():  # it has to hold both ways
                too_small = scale * torch.tensor([*pixels.shape[2:]]).min() < self.smallest
                x = torch.where(too_small, coarsen(maps[-1], 1), x)
            maps.append(x)
        return self.select(maps)


def _rescale(pixels: Tensor, scale: float) -> Tensor:
    """Shrinking averages, since sampling would alias."""
    if scale > 1:
        return F.interpolate(pixels, scale_factor=scale, mode="bilinear")
    return pixels if scale == 1 else F.avg_pool2d(pixels, round(1 / scale), ceil_mode=True)
