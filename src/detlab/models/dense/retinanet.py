"""RetinaNet. Lin et al., "Focal Loss for Dense Object Detection", 2017.

We depart from the paper in two defaults, which `experiment=retinanet_coco` sets back: anchors shrink to fit
small objects, and detections are kept down to a score of 0.01 rather than 0.05.
"""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from detlab.errors import DetlabError
from detlab.models.dense.assigners import IoUAssigner
from detlab.models.dense.coders import DeltaCoder
from detlab.models.dense.detector import DenseDetector, Selection
from detlab.models.dense.heads import TwoTowerHead
from detlab.models.dense.priors import Anchors
from detlab.models.parts import Parts

Fraction = Annotated[float, Field(ge=0, le=1)]


def retinanet(
    parts: Parts,
    *,
    min_level: Annotated[int, Field(ge=2, le=9)] = 3,
    max_level: Annotated[int, Field(ge=2, le=9)] = 7,
    width: PositiveInt = 256,
    depth: NonNegativeInt = 4,
    anchor_scale: PositiveFloat | Literal["auto"] = "auto",
    anchor_octaves: PositiveInt = 3,
    anchor_ratios: Annotated[Sequence[PositiveFloat], Field(min_length=1)] = (0.5, 1.0, 2.0),
    anchor_convention: Literal["paper", "torchvision"] = "paper",
    positive_iou: Annotated[float, Field(gt=0, le=1)] = 0.5,
    negative_iou: Fraction = 0.4,
    score_threshold: Fraction = 0.01,
    candidates_per_level: PositiveInt = 1000,
    nms_iou: Fraction = 0.5,
) -> DenseDetector:
    """Level l, the paper's P_l, has stride 2^l."""
    if min_level > max_level:
        raise DetlabError(f"model.min_level={min_level} lies above model.max_level={max_level}; lower it.")
    backbone, neck = parts.features([2**level for level in range(min_level, max_level + 1)], width)
    strides = [level.stride for level in neck.levels]
    anchors = Anchors(strides, anchor_scale, anchor_octaves, anchor_ratios, anchor_convention)
    class_loss = parts.class_loss()
    return DenseDetector(
        backbone,
        neck,
        TwoTowerHead(neck.levels[0].channels, depth, anchors.per_cell, class_loss.initial_bias()),
        anchors,
        DeltaCoder(),
        IoUAssigner(positive_iou, negative_iou),
        class_loss,
        parts.box_loss(),
        Selection(score_threshold, candidates_per_level, nms_iou),
    )
