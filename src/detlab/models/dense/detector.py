"""The one loss routine and the one decoding routine that every dense detector shares."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from detlab.models.backbones.base import Backbone
from detlab.models.dense.assigners import Assigner
from detlab.models.dense.coders import Coder
from detlab.models.dense.priors import Priors
from detlab.models.detector import Detector
from detlab.models.losses.box import BoxLoss
from detlab.models.losses.classification import ClassificationLoss
from detlab.models.necks.base import Neck
from detlab.ops.boxes import clip
from detlab.ops.nms import nms
from detlab.structures import BACKGROUND, Batch, Detections


class DenseOutputs(NamedTuple):
    logits: Tensor  # [B, P, K]
    offsets: Tensor  # [B, P, 4]
    priors: list[Tensor]  # [P_level, 4] for each level


@dataclass(frozen=True)
class Selection:
    """Which of the P x C scored boxes become detections."""

    score_threshold: float
    candidates_per_level: int
    nms_iou: float


class DenseDetector(Detector):
    family = "dense"

    def __init__(
        self,
        backbone: Backbone,
        neck: Neck,
        head: nn.Module,
        priors: Priors,
        coder: Coder,
        assigner: Assigner,
        class_loss: ClassificationLoss,
        box_loss: BoxLoss,
        selection: Selection,
    ) -> None:
        super().__init__()
        self.backbone, self.neck, self.head, self.priors = backbone, neck, head, priors
        self.coder, self.assigner, self.selection = coder, assigner, selection
        self.class_loss, self.box_loss = class_loss, box_loss
        self.score_threshold = selection.score_threshold

    def forward(self, batch: Batch) -> DenseOutputs:
        levels = self.neck(self.backbone(batch.images, batch.sizes))
        logits, offsets = self.head(levels)
        return DenseOutputs(logits, offsets, self.priors(levels, batch.images.shape[2:]))

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        """Each image's terms are divided by its own positives, so the loss is the same on any number of devices."""
        outputs, targets = self(batch), batch.targets
        with torch.autocast(batch.images.device.type, enabled=False):
            priors = torch.cat(outputs.priors)
            assigned = self.assigner(priors, targets)
            labels = torch.where(assigned.positive, targets.labels.gather(1, assigned.objects), BACKGROUND)
            boxes = targets.boxes.gather(1, assigned.objects[..., None].expand(-1, -1, 4))

            class_sums = self.class_loss(outputs.logits, labels, assigned.weights)
            if self.box_loss.wants_corners:
                box_terms = self.box_loss(self.coder.decode(outputs.offsets, priors), boxes)
            else:
                box_terms = self.box_loss(outputs.offsets.float(), self.coder.encode(boxes, priors))
            box_sums = torch.where(assigned.positive, box_terms, 0).sum(1)

            positives = assigned.positive.sum(1).clamp(min=1)
            return {"class": (class_sums / positives).mean(), "box": (box_sums / positives).mean()}

    @torch.no_grad()
    def predict(self, batch: Batch) -> list[Detections]:
        outputs = self(batch)
        with torch.autocast(batch.images.device.type, enabled=False):
            priors, counts = torch.cat(outputs.priors), [len(level) for level in outputs.priors]
            detections = []
            for logits, offsets, size in zip(outputs.logits, outputs.offsets, batch.sizes, strict=True):
                scores, rows, labels = self._candidates(self.class_loss.scores(logits), counts)
                boxes = clip(self.coder.decode(offsets[rows], priors[rows]), size)
                kept = nms(boxes, scores, labels, self.selection.nms_iou, self.max_dets)
                detections.append(Detections(boxes[kept], scores[kept], labels[kept]))
            return detections

    def _candidates(self, scores: Tensor, counts: list[int]) -> tuple[Tensor, Tensor, Tensor]:
        """The best of each level in [P, C] that pass the threshold, as scores, rows and labels."""
        classes, start = scores.shape[1], 0
        chosen = []
        for level in scores.split(counts):
            # A level's k best scores lie in its k best rows, and finding those first is C times less sorting.
            rows = (
                level.amax(1).topk(min(self.selection.candidates_per_level, len(level)), sorted=False).indices
            )
            flat = level[rows].flatten()
            best = flat.topk(min(self.selection.candidates_per_level, len(flat))).indices
            chosen.append(torch.stack([start + rows[best // classes], best % classes]))
            start += len(level)
        rows, labels = torch.cat(chosen, dim=1)
        passed = (scores[rows, labels] > self.score_threshold).nonzero().flatten()
        return scores[rows[passed], labels[passed]], rows[passed], labels[passed]
