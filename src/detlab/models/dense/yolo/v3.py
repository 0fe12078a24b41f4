"""YOLOv3. Redmon and Farhadi, "YOLOv3: An Incremental Improvement", 2018.

Objectness and each class are logistic, so a box that the data lists under several classes learns them all. As in
Darknet, small boxes weigh more, and predictions are ignored above an IoU of 0.7 (the paper says 0.5).
By default the anchors are clustered from the training data.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from detlab.models.dense.anchors import Fitting
from detlab.models.dense.assigners.base import in_chunks
from detlab.models.dense.detector import DenseOutputs, Match
from detlab.models.dense.yolo.anchored import AnchorSizes, anchored_network
from detlab.models.dense.yolo.base import YOLO, raw_objectness, smallness
from detlab.models.dense.yolo.coders import LogCoder
from detlab.models.parts import Parts
from detlab.ops.boxes import iou
from detlab.settings import Share
from detlab.structures import Batch, Targets

STRIDES = (8, 16, 32)
COCO_ANCHORS = (
    (10, 13),
    (16, 30),
    (33, 23),
    (30, 61),
    (62, 45),
    (59, 119),
    (116, 90),
    (156, 198),
    (373, 326),
)
SAME_BOX_IOU = 0.95  # two labels drawn this alike are of one object


class YOLOv3(YOLO):
    @torch.no_grad()
    def match(self, outputs: DenseOutputs, targets: Targets) -> Match:
        match = super().match(outputs, targets)
        images, priors = match.labels.shape
        true = match.boxes.new_zeros(images, self.class_loss.num_classes, priors)
        for objects in in_chunks(outputs.grid, targets):
            same = objects.valid & (iou(objects.boxes, match.boxes[:, None]) >= SAME_BOX_IOU)
            true.scatter_reduce_(1, objects.labels.expand_as(same), same.float(), "amax")
        return replace(match, heat=true.mT)

    def objectness_errors(self, match: Match) -> Tensor:
        logits = raw_objectness(match.outputs)
        return F.binary_cross_entropy_with_logits(logits, match.positive.float(), reduction="none")

    def box_weights(self, match: Match, batch: Batch) -> Tensor:
        return super().box_weights(match, batch) * smallness(match, batch)


def yolov3(
    parts: Parts,
    *,
    width: PositiveInt = 256,
    anchors: Fitting = "kmeans",
    anchor_sizes: AnchorSizes = COCO_ANCHORS,
    ignore_iou: Share = 0.7,
    box_weight: NonNegativeFloat = 0.5,
    score_threshold: Share = 0.005,
) -> YOLOv3:
    """Darknet's updates are the gradient of half the squared error, hence `box_weight`."""
    network = anchored_network(parts, STRIDES, width, anchors, anchor_sizes, LogCoder())
    return YOLOv3(parts, network, score_threshold, box_weight, ignore_iou)
