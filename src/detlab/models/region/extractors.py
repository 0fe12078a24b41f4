"""RoI extractors: from boxes to features of a fixed size."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torchvision import ops

from detlab.errors import MeaninglessCombination
from detlab.models.backbones.base import Backbone
from detlab.models.necks.augfpn import AdaptiveSpatialFusion
from detlab.models.necks.base import Fusion, Neck, linear_conv, projection
from detlab.ops.boxes import area
from detlab.ops.roi import Maps
from detlab.structures import Batch

CANONICAL_SIDE, CANONICAL_STRIDE = 224, 16  # a box of ImageNet's size is read where Fast R-CNN reads all

type Pool = Callable[[Tensor, Tensor], list[Tensor]]
"""Boxes [N, 4] and their images [N] -> [N, channels, *bins] for each of the extractor's `branches`."""


class Scene(NamedTuple):
    batch: Batch
    levels: Maps  # empty if nothing reads them
    backbone: Backbone
    neck: Neck


class Extractor(nn.Module):
    """`channels` is the width that the head wants, if it has a wish."""

    reads_levels: ClassVar[bool] = True
    suits_masks: ClassVar[bool] = False
    """Whether `size` alone sets how finely it keeps a region's layout."""

    def __init__(self, channels: int, bins: tuple[int, int], branches: int = 1) -> None:
        super().__init__()
        self.channels, self.bins, self.branches = channels, bins, branches

    def over(self, scene: Scene) -> Pool:
        raise NotImplementedError


class Pooling(Extractor):
    """Reads the neck's levels. A box takes the one that suits its size (FPN), or all of them.

    All go to the head under `max` (PANet's adaptive pooling), and are weighed and summed under `soft` (AugFPN). With
    several `scales` of the image, as in SPP-Net, a box takes the one that brings its area nearest 224 x 224.
    """

    def __init__(
        self,
        neck: Neck,
        channels: int | None,
        *,
        size: PositiveInt = 7,
        fusion: Fusion | Literal["auto"] = "auto",
        scales: Annotated[Sequence[PositiveFloat], Field(min_length=1)] = (1.0,),
    ) -> None:
        count, width = len(neck.levels), neck.levels[0].channels
        if count == 1 and fusion != "auto":
            raise MeaninglessCombination("roi.fusion has only one level to fuse in this model; leave it out.")
        if count > 1 and list(scales) != [1]:
            raise MeaninglessCombination(
                "roi.scales is for a model of one level, not a pyramid; leave it out."
            )
        fusion = fusion if fusion != "auto" else neck.roi_fusion if count > 1 else "level"
        super().__init__(channels or width, (size, size), count if fusion == "max" else 1)
        self.size, self.fusion, self.scales = size, fusion, list(scales)
        self.projection = projection(width, self.channels)
        self.selection = AdaptiveSpatialFusion(count, self.channels) if fusion == "soft" else None

    def read(self, maps: Maps, boxes: Tensor, images: Tensor, levels: Tensor) -> Tensor:
        raise NotImplementedError

    def over(self, scene: Scene) -> Pool:
        maps = scene.levels
        if self.scales != [1]:
            strides = [maps.strides[0] / scale for scale in self.scales]
            maps = Maps([_at_scale(scene, scale) for scale in self.scales], strides)
        return partial(
            self._fused, maps if isinstance(self.projection, nn.Identity) else self.projected(maps)
        )

    def projected(self, maps: Maps) -> Maps:
        return Maps([self.projection(x) for x in maps.maps], maps.strides)

    def _fused(self, maps: Maps, boxes: Tensor, images: Tensor) -> list[Tensor]:
        if self.fusion == "level":
            return [self.read(maps, boxes, images, self.levels_for(boxes, maps.strides))]
        each = [self.read(maps, boxes, images, torch.full_like(images, i)) for i in range(len(maps.maps))]
        return [self.selection(each)] if self.selection else each

    def levels_for(self, boxes: Tensor, strides: Sequence[float]) -> Tensor:
        if self.scales != [1]:
            return (
                (area(boxes)[:, None] * boxes.new_tensor(self.scales) ** 2 - CANONICAL_SIDE**2)
                .abs()
                .argmin(1)
            )
        octaves = (area(boxes).sqrt() * (CANONICAL_STRIDE / CANONICAL_SIDE / strides[0])).log2()
        return (octaves + 1e-6).floor().clamp(0, len(strides) - 1).long()


def _at_scale(scene: Scene, scale: float) -> Tensor:
    if scale == 1:
        return scene.levels.maps[0]
    images = F.interpolate(scene.batch.images.float(), scale_factor=scale, mode="bilinear", antialias=True)
    return scene.neck.extract(scene.backbone, images, (scene.batch.sizes * scale).long())[0]


class RoIAlign(Pooling):
    """He et al., "Mask R-CNN", 2017: nothing is rounded. torchvision's detectors lack the `half_pixel` shift."""

    suits_masks = True

    def __init__(self, neck: Neck, channels: int | None, *, half_pixel: bool = True, **options: Any) -> None:
        super().__init__(neck, channels, **options)
        self.half_pixel = half_pixel

    def read(self, maps: Maps, boxes: Tensor, images: Tensor, levels: Tensor) -> Tensor:
        return maps.align(boxes, images, levels, self.size, self.half_pixel)


class DeformablePooling(RoIAlign):
    """Dai et al., "Deformable Convolutional Networks", 2017: a first look at the region says where to move each bin."""

    GAMMA = 0.1  # the unit of a shift, in box sides
    INPUT_SCALE = 0.1  # under SGD, the hundredth of the rate at which the authors' release trains this layer

    def __init__(self, neck: Neck, channels: int | None, **options: Any) -> None:
        super().__init__(neck, channels, **options)
        self.shifts = nn.Linear(self.channels * self.size**2, 2 * self.size**2)
        for parameter in self.shifts.parameters():
            nn.init.zeros_(parameter)

    def read(self, maps: Maps, boxes: Tensor, images: Tensor, levels: Tensor) -> Tensor:
        first = super().read(maps, boxes, images, levels).permute(0, 2, 3, 1).flatten(1)
        shifts = self.GAMMA * self.shifts(self.INPUT_SCALE * first).float().unflatten(1, (*self.bins, 2))
        return maps.align(boxes, images, levels, self.size, self.half_pixel, shifts)


class RoIPool(Pooling):
    """Girshick, "Fast R-CNN", 2015: the box is rounded to whole cells, and each bin takes its maximum."""

    suits_masks = True

    def read(self, maps: Maps, boxes: Tensor, images: Tensor, levels: Tensor) -> Tensor:
        return maps.pool(_max_pool, boxes, images, levels, self.size)


def _max_pool(x: Tensor, regions: Tensor, size: int, scale: float) -> Tensor:
    """torchvision takes both corners as cells to include, so it is given the first and last cell of each box."""
    extent = torch.tensor([x.shape[3], x.shape[2]], device=x.device)
    first = (regions[:, 1:3] * scale).round().clamp(min=0).minimum(extent - 1)
    last = ((regions[:, 3:] * scale).round() - 1).maximum(first)
    return ops.roi_pool(x, torch.cat([regions[:, :1], first, last], 1), size)


class SpatialPyramidPooling(Pooling):
    """He et al., "Spatial Pyramid Pooling", 2014: maxima over a grid of `size` and over each of the `coarser` ones."""

    def __init__(
        self,
        neck: Neck,
        channels: int | None,
        *,
        size: PositiveInt = 6,
        coarser: Sequence[PositiveInt] = (3, 2, 1),
        **options: Any,
    ) -> None:
        super().__init__(neck, channels, size=size, **options)
        self.grids = [size, *coarser]
        self.bins = (sum(grid**2 for grid in self.grids), 1)

    def read(self, maps: Maps, boxes: Tensor, images: Tensor, levels: Tensor) -> Tensor:
        finest = maps.pool(_max_pool, boxes, images, levels, self.size)
        # A bin floors its start and ceils its end, so a grid that divides the finest is a maximum of its bins.
        pyramid = [
            maps.pool(_max_pool, boxes, images, levels, grid)
            if self.size % grid
            else F.max_pool2d(finest, self.size // grid)
            for grid in self.grids[1:]
        ]
        return torch.cat([x.flatten(2) for x in (finest, *pyramid)], 2)[..., None]


class PositionSensitivePooling(Pooling):
    """Dai et al., "R-FCN", 2016: each bin averages maps of its own. The paper's rounds where this can `interpolate`.

    For a head with no wish there are 10 maps a bin, as in Li et al., "Light-Head R-CNN", 2017.

    An object one cell wide puts all its bins on the same few scores, and its votes then say nothing of where it is.
    So each cell may predict `subcells` x `subcells` scores for each map.
    """

    def __init__(
        self,
        neck: Neck,
        channels: int | None,
        *,
        interpolate: bool = True,
        subcells: PositiveInt = 1,
        **options: Any,
    ) -> None:
        super().__init__(neck, channels or 10, **options)
        scores = linear_conv(neck.levels[0].channels, self.channels * (self.size * subcells) ** 2, 1)
        self.projection, self.subcells = nn.Sequential(nn.ReLU(), scores), subcells
        self.interpolate = interpolate

    def projected(self, maps: Maps) -> Maps:
        finer = [F.pixel_shuffle(self.projection(x), self.subcells) for x in maps.maps]
        return Maps(finer, [stride / self.subcells for stride in maps.strides])

    def read(self, maps: Maps, boxes: Tensor, images: Tensor, levels: Tensor) -> Tensor:
        if self.interpolate:  # it is RoIAlign on a map for each bin, which is quicker and which ONNX can hold
            by_bin = [x.unflatten(1, (self.channels, -1)).transpose(1, 2).flatten(0, 1) for x in maps.maps]
            firsts = images * self.size**2
            return Maps(by_bin, maps.strides).align(boxes, firsts, levels, self.size, image_per_bin=True)
        return maps.pool(ops.ps_roi_pool, boxes, images, levels, self.size)
