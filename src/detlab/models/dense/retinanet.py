"""RetinaNet. Lin et al., "Focal Loss for Dense Object Detection", 2017.

We depart from the paper in defaults that `experiment=retinanet_coco` sets back: small objects get smaller anchors and
more of them, and detections are kept down to a score of 0.01 rather than 0.05. The towers start from larger weights.
"""

from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from detlab.models.dense.anchors import Fitting, Ratios, octave_shapes
from detlab.models.dense.coders import DeltaCoder
from detlab.models.dense.detector import DenseDetector, Match
from detlab.models.dense.heads import TwoTowerHead
from detlab.models.dense.levels import LevelNumber, strides_of
from detlab.models.dense.priors import Priors
from detlab.models.parts import Parts
from detlab.settings import Share


class RetinaNet(DenseDetector):
    def normalised(self, sums: Tensor, match: Match) -> Tensor:
        """Each image's terms are divided by its own positives, so the loss is the same on any number of devices."""
        return (sums / match.positive.sum(1).clamp(min=1)).mean()


def retinanet(
    parts: Parts,
    *,
    min_level: LevelNumber = 3,
    max_level: LevelNumber = 7,
    width: PositiveInt = 256,
    depth: NonNegativeInt = 4,
    anchors: Fitting = "auto",
    anchor_scale: PositiveFloat = 4.0,
    anchor_octaves: PositiveInt = 3,
    anchor_ratios: Ratios = (0.5, 1.0, 2.0),
    anchor_convention: Literal["paper", "torchvision"] = "paper",
    score_threshold: Share = 0.01,
) -> RetinaNet:
    strides, like_torchvision = strides_of(min_level, max_level), anchor_convention == "torchvision"
    backbone, neck = parts.features(strides, width)
    shapes = octave_shapes(strides, anchor_scale, anchor_octaves, anchor_ratios, rounded=like_torchvision)
    priors = Priors(strides, shapes, anchors, like_torchvision=like_torchvision)
    class_loss = parts.class_loss()
    head = TwoTowerHead(width, depth, priors.per_cell[0], class_loss.initial_bias())
    return RetinaNet(parts, backbone, neck, head, priors, DeltaCoder(), class_loss, score_threshold)
