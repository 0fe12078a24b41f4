"""YOLOv5's: every prior whose sides are near enough to an object's learns it, in three cells of each level.

Those are the cell that holds the centre, and the nearer neighbour along each axis. YOLOv5 lets one prior learn
several objects at once. Here it takes one: an object of its own cell first, and then the closest in shape.
"""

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
from detlab.models.dense.assigners.shape import within_cell
from detlab.models.dense.priors import Grid
from detlab.ops.boxes import centres_and_sizes
from detlab.structures import Targets


class SideRatioAssigner(Assigner):
    def __init__(self, *, max_ratio: Annotated[float, Field(gt=1)] = 4.0) -> None:
        self.max_ratio = max_ratio

    def __call__(self, grid: Grid, targets: Targets, guesses: Guesses) -> Assignment:
        def fitness(objects: Objects) -> Tensor:
            sizes = centres_and_sizes(objects.boxes)[1]
            wider, taller = (sizes[..., axis] / grid.sizes[:, axis] for axis in (0, 1))
            likeness = wider.minimum(taller).minimum(1 / wider.maximum(taller))
            x, y = offsets_in_cells(grid, objects)
            in_column, in_row = within_cell(x), within_cell(y)
            near = (in_column & (y.abs() < 1)) | (in_row & (x.abs() < 1))
            return torch.where(near & (likeness > 1 / self.max_ratio), likeness + (in_column & in_row), -1)

        best, slots = best_objects(grid, targets, fitness)
        return Assignment(slots, best > 0)
