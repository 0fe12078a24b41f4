"""Redmon et al., "You Only Look Once", 2016: the cell that holds an object's centre learns it.

A cell takes one object, the first. Of the cell's boxes, the one that now overlaps it most is responsible; where
none does, the nearest is, as in Darknet. On a pyramid the boxes of all the object's cells compete.
"""

import torch
from torch import Tensor

from detlab.models.dense.assigners.base import Assigner, Assignment, Guesses, Objects, at_slots, best_objects
from detlab.models.dense.assigners.shape import best_prior_only, holds_centre
from detlab.models.dense.priors import Grid
from detlab.ops.boxes import iou
from detlab.structures import Targets


class ResponsibleAssigner(Assigner):
    def __call__(self, grid: Grid, targets: Targets, guesses: Guesses) -> Assignment:
        held, owners = best_objects(grid, targets, lambda objects: holds_centre(grid, objects).float())
        predicted, wanted = guesses.boxes(), at_slots(targets.boxes, owners)
        overlap, distance = iou(predicted, wanted), (predicted - wanted).norm(dim=-1)
        merit = torch.where(held > 0, torch.where(overlap > 0, 1 + overlap, 1 / (1 + distance)), -1)

        def fitness(objects: Objects) -> Tensor:
            slots = objects.start + torch.arange(objects.valid.shape[1], device=owners.device)
            return best_prior_only(torch.where(owners[:, None] == slots[:, None], merit[:, None], -1))

        best, _ = best_objects(grid, targets, fitness)
        return Assignment(owners, best >= 0)
