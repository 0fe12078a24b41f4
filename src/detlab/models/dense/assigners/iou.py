"""Ren et al., "Faster R-CNN", 2015: a prior learns the object that it overlaps most, if that is enough."""

from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from detlab.errors import DetlabError
from detlab.models.dense.assigners.base import Assigner, Assignment, Guesses, Objects, best_objects
from detlab.models.dense.priors import Grid
from detlab.ops.boxes import iou
from detlab.settings import Share
from detlab.structures import Targets


class IoUAssigner(Assigner):
    """The prior that overlaps an object most is positive whatever the overlap, so that no object goes without.

    In Faster R-CNN and RetinaNet it is only `kept`, for whichever object suits it best, and so is any that ties
    with it. In SSD it is `claimed` by that object.

    A small object reaches the threshold at a prior or two, and a large one at dozens, so the small are learned
    last. `min_priors` extends the rule to each object's best few, after Zhang et al., "S3FD", 2017.
    """

    def __init__(
        self,
        *,
        positive_iou: Annotated[float, Field(gt=0, le=1)] = 0.5,
        negative_iou: Share = 0.4,
        best_prior: Literal["kept", "claimed"] = "kept",
        min_priors: PositiveInt = 1,
    ) -> None:
        if negative_iou > positive_iou:
            raise DetlabError(
                f"assigner.negative_iou={negative_iou} lies above assigner.positive_iou; lower it."
            )
        self.positive_iou, self.negative_iou, self.claims = (
            positive_iou,
            negative_iou,
            best_prior == "claimed",
        )

        self.min_priors = min_priors

    def __call__(self, grid: Grid, targets: Targets, guesses: Guesses) -> Assignment:
        priors = grid.boxes
        kept = torch.zeros(len(targets.valid), len(priors), dtype=torch.bool, device=priors.device)

        def fitness(objects: Objects) -> Tensor:
            overlaps = iou(objects.boxes, priors)
            few = min(self.min_priors, len(priors))
            top, closest = overlaps.topk(few) if few > 1 else overlaps.max(2, keepdim=True)  # the quicker
            # Beyond an object's best prior, one with under half its overlap would see too little of it.
            usable = objects.valid & (top > 0) & (top >= top[..., :1] / 2)
            if self.claims:  # an object's very best outbids another's next best
                return overlaps.scatter_add_(2, closest, usable.float() + (usable & (top == top[..., :1])))
            kept.logical_or_((overlaps >= torch.where(usable, top, 2).amin(2, keepdim=True)).any(1))
            return overlaps

        best, slots = best_objects(grid, targets, fitness)
        return Assignment(slots, (best >= self.positive_iou) | kept, ignored=best >= self.negative_iou)
