"""Ren et al., "Faster R-CNN", 2015: a prior learns the object that it overlaps most, if that is enough."""

from typing import Annotated, Literal

import torch
from pydantic import Field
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
    """

    def __init__(
        self,
        *,
        positive_iou: Annotated[float, Field(gt=0, le=1)] = 0.5,
        negative_iou: Share = 0.4,
        best_prior: Literal["kept", "claimed"] = "kept",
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

    def __call__(self, grid: Grid, targets: Targets, guesses: Guesses) -> Assignment:
        priors = grid.boxes
        kept = torch.zeros(len(targets.valid), len(priors), dtype=torch.bool, device=priors.device)

        def fitness(objects: Objects) -> Tensor:
            overlaps = iou(objects.boxes, priors)
            if self.claims:
                highest, prior = overlaps.max(2, keepdim=True)
                return overlaps.scatter_add_(2, prior, (highest > 0).float())
            highest = overlaps.amax(2, keepdim=True)
            kept.logical_or_((overlaps == torch.where(objects.valid & (highest > 0), highest, 2)).any(1))
            return overlaps

        best, slots = best_objects(grid, targets, fitness)
        return Assignment(slots, (best >= self.positive_iou) | kept, ignored=best >= self.negative_iou)
