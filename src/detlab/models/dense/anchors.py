"""The shapes of anchors: set by hand, or fitted to the training objects."""

from collections.abc import Sequence
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

type Fitting = Literal["fixed", "auto", "kmeans"]
"""Keep the shapes as set; spread the finest level's down to the small objects; or replace all by clusters."""

type Ratios = Annotated[Sequence[PositiveFloat], Field(min_length=1)]

MOST_CLUSTERED = 20_000  # objects; more would move no anchor by a pixel


def with_ratios(sides: Tensor, ratios: Sequence[float]) -> Tensor:
    """Boxes of the area of each square [S] in each ratio of height to width, as [ratios * S, 2]."""
    stretch = torch.tensor(ratios, dtype=torch.float32).sqrt()
    return (sides.float()[None, :, None] * torch.stack([1 / stretch, stretch], dim=1)[:, None]).flatten(0, 1)


def rounded_to_corners(shapes: Tensor) -> Tensor:
    return (shapes / 2).round() * 2


def octave_shapes(
    strides: Sequence[int], scale: float, octaves: int, ratios: Sequence[float], rounded: bool = False
) -> list[Tensor]:
    """RetinaNet's: a level's smallest is `scale` strides wide, and `octaves` sizes divide the way to the next's.

    torchvision's are `rounded`, to whole sides first and then to whole corners.
    """
    growth = 2 ** (torch.arange(octaves, dtype=torch.float64) / octaves)
    if rounded:
        return [
            rounded_to_corners(with_ratios((scale * stride * growth).floor(), ratios)) for stride in strides
        ]
    return [with_ratios(scale * stride * growth, ratios) for stride in strides]


def reaching_small_objects(shapes: Tensor, stride: int, object_sizes: Tensor, octaves: float = 1) -> Tensor:
    """Spread shapes [A, 2], so that the smallest fits all but 2% of the objects, and any `octaves` above it stay.

    Shrinking the other levels too would leave each object fewer positives, and slow the learning.
    """
    sides, object_sides = shapes.prod(1).sqrt(), object_sizes.prod(1).sqrt()
    # An anchor much narrower than its stride would leave gaps that no anchor covers.
    smallest = max(1.5 * stride, float(object_sides.kthvalue(1 + len(object_sides) // 50).values))
    shrink = min(1.0, smallest / float(sides.min()))
    return shapes * shrink ** (1 - (sides / sides.min()).log2() / octaves).clamp(min=0)[:, None]


def shape_iou(a: Tensor, b: Tensor) -> Tensor:
    """The IoU of boxes that share their centre, from widths and heights [..., 2] that broadcast."""
    overlap = torch.minimum(a[..., 0], b[..., 0]) * torch.minimum(a[..., 1], b[..., 1])
    return overlap / (a[..., 0] * a[..., 1] + b[..., 0] * b[..., 1] - overlap)


def clustered(object_sizes: Tensor, count: int) -> Tensor:
    """Redmon and Farhadi, "YOLO9000", 2017: k-means at the distance 1 - IoU. [count, 2], smallest area first."""
    sizes = object_sizes.float()[object_sizes.prod(1).argsort(stable=True)]
    sizes = sizes[:: 1 + len(sizes) // MOST_CLUSTERED]
    # Neither start needs a seed, so runs that differ in theirs share their anchors. The second finds rare sizes.
    log_areas = sizes.prod(1).log()
    by_rank = ((torch.arange(count) + 0.5) * len(sizes) / count).long()
    low, high = log_areas.quantile(torch.tensor([0.02, 0.98]))
    by_area = (torch.linspace(low, high, count)[:, None] - log_areas).abs().argmin(1)
    means = max(
        (_settled(sizes, sizes[start]) for start in (by_rank, by_area)),
        key=lambda means: float(shape_iou(sizes[:, None], means).amax(1).mean()),
    )
    return means[means.prod(1).argsort(stable=True)]


def _settled(sizes: Tensor, means: Tensor) -> Tensor:
    for _ in range(100):
        nearest = shape_iou(sizes[:, None], means).argmax(1)
        before, means = (
            means,
            means.scatter_reduce(0, nearest[:, None].expand(-1, 2), sizes, "mean", include_self=False),
        )
        if torch.equal(before, means):
            break
    return means
