"""R-CNN's extractor (Girshick et al., 2014): each region is cut out, warped square and shown to the network."""

from functools import partial
from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor
from torchvision.ops import roi_align

from detlab.models.necks.base import Neck, projection
from detlab.models.region.extractors import Extractor, Pool, Scene
from detlab.ops.boxes import centres_and_sizes, corners
from detlab.ops.roi import SAMPLES

PIXELS_AT_ONCE = 2**19  # when nothing is learned; 2,000 warps of 227 px would need gigabytes a layer


class WarpedCrops(Extractor):
    """A warp is `side` pixels wide, with the share `context` of that around the box on every side.

    The network's maps are max-pooled to `size`, by default the coarsest's own, and summed.
    """

    reads_levels = False

    def __init__(
        self,
        neck: Neck,
        channels: int | None,
        *,
        side: Annotated[int, Field(ge=32)] = 64,
        context: Annotated[float, Field(ge=0, lt=0.5)] = 16 / 227,
        size: PositiveInt | Literal["auto"] = "auto",
    ) -> None:
        stride, width = neck.levels[-1]
        size = -(-side // stride) if size == "auto" else size
        super().__init__(channels or width, (size, size))
        self.side, self.context, self.projection = side, context, projection(width, self.channels)

    def over(self, scene: Scene) -> Pool:
        pixels = scene.backbone.normalise(scene.batch.images, scene.batch.sizes).contiguous()
        return partial(self._features, scene, pixels)

    def warps(self, pixels: Tensor, boxes: Tensor, images: Tensor) -> Tensor:
        """[N, 3, side, side]. Beyond the image is zero, which in normalised `pixels` is the mean colour."""
        centres, sizes = centres_and_sizes(boxes)
        regions = torch.cat([images[:, None], corners(centres, sizes / (1 - 2 * self.context))], 1)
        return roi_align(pixels, regions, self.side, sampling_ratio=SAMPLES, aligned=True)

    def _features(self, scene: Scene, pixels: Tensor, boxes: Tensor, images: Tensor) -> list[Tensor]:
        backbone, features = scene.backbone, []
        step = len(boxes) if torch.is_grad_enabled() else max(1, PIXELS_AT_ONCE // self.side**2)
        for own_boxes, own_images in zip(boxes.split(step), images.split(step), strict=True):
            warps = self.warps(pixels, own_boxes, own_images) * backbone.std + backbone.mean
            maps = scene.neck.extract(backbone, warps, images.new_full((len(warps), 2), self.side))
            features.append(torch.stack([F.adaptive_max_pool2d(x, self.bins) for x in maps]).sum(0))
        return [self.projection(torch.cat(features))]
