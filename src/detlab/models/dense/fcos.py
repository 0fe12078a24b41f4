"""FCOS. Tian et al., "FCOS: Fully Convolutional One-Stage Object Detection", 2019, as improved in 2020.

That is: centre sampling, the GIoU loss, distances in strides, and centre-ness on the box tower. As in torchvision, the
box loss is not weighted by centre-ness, and no level has a scale of its own, which distances in strides make needless.
"""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from detlab.models.dense.assigners.base import side_distances
from detlab.models.dense.coders import Coder
from detlab.models.dense.detector import DenseDetector, DenseOutputs, Match
from detlab.models.dense.heads import TwoTowerHead
from detlab.models.dense.levels import LevelNumber, strides_of
from detlab.models.dense.priors import Grid, Priors
from detlab.models.parts import Parts
from detlab.settings import Share
from detlab.structures import Batch

POINT_SIDE = (
    8  # in strides: the box that a point stands for, to an assigner that goes by overlap. It is ATSS's.
)


def points(strides: list[int], like_torchvision: bool = False) -> Priors:
    shapes = [torch.full((1, 2), POINT_SIDE * stride) for stride in strides]
    return Priors(strides, shapes, like_torchvision=like_torchvision)


class DistanceCoder(Coder):
    """The distances from a point to the left, top, right and bottom, in strides."""

    def activate(self, raw: Tensor) -> Tensor:
        return raw.relu()

    def encode(self, boxes: Tensor, grid: Grid) -> Tensor:
        return torch.stack(side_distances(grid.centres, boxes), dim=-1) / grid.cells.repeat(1, 2)

    def decode(self, offsets: Tensor, grid: Grid) -> Tensor:
        before, after = offsets.split(2, dim=-1)
        return torch.cat([grid.centres - before * grid.cells, grid.centres + after * grid.cells], dim=-1)


def centreness(points: Tensor, boxes: Tensor) -> Tensor:
    """1 at a box's centre, falling to 0 at its sides."""
    left, top, right, bottom = (distance.clamp(min=0) for distance in side_distances(points, boxes))
    return (left.minimum(right) / left.maximum(right) * top.minimum(bottom) / top.maximum(bottom)).sqrt()


class FCOS(DenseDetector):
    def loss_terms(self, match: Match, batch: Batch) -> dict[str, Tensor]:
        assert match.outputs.quality is not None
        wanted = centreness(match.outputs.grid.centres, match.boxes)
        errors = F.binary_cross_entropy_with_logits(match.outputs.quality, wanted, reduction="none")
        return super().loss_terms(match, batch) | {
            "centreness": self.normalised((errors * match.positive).sum(1), match)
        }

    def scores(self, outputs: DenseOutputs) -> Tensor:
        assert outputs.quality is not None
        return (super().scores(outputs).clamp(min=0) * outputs.quality.sigmoid()[..., None]).sqrt()


def fcos(
    parts: Parts,
    *,
    min_level: LevelNumber = 3,
    max_level: LevelNumber = 7,
    width: PositiveInt = 256,
    depth: NonNegativeInt = 4,
    point_convention: Literal["paper", "torchvision"] = "paper",
    score_threshold: Share = 0.05,
) -> FCOS:
    strides = strides_of(min_level, max_level)
    backbone, neck = parts.features(strides, width)
    priors = points(strides, like_torchvision=point_convention == "torchvision")
    class_loss = parts.class_loss()
    # Distances that started at zero would be cut off by the ReLU half the time, and learn nothing.
    head = TwoTowerHead(
        width, depth, 1, class_loss.initial_bias(), box_bias=2.0, group_norm=True, quality=True
    )
    return FCOS(parts, backbone, neck, head, priors, DistanceCoder(), class_loss, score_threshold)
