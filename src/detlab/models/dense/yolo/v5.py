"""YOLOv5 (Jocher, 2020, as of release 6.0), written from published descriptions. It has no paper.

Each term is a mean within a level, summed over the levels. YOLOv5 multiplies by the batch size and adds gradients up
until it has 64 images; we multiply by 64, which is the same for any split into devices and steps. Its class and
objectness gains grow with the number of classes and the input's area, so here those means divide by COCO's 80 classes
and the priors of a 640 px input. By default the anchors are clustered from the training data.
"""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from detlab.models.dense.anchors import Fitting
from detlab.models.dense.detector import Match
from detlab.models.dense.yolo.anchored import AnchorSizes, anchored_network
from detlab.models.dense.yolo.base import YOLO, Network, raw_objectness
from detlab.models.dense.yolo.coders import BoundedCoder
from detlab.models.dense.yolo.v3 import COCO_ANCHORS, STRIDES
from detlab.models.losses.box import CIoULoss
from detlab.models.parts import Parts
from detlab.settings import Share
from detlab.structures import Batch

LEVEL_WEIGHTS = (4.0, 1.0, 0.4)  # of the objectness
DESIGN_BATCH, DESIGN_CLASSES, DESIGN_SIZE = 64, 80, 640


class YOLOv5(YOLO):
    def __init__(
        self,
        parts: Parts,
        network: Network,
        score_threshold: float,
        box_weight: float,
        class_weight: float,
        objectness_weight: float,
    ) -> None:
        super().__init__(parts, network, score_threshold, box_weight)
        self.class_weight, self.objectness_weight = class_weight, objectness_weight

    def box_weights(self, match: Match, batch: Batch) -> Tensor:
        return self.box_weight * _share_of_positives(match)

    def class_weights(self, match: Match) -> Tensor:
        return self.class_weight / DESIGN_CLASSES * _share_of_positives(match)

    def objectness_errors(self, match: Match) -> Tensor:
        logits, grid = raw_objectness(match.outputs), match.outputs.grid
        wanted = CIoULoss.similarity(match.predicted.detach(), match.boxes).clamp(min=0) * match.positive
        errors = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none").split(
            grid.counts, dim=1
        )
        weighted = [
            level * (weight / (layout.per_cell * (DESIGN_SIZE / stride) ** 2))
            for level, weight, layout, stride in zip(
                errors, LEVEL_WEIGHTS, grid.layouts, STRIDES, strict=True
            )
        ]
        return self.objectness_weight / len(logits) * torch.cat(weighted, dim=1)

    def normalised(self, sums: Tensor, match: Match) -> Tensor:
        return DESIGN_BATCH * sums.sum()


def _share_of_positives(match: Match) -> Tensor:
    """[B, P] weights that average over each level's positives."""
    levels = match.positive.split(match.outputs.grid.counts, dim=1)
    return torch.cat([level / level.sum().clamp(min=1) for level in levels], dim=1)


def yolov5(
    parts: Parts,
    *,
    width: PositiveInt = 128,
    anchors: Fitting = "kmeans",
    anchor_sizes: AnchorSizes = COCO_ANCHORS,
    box_weight: NonNegativeFloat = 0.05,
    class_weight: NonNegativeFloat = 0.5,
    objectness_weight: NonNegativeFloat = 1.0,
    score_threshold: Share = 0.001,
) -> YOLOv5:
    network = anchored_network(parts, STRIDES, width, anchors, anchor_sizes, BoundedCoder())
    return YOLOv5(parts, network, score_threshold, box_weight, class_weight, objectness_weight)
