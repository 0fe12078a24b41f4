"""What a corner head should say of a batch's objects."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from detlab.models.dense.assigners.base import at_slots, in_ignored_region
from detlab.models.dense.assigners.peak import peaks_and_heat
from detlab.models.dense.priors import Grid
from detlab.models.losses.classification import ClassTargets
from detlab.ops.boxes import corners
from detlab.structures import BACKGROUND, Targets


class CornerTargets(NamedTuple):
    classes: (
        ClassTargets  # of 2 B maps: every image's top-left corners, and then every image's bottom-right ones
    )
    cells: Tensor  # [2, B, G] where each object's corners lie
    centres: Tensor  # [2, B, G, 2] of those cells, in pixels


def corner_radius(width: Tensor, height: Tensor, min_iou: float) -> Tensor:
    """How far both corners may move and leave this IoU. Moving both inwards loses it soonest.

    That is the lesser root of (width - 2 r) (height - 2 r) = min_iou width height.
    """
    sides = width + height
    return (sides - (sides**2 - 4 * (1 - min_iou) * width * height).sqrt()) / 4


def cells_at(points: Tensor, stride: int, shape: Sequence[int]) -> Tensor:
    """Pixels [..., 2] -> the cells that hold them, counted row by row. The far edges belong to the last cells."""
    xs, ys = ((points[..., axis] // stride).long().clamp(0, shape[1 - axis] - 1) for axis in (0, 1))
    return ys * shape[1] + xs


def corner_targets(targets: Targets, grid: Grid, stride: int, classes: int, min_iou: float) -> CornerTargets:
    """Each corner is the peak of a Gaussian, as CenterNet's centres are."""
    points = torch.stack(targets.boxes.split(2, dim=-1))
    cells = cells_at(points, stride, grid.layouts[0][:2])
    centres = grid.centres[cells]
    labels, valid, ignore = (
        values.repeat(2, 1) for values in (targets.labels, targets.valid, targets.ignore)
    )
    twice = Targets(corners(centres, points[1] - points[0]).flatten(0, 1), labels, valid, ignore)
    peaks = peaks_and_heat(grid, twice, classes, lambda width, height: corner_radius(width, height, min_iou))
    labels = torch.where(peaks.positive, at_slots(twice.labels, peaks.objects), BACKGROUND)
    # An ignored object's corners lie on its edge, so its region grows by a cell.
    grown = torch.cat([points[0] - stride, points[1] + stride], -1)
    counted = peaks.positive | ~in_ignored_region(grid, replace(targets, boxes=grown)).repeat(2, 1)
    return CornerTargets(ClassTargets(labels, counted.float(), heat=peaks.heat), cells, centres)
