"""Redmon and Farhadi, "YOLO9000", 2017: an object goes to one prior, the best fit in shape among its cells'.

On a pyramid that is one of all the levels' anchors, as in YOLOv3. A prior that two objects choose takes the one
that it fits better.
"""

import torch
from torch import Tensor

from detlab.models.dense.anchors import shape_iou
from detlab.models.dense.assigners.base import (
    Assigner,
    Assignment,
    Guesses,
    Objects,
    best_objects,
    offsets_in_cells,
)
from detlab.models.dense.priors import Grid
from detlab.ops.boxes import centres_and_sizes
from detlab.structures import Targets


def within_cell(offset: Tensor) -> Tensor:
    """Of an offset from the cell's centre, in cells. A border belongs to the cell after it."""
    return (offset >= -0.5) & (offset < 0.5)


def holds_centre(grid: Grid, objects: Objects) -> Tensor:
    """[B, g, P] whether a prior's cell holds an object's centre."""
    x, y = offsets_in_cells(grid, objects)
    return within_cell(x) & within_cell(y)


def best_prior_only(merit: Tensor) -> Tensor:
    """[B, g, P], with -1 in place of all but each object's highest."""
    highest, prior = merit.max(2, keepdim=True)
    return torch.full_like(merit, -1).scatter_(2, prior, highest)


class ShapeAssigner(Assigner):
    def __call__(self, grid: Grid, targets: Targets, guesses: Guesses) -> Assignment:
        def fitness(objects: Objects) -> Tensor:
            fit = shape_iou(centres_and_sizes(objects.boxes)[1], grid.sizes)
            return best_prior_only(torch.where(holds_centre(grid, objects), fit, -1))

        best, slots = best_objects(grid, targets, fitness)
        return Assignment(slots, best >= 0)
