"""A small detector of our own, made to learn from a few hundred images in a few minutes.

Points on three levels predict their distances to a box's sides, as in FCOS, through a norm for each level and then
one tower that classes, boxes and levels all share. As in TOOD (Feng et al., 2021), each positive counts as much as
the assigner's quality for it.
"""

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from detlab.models.dense.coders import MAX_LOG_GROWTH
from detlab.models.dense.detector import DenseDetector, Match
from detlab.models.dense.fcos import DistanceCoder, points
from detlab.models.dense.heads import HeadOutputs, Tower, as_rows, group_norm_for, output_conv
from detlab.models.dense.levels import LevelNumber, strides_of
from detlab.models.parts import Parts
from detlab.settings import Share
from detlab.structures import Batch

FIRST_DISTANCE = 0.5  # its logarithm, in strides


class LogDistanceCoder(DistanceCoder):
    """The head gives each distance's logarithm, so that small and large objects are learned at one pace."""

    def activate(self, raw: Tensor) -> Tensor:
        return raw.clamp(-MAX_LOG_GROWTH, MAX_LOG_GROWTH).exp()


class OneTowerHead(nn.Module):
    def __init__(self, levels: int, width: int, depth: int, class_bias: Tensor) -> None:
        super().__init__()
        self.entries = nn.ModuleList(nn.Sequential(group_norm_for(width), nn.SiLU()) for _ in range(levels))
        self.classes = Tower(width, depth, class_bias, per_cell=1, group_norm=True, output_size=1)
        self.boxes = output_conv(width, torch.full((4,), FIRST_DISTANCE), size=1)

    def forward(self, levels: list[Tensor]) -> HeadOutputs:
        features = self.classes.features([entry(x) for entry, x in zip(self.entries, levels, strict=True)])
        return HeadOutputs(self.classes.rows(features), as_rows(self.boxes.over_levels(features), 4))


class Compact(DenseDetector):
    def loss_terms(self, match: Match, batch: Batch) -> dict[str, Tensor]:
        weights = match.positive * (1.0 if match.quality is None else match.quality)
        total = weights.sum().clamp(min=1)
        return {
            "class": match.class_sums(self.class_loss, match.counted).sum() / total,
            "box": match.box_sums(self.box_loss, weights).sum() / total,
        }


def compact(
    parts: Parts,
    *,
    min_level: LevelNumber = 3,
    max_level: LevelNumber = 5,
    width: PositiveInt = 96,
    depth: NonNegativeInt = 1,
    score_threshold: Share = 0.01,
) -> Compact:
    strides = strides_of(min_level, max_level)
    backbone, neck = parts.features(strides, width)
    class_loss = parts.class_loss()
    head = OneTowerHead(len(strides), width, depth, class_loss.initial_bias())
    return Compact(
        parts, backbone, neck, head, points(strides), LogDistanceCoder(), class_loss, score_threshold
    )
