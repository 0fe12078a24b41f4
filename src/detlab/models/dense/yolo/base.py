"""What every YOLO shares: a score is objectness times class, and only the objectness learns background."""

from abc import abstractmethod
from dataclasses import replace

import torch
from torch import Tensor, nn

from detlab.models.backbones.base import Backbone
from detlab.models.dense.assigners.base import best_objects
from detlab.models.dense.coders import Coder
from detlab.models.dense.detector import DenseDetector, DenseOutputs, Match
from detlab.models.dense.priors import Priors
from detlab.models.dense.yolo.coders import CellCoder
from detlab.models.losses.classification import ClassificationLoss
from detlab.models.necks.base import Neck
from detlab.models.parts import Parts
from detlab.ops.boxes import area, iou
from detlab.structures import BACKGROUND, Batch, Targets

type Network = tuple[Backbone, Neck, nn.Module, Priors, Coder, ClassificationLoss]
"""In the order that `DenseDetector` takes them."""


def raw_objectness(outputs: DenseOutputs) -> Tensor:
    assert outputs.quality is not None
    return outputs.quality


def smallness(match: Match, batch: Batch) -> Tensor:
    """[B, P] Darknet's weight on a box's loss from YOLOv2 on: 2 less its share of the image."""
    return 2 - area(match.boxes) / batch.sizes.prod(1, keepdim=True)


class YOLO(DenseDetector):
    coder: CellCoder

    def __init__(
        self,
        parts: Parts,
        network: Network,
        score_threshold: float,
        box_weight: float,
        ignore_iou: float | None = None,
    ) -> None:
        """A prior whose predicted box overlaps any object by more than `ignore_iou` is not background."""
        super().__init__(parts, *network, score_threshold)
        self.box_weight, self.ignore_iou = box_weight, ignore_iou

    def objectness(self, outputs: DenseOutputs) -> Tensor:
        """[B, P], between 0 and 1."""
        return raw_objectness(outputs).sigmoid()

    @abstractmethod
    def objectness_errors(self, match: Match) -> Tensor:
        """[B, P], weighted."""

    def box_weights(self, match: Match, batch: Batch) -> Tensor:
        return self.box_weight * match.positive

    @torch.no_grad()
    def match(self, outputs: DenseOutputs, targets: Targets) -> Match:
        match = self._within_reach(super().match(outputs, targets))
        if self.ignore_iou is None:
            return match
        predicted = self.coder.decode(outputs.offsets, outputs.grid)[:, None]
        overlap, _ = best_objects(outputs.grid, targets, lambda objects: iou(objects.boxes, predicted))
        return replace(match, counted=match.positive | (match.counted & (overlap <= self.ignore_iou)))

    def _within_reach(self, match: Match) -> Match:
        """Another model's assigner may give a prior an object whose centre it can't point to. It learns nothing."""
        places = self.coder.encode(match.boxes, match.outputs.grid)[..., :2]
        able = (places - 0.5).abs().amax(-1) <= self.coder.reach + 1e-3
        labels = torch.where(able, match.labels, BACKGROUND)
        return replace(match, positive=match.positive & able, counted=match.counted & able, labels=labels)

    def loss_terms(self, match: Match, batch: Batch) -> dict[str, Tensor]:
        sums = {
            "class": match.class_sums(self.class_loss, self.class_weights(match)),
            "box": match.box_sums(self.box_loss, self.box_weights(match, batch)),
            "objectness": (self.objectness_errors(match) * match.counted).sum(1),
        }
        return {name: self.normalised(each, match) for name, each in sums.items()}

    def class_weights(self, match: Match) -> Tensor:
        return match.labels != BACKGROUND

    def normalised(self, sums: Tensor, match: Match) -> Tensor:
        """Darknet sums over an image and averages over the batch."""
        return sums.mean()

    def scores(self, outputs: DenseOutputs) -> Tensor:
        return super().scores(outputs) * self.objectness(outputs)[..., None]
