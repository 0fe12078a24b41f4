"""YOLO9000. Redmon and Farhadi, 2017: YOLOv2 with three anchors, WordTree, and images that have a class but no box.

In such an image, the box that predicts the class best learns it. That box is taken to overlap the object by at least
0.3, so its objectness is raised to that. No other box learns anything there.
"""

from dataclasses import replace

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

from detlab.models.dense.anchors import Fitting
from detlab.models.dense.detector import DenseOutputs, Match
from detlab.models.dense.yolo.anchored import AnchorSizes, anchored_network
from detlab.models.dense.yolo.coders import LogCoder
from detlab.models.dense.yolo.v2 import OBJECT_WEIGHT, STRIDES, YOLOv2
from detlab.models.parts import Parts
from detlab.settings import Share
from detlab.structures import BACKGROUND, Batch, Targets

ASSUMED_IOU = 0.3


class YOLO9000(YOLOv2):
    learns_image_labels = True

    @torch.no_grad()
    def match(self, outputs: DenseOutputs, targets: Targets) -> Match:
        """The chosen box of an image without boxes has a label, but is neither positive nor counted."""
        match = super().match(outputs, targets)
        if targets.image_labels is None:
            return match
        label = targets.image_labels[:, None]
        scores = self.scores(outputs).take_along_dim(label.clamp(min=0)[..., None], dim=2).squeeze(2)
        best = torch.arange(scores.shape[1], device=label.device) == scores.argmax(1, keepdim=True)
        boxed, chosen = label < 0, best & (label >= 0)
        overlap = match.iou if match.quality is None else match.quality
        return replace(
            match,
            counted=match.counted & boxed,
            labels=torch.where(chosen, label, match.labels),
            quality=torch.where(chosen, 1, overlap),
            heat=None,  # which knows only of boxed objects
        )

    def loss_terms(self, match: Match, batch: Batch) -> dict[str, Tensor]:
        terms = super().loss_terms(match, batch)
        chosen = (match.labels != BACKGROUND) & ~match.positive
        shortfall = (ASSUMED_IOU - self.objectness(match.outputs)).clamp(min=0)
        raising = self.normalised((OBJECT_WEIGHT * shortfall**2 / 2 * chosen).sum(1), match)
        return terms | {"objectness": terms["objectness"] + raising}


def yolo9000(
    parts: Parts,
    *,
    width: PositiveInt = 1024,
    anchors: Fitting = "kmeans",
    anchor_sizes: AnchorSizes = ((25, 37), (96, 138), (295, 308)),
    ignore_iou: Share = 0.6,
    anchor_pull_images: NonNegativeInt = 12_800,
    box_weight: NonNegativeFloat = 2.0,
    score_threshold: Share = 0.005,
) -> YOLO9000:
    network = anchored_network(parts, STRIDES, width, anchors, anchor_sizes, LogCoder())
    return YOLO9000(parts, network, score_threshold, box_weight, ignore_iou, anchor_pull_images)
