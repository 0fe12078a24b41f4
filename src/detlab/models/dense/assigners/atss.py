"""Zhang et al., "Bridging the Gap Between Anchor-based and Anchor-free Detection", 2020.

An object's candidates are the priors nearest its centre on each level. Those inside it whose IoU reaches the
candidates' mean plus their standard deviation learn it.
"""

from itertools import accumulate

import torch
from pydantic import PositiveInt
from torch import Tensor

from detlab.models.dense.assigners.base import (
    Assigner,
    Assignment,
    Guesses,
    Objects,
    best_objects,
    inside,
    offsets_in_cells,
)
from detlab.models.dense.priors import Grid
from detlab.ops.boxes import iou
from detlab.structures import Targets


class ATSSAssigner(Assigner):
    def __init__(self, *, cells_per_level: PositiveInt = 9) -> None:
        self.cells_per_level = cells_per_level

    def __call__(self, grid: Grid, targets: Targets, guesses: Guesses) -> Assignment:
        priors, starts = grid.boxes, [0, *accumulate(grid.counts)]

        def fitness(objects: Objects) -> Tensor:
            levels = torch.hypot(*offsets_in_cells(grid, objects)).split(grid.counts, dim=2)
            nearest = [
                start
                + level.topk(min(self.cells_per_level * layout.per_cell, level.shape[2]), largest=False)[1]
                for level, layout, start in zip(levels, grid.layouts, starts, strict=False)
            ]
            candidates = torch.cat(nearest, dim=2)
            overlaps = iou(objects.boxes, priors[candidates])
            spread = overlaps.std(2, correction=min(1, candidates.shape[2] - 1), keepdim=True)
            # Where nearly all candidates tie for the best, the sum would pass them all by.
            threshold = (overlaps.mean(2, keepdim=True) + spread).minimum(overlaps.amax(2, keepdim=True))
            chosen = (overlaps >= threshold) & inside(grid.centres[candidates], objects.boxes)
            unfit = overlaps.new_full((*overlaps.shape[:2], len(priors)), -1)
            return unfit.scatter_(2, candidates, torch.where(chosen, overlaps, -1))

        best, slots = best_objects(grid, targets, fitness)
        return Assignment(slots, best >= 0)
