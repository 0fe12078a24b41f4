"""Tian et al., "FCOS", 2019: a point near an object's centre learns it, on the level that suits its reach."""

import torch
from pydantic import PositiveFloat
from torch import Tensor

from detlab.models.dense.assigners.base import (
    Assigner,
    Assignment,
    Guesses,
    Objects,
    best_objects,
    offsets_in_cells,
    side_distances,
)
from detlab.models.dense.priors import Grid
from detlab.ops.boxes import area
from detlab.structures import Targets


class CentreAssigner(Assigner):
    """A point's reach is its distance to the object's farthest side. Each level takes up to `reach` strides.

    That splits P3 to P7 at 64, 128, 256 and 512 px. `radius`, in strides, is that of centre sampling; without it the
    whole box is positive, as in the first paper. Of several objects the smallest wins.
    """

    def __init__(self, *, radius: PositiveFloat | None = 1.5, reach: PositiveFloat = 8.0) -> None:
        self.radius, self.reach = radius, reach

    def __call__(self, grid: Grid, targets: Targets, guesses: Guesses) -> Assignment:
        limit = self.reach * grid.cells.amax(1)
        lower = torch.where(grid.levels == 0, 0, limit / 2)
        upper = torch.where(grid.levels == len(grid.layouts) - 1, torch.inf, limit)

        def fitness(objects: Objects) -> Tensor:
            left, top, right, bottom = side_distances(grid.centres, objects.boxes)
            nearest = left.minimum(right).minimum(top.minimum(bottom))
            farthest = left.maximum(right).maximum(top.maximum(bottom))
            suits = (nearest > 0) & (farthest > lower) & (farthest <= upper)
            if self.radius:
                x, y = offsets_in_cells(grid, objects)
                suits &= x.abs().maximum(y.abs()) < self.radius
            return torch.where(suits, 1 / area(objects.boxes), -1)

        best, slots = best_objects(grid, targets, fitness)
        return Assignment(slots, best > 0)
