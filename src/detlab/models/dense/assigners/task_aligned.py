"""Feng et al., "TOOD", 2021: an object is learned by the priors inside it that predict it best already.

Alignment is score^alpha x IoU^beta. Scaled so that an object's highest equals its best IoU, it is also the score that
a loss with a quality target aims at. We do not start with some epochs of ATSS, as the authors' code does.
"""

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from detlab.models.dense.assigners.base import (
    Assigner,
    Assignment,
    Guesses,
    Objects,
    at_slots,
    best_objects,
    inside,
)
from detlab.models.dense.priors import Grid
from detlab.ops.boxes import iou
from detlab.structures import Targets


class TaskAlignedAssigner(Assigner):
    def __init__(
        self,
        *,
        priors_per_object: PositiveInt = 13,
        alpha: NonNegativeFloat = 1.0,
        beta: NonNegativeFloat = 6.0,
    ) -> None:
        self.priors_per_object, self.alpha, self.beta = priors_per_object, alpha, beta

    def __call__(self, grid: Grid, targets: Targets, guesses: Guesses) -> Assignment:
        boxes, scores, scales = guesses.boxes(), guesses.scores(), []

        def fitness(objects: Objects) -> Tensor:
            overlaps = iou(objects.boxes, boxes[:, None])
            alignment = self._alignment(at_slots(scores.mT, objects.labels[..., 0]), overlaps)
            alignment = torch.where(inside(grid.centres, objects.boxes), alignment, -1)
            top, priors = alignment.topk(min(self.priors_per_object, alignment.shape[2]))
            chosen = torch.where(top >= 0, overlaps.gather(2, priors), -1)
            scales.append(chosen.amax(2) / top[..., 0].clamp(min=1e-30))
            return torch.full_like(overlaps, -1).scatter_(2, priors, chosen)

        best, slots = best_objects(grid, targets, fitness)
        own_scores = scores.gather(2, at_slots(targets.labels, slots)[..., None])[..., 0]
        quality = self._alignment(own_scores, best) * at_slots(torch.cat(scales, dim=1), slots)
        return Assignment(slots, best >= 0, quality=torch.where(best >= 0, quality, 0))

    def _alignment(self, scores: Tensor, overlaps: Tensor) -> Tensor:
        return scores.clamp(min=0) ** self.alpha * overlaps.clamp(min=0) ** self.beta
