"""Zhou et al., "Objects as Points", 2019: the cell that holds an object's centre learns it.

Around that cell a Gaussian of heat, in the object's class, lessens the penalty for a high score. Where several priors
hold the centre, as on a pyramid, the one that overlaps the object most is the peak.
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from detlab.models.dense.assigners.base import (
    Assigner,
    Assignment,
    Guesses,
    Objects,
    best_objects,
    offsets_in_cells,
)
from detlab.models.dense.priors import Grid
from detlab.ops.boxes import iou
from detlab.structures import Targets


def gaussian_radius(width: Tensor, height: Tensor, min_iou: float) -> Tensor:
    """In cells, from an object's sides in cells.

    CornerNet's first release took the least of three roots, each halved where it should have been divided by twice the
    leading coefficient. CenterNet's results rest on that, and this one is always the least.
    """
    half_b = min_iou * (width + height)
    return (half_b**2 + 4 * min_iou * (1 - min_iou) * width * height).sqrt() - half_b


class PeakAssigner(Assigner):
    def __init__(self, *, min_iou: Annotated[float, Field(gt=0, lt=1)] = 0.7) -> None:
        self.min_iou = min_iou

    def __call__(self, grid: Grid, targets: Targets, guesses: Guesses) -> Assignment:
        return peaks_and_heat(grid, targets, guesses.classes, partial(gaussian_radius, min_iou=self.min_iou))


def peaks_and_heat(
    grid: Grid, targets: Targets, classes: int, radius_of: Callable[[Tensor, Tensor], Tensor]
) -> Assignment:
    """`radius_of` takes an object's width and height in cells."""
    priors = grid.boxes
    heat = priors.new_zeros(len(targets.valid), classes, len(priors))

    def fitness(objects: Objects) -> Tensor:
        x, y = ((offset + 0.5).floor() for offset in offsets_in_cells(grid, objects))
        distance = x.abs().maximum(y.abs())
        overlap, peak = torch.where(distance == 0, iou(objects.boxes, priors), -1).max(2, keepdim=True)
        sides = ((objects.boxes[..., 2:] - objects.boxes[..., :2]) / grid.cells[peak]).ceil()
        radius = radius_of(sides[..., 0], sides[..., 1]).floor()
        gaussian = torch.exp((x**2 + y**2) / (-2 * ((2 * radius + 1) / 6) ** 2))
        placed = objects.valid & (overlap >= 0)  # an unpadded backbone's map ends before the image does
        near = (distance <= radius) & (grid.levels == grid.levels[peak]) & placed
        own = torch.where(near, gaussian.clamp(max=0.999), 0).scatter_(2, peak, placed.float())
        heat.scatter_reduce_(1, objects.labels.expand_as(own), own, "amax")
        return torch.full_like(own, -1).scatter_(2, peak, overlap)

    best, slots = best_objects(grid, targets, fitness)
    return Assignment(slots, best >= 0, heat=heat.mT)
