"""What an assigner is given and returns, and the search over all pairs of object and prior that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from detlab.models.dense.priors import Grid
from detlab.structures import Targets


class Guesses(NamedTuple):
    """What the detector predicts now, detached. Neither is computed unless called."""

    boxes: Callable[[], Tensor]  # [B, P, 4] corners
    scores: Callable[[], Tensor]  # [B, P, C]
    classes: int


@dataclass(frozen=True)
class Assignment:
    objects: Tensor  # [B, P] a slot of the targets; meaningless where not `positive`
    positive: Tensor  # [B, P]
    ignored: Tensor | None = None  # [B, P] not background either, unless positive
    quality: Tensor | None = None  # [B, P] the score to aim at, for a loss that takes one; else the box's IoU
    heat: Tensor | None = None  # [B, P, C] as `ClassTargets.heat`


class Assigner(ABC):
    @abstractmethod
    def __call__(self, grid: Grid, targets: Targets, guesses: Guesses) -> Assignment: ...


class Objects(NamedTuple):
    """Some g slots of the targets, shaped to broadcast against the P priors into [B, g, P]."""

    start: int  # the first one's slot
    boxes: Tensor  # [B, g, 1, 4]
    labels: Tensor  # [B, g, 1]
    valid: Tensor  # [B, g, 1]
    ignore: Tensor  # [B, g, 1]


def in_chunks(grid: Grid, targets: Targets) -> Iterator[Objects]:
    """A few objects at a time: 8 images x 100 objects x 200,000 priors would be 640 MB a tensor."""
    images, slots = targets.valid.shape
    tensors = (targets.boxes, targets.labels, targets.valid, targets.ignore)
    if (
        torch.compiler.is_compiling()
    ):  # it fuses most of those tensors away, and a loop would fix their number
        yield Objects(0, *(tensor[:, :, None] for tensor in tensors))
        return
    step = max(1, (2**20 if grid.levels.is_cpu else 2**25) // (images * len(grid.levels)))
    for start in range(0, slots, step):
        yield Objects(start, *(tensor[:, start : start + step, None] for tensor in tensors))


def best_objects(grid: Grid, targets: Targets, fitness: Callable[[Objects], Tensor]) -> tuple[Tensor, Tensor]:
    """For each prior, the highest `fitness` [B, g, P] of any valid object, and that object's slot; [B, P] each.

    The first wins a tie. Where nothing is fitter than -1, the result is -1 and slot 0.
    """
    best = grid.centres.new_full((len(targets.valid), len(grid.levels)), -1)
    slots = torch.zeros_like(best, dtype=torch.int64)
    for objects in in_chunks(grid, targets):
        value, slot = torch.where(objects.valid, fitness(objects), -1).max(1)
        slots = torch.where(value > best, slot + objects.start, slots)
        best = torch.maximum(best, value)
    return best, slots


def at_slots(values: Tensor, slots: Tensor) -> Tensor:
    """Each prior's object's value: [B, G] or [B, G, n] at [B, P]."""
    # Not take_along_dim, which would have a compiled loss serve one number of objects alone.
    return values.gather(1, slots[..., None].expand(-1, -1, values.shape[2]) if values.ndim == 3 else slots)


def side_distances(points: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """From points [..., 2] to the left, top, right and bottom of boxes [..., 4]. All are positive inside."""
    (x, y), (x1, y1, x2, y2) = points.movedim(-1, 0).contiguous(), boxes.movedim(-1, 0).contiguous()
    return x - x1, y - y1, x2 - x, y2 - y


def inside(points: Tensor, boxes: Tensor) -> Tensor:
    left, top, right, bottom = side_distances(points, boxes)
    return left.minimum(right).minimum(top.minimum(bottom)) > 0


def offsets_in_cells(grid: Grid, objects: Objects) -> tuple[Tensor, Tensor]:
    """From each prior's centre to each object's, along x and y; [B, g, P] each, and in [-0.5, 0.5) within its cell."""
    centres = (objects.boxes[..., :2] + objects.boxes[..., 2:]) / 2
    x, y = ((centres[..., axis] - grid.centres[:, axis]) / grid.cells[:, axis] for axis in (0, 1))
    return x, y


def in_ignored_region(grid: Grid, targets: Targets) -> Tensor:
    """[B, P] whether a prior's centre lies on a crowd, or on an object that a crop has mostly removed."""
    found = torch.zeros(len(targets.valid), len(grid.levels), dtype=torch.bool, device=grid.levels.device)
    for objects in in_chunks(grid, targets):
        found |= (objects.ignore & inside(grid.centres, objects.boxes)).any(1)
    return found
