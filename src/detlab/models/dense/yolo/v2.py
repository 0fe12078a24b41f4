"""YOLOv2. Redmon and Farhadi, "YOLO9000: Better, Faster, Stronger", 2017.

The paper gives no loss, so this is Darknet's: its updates are the gradient of half the squared error for boxes and
objectness, and of the cross-entropy for classes. We depart from it in defaults that `experiment=yolov2_voc` sets back:
anchors are clustered from the training data, boxes weigh four times as much, and the passthrough is the paper's wide
one, which has more parameters than the released model's 50,655,389.
"""

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

from detlab.models.dense.anchors import Fitting
from detlab.models.dense.detector import Match
from detlab.models.dense.yolo.anchored import AnchorSizes, anchored_network
from detlab.models.dense.yolo.base import YOLO, Network, smallness
from detlab.models.dense.yolo.coders import LogCoder
from detlab.models.parts import Parts
from detlab.settings import Share
from detlab.structures import Batch

STRIDES = (32,)
VOC_ANCHORS = ((42.24, 55.36), (102.08, 128.32), (161.92, 259.2), (303.04, 154.88), (359.68, 320.32))
OBJECT_WEIGHT = 5
PULL_WEIGHT = 0.01


class YOLOv2(YOLO):
    images_seen: Tensor  # on all devices. A buffer, so that a resumed run goes on counting.

    def __init__(
        self,
        parts: Parts,
        network: Network,
        score_threshold: float,
        box_weight: float,
        ignore_iou: float,
        pull_images: int,
    ) -> None:
        """For the first `pull_images`, boxes that have no object are pulled to their anchors."""
        super().__init__(parts, network, score_threshold, box_weight, ignore_iou)
        self.pull_images = pull_images
        self.register_buffer("images_seen", torch.zeros((), dtype=torch.int64))

    def objectness_errors(self, match: Match) -> Tensor:
        objectness = self.objectness(match.outputs)
        return torch.where(match.positive, OBJECT_WEIGHT * (objectness - match.iou) ** 2, objectness**2) / 2

    def box_weights(self, match: Match, batch: Batch) -> Tensor:
        return super().box_weights(match, batch) * smallness(match, batch)

    def loss_terms(self, match: Match, batch: Batch) -> dict[str, Tensor]:
        grid = match.outputs.grid
        errors = (match.outputs.offsets - self.coder.encode(grid.boxes, grid)).square().sum(-1) / 2
        pulled = match.counted & ~match.positive & (self.images_seen < self.pull_images)
        if self.training:
            ranks = torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1
            self.images_seen += ranks * len(batch.images)
        pull = self.normalised(PULL_WEIGHT * (errors * pulled).sum(1), match)
        return super().loss_terms(match, batch) | {"anchor": pull}


def yolov2(
    parts: Parts,
    *,
    width: PositiveInt = 1024,
    anchors: Fitting = "kmeans",
    anchor_sizes: AnchorSizes = VOC_ANCHORS,
    ignore_iou: Share = 0.6,
    anchor_pull_images: NonNegativeInt = 12_800,
    box_weight: NonNegativeFloat = 2.0,
    score_threshold: Share = 0.005,
) -> YOLOv2:
    network = anchored_network(parts, STRIDES, width, anchors, anchor_sizes, LogCoder())
    return YOLOv2(parts, network, score_threshold, box_weight, ignore_iou, anchor_pull_images)
