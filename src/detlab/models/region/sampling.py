"""Which object each region overlaps, and which few regions a step learns from."""

from typing import NamedTuple

import torch
from torch import Tensor

from detlab.ops.boxes import area, intersection
from detlab.structures import Regions, Targets


class Pairing(NamedTuple):
    """Each region beside the object that it overlaps most; [B, R] each."""

    overlap: Tensor  # 0 where there is none
    slots: Tensor
    may_be_background: Tensor  # a real region that does not lie mostly on a crowd


def paired(regions: Regions, targets: Targets) -> Pairing:
    boxes, objects = regions.boxes[:, :, None], targets.boxes[:, None]
    shared, own = intersection(boxes, objects), area(boxes)
    overlaps = shared / (own + area(objects) - shared) * (targets.valid[:, None] & regions.valid[..., None])
    on_crowd = ((shared > own / 2) & targets.ignore[:, None]).any(2)
    overlap, slots = overlaps.max(2)
    return Pairing(overlap, slots, regions.valid & ~on_crowd)


def balanced_sample(
    positive: Tensor, negative: Tensor, count: int, positive_share: float
) -> tuple[Tensor, Tensor]:
    """Girshick, "Fast R-CNN", 2015: of each image's [B, R], random positives up to a share of `count`, then negatives.

    Returns their indices [B, n], and which of those are real rather than padding.
    """
    keys = torch.rand(positive.shape, device=positive.device)
    quota = min(max(1, int(count * positive_share)), keys.shape[1])
    drawn = torch.zeros_like(positive).scatter_(1, torch.where(positive, keys, -1).topk(quota).indices, True)
    return highest(torch.where(drawn & positive, 1 + keys, torch.where(negative, keys, -1)), count)


def highest(priority: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The indices of each row's highest, and whether each is at least 0."""
    values, rows = priority.topk(min(count, priority.shape[1]))
    return rows, ~(values < 0)  # a NaN is taken too, so that it reaches the loss and is noticed
