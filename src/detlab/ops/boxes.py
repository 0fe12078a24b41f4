"""Geometry of boxes given as corners. Arguments broadcast against each other, [..., 4] each."""

import torch
from torch import Tensor


def area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(a: Tensor, b: Tensor) -> Tensor:
    # Contiguous coordinates let the broadcast vectorise.
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = (boxes.movedim(-1, 0).contiguous() for boxes in (a, b))
    width = (torch.minimum(ax2, bx2) - torch.maximum(ax1, bx1)).clamp(min=0)
    height = (torch.minimum(ay2, by2) - torch.maximum(ay1, by1)).clamp(min=0)
    return width * height


def iou(a: Tensor, b: Tensor) -> Tensor:
    """One of each pair must have an area."""
    overlap = intersection(a, b)
    return overlap / (area(a) + area(b) - overlap)


def hull(a: Tensor, b: Tensor) -> Tensor:
    """The smallest box around both."""
    return torch.cat([a[..., :2].minimum(b[..., :2]), a[..., 2:].maximum(b[..., 2:])], dim=-1)


def centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    sizes = boxes[..., 2:] - boxes[..., :2]
    return boxes[..., :2] + sizes / 2, sizes


def corners(centres: Tensor, sizes: Tensor) -> Tensor:
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)


def clip(boxes: Tensor, size: Tensor) -> Tensor:
    """Keep boxes inside an image of `size`: height, width."""
    return torch.minimum(boxes.clamp(min=0), size.flip(0).repeat(2))
