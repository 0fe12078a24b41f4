"""Assigners: which object, if any, each prior learns."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from detlab.ops.boxes import area, intersection
from detlab.structures import Targets


@dataclass(frozen=True)
class Assignment:
    objects: Tensor  # [B, P] a slot of the targets; meaningless where not `positive`
    positive: Tensor  # [B, P]
    weights: Tensor  # [B, P] of the classification loss; 0 for a prior that is neither object nor background


class Assigner(Protocol):
    def __call__(self, priors: Tensor, targets: Targets) -> Assignment: ...


@dataclass(frozen=True)
class IoUAssigner:
    """Ren et al., "Faster R-CNN", 2015: a prior learns the object that it overlaps most, if that is enough.

    The priors that overlap an object most are positive whatever the overlap, so that no object goes without.
    """

    positive_iou: float
    negative_iou: float

    def __call__(self, priors: Tensor, targets: Targets) -> Assignment:
        images, slots = targets.valid.shape
        best = priors.new_full((images, len(priors)), -1)
        objects = torch.zeros_like(best, dtype=torch.int64)
        rescued = torch.zeros_like(best, dtype=torch.bool)
        in_ignored_region = torch.zeros_like(rescued)
        prior_areas = area(priors)
        # A few objects at a time: 8 images x 100 objects x 200,000 priors would be 640 MB a tensor.
        step = max(1, (2**20 if priors.is_cpu else 2**25) // best.numel())
        for start in range(0, slots, step):
            boxes, valid, ignore = (
                t[:, start : start + step, None] for t in (targets.boxes, targets.valid, targets.ignore)
            )
            overlap = intersection(boxes, priors)
            iou = torch.where(valid, overlap / (area(boxes) + prior_areas - overlap), -1)
            highest = iou.amax(2, keepdim=True)
            rescued |= (iou == torch.where(highest > 0, highest, 2)).any(1)
            in_ignored_region |= (ignore & (overlap > prior_areas / 2)).any(1)
            value, slot = iou.max(1)
            objects = torch.where(value > best, slot + start, objects)
            best = torch.maximum(best, value)
        positive = (best >= self.positive_iou) | rescued
        negative = (best < self.negative_iou) & ~in_ignored_region
        return Assignment(objects, positive, (positive | negative).float())
