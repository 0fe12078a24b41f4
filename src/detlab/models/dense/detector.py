"""The one loss routine and the one decoding routine that every dense detector shares.

A model whose paper differs in one step, such as how terms are normalised, overrides that step's method.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn

from detlab.models.backbones.base import Backbone
from detlab.models.dense.assigners.base import Assigner, Guesses, at_slots, in_ignored_region
from detlab.models.dense.coders import Coder
from detlab.models.dense.priors import Grid, Priors
from detlab.models.detector import Detector
from detlab.models.losses.box import BoxLoss
from detlab.models.losses.classification import ClassificationLoss, ClassTargets
from detlab.models.necks.base import Neck
from detlab.models.parts import Parts
from detlab.ops.boxes import clip, iou
from detlab.structures import BACKGROUND, Batch, Detections, Targets

CANDIDATES_PER_DETECTION = 10
"""Each level's best scores go on to suppression: the papers' 1,000 for 100 detections, as an object has several."""


class DenseOutputs(NamedTuple):
    logits: Tensor  # [B, P, K]
    offsets: Tensor  # [B, P, 4] float32, as the coder takes them
    quality: Tensor | None  # [B, P] float32 logits of objectness or centre-ness
    grid: Grid

    def of_image(self, index: int) -> DenseOutputs:
        quality = None if self.quality is None else self.quality[index, None]
        return DenseOutputs(self.logits[index, None], self.offsets[index, None], quality, self.grid)


@dataclass(frozen=True)
class Match:
    """Each prior beside what it should predict; [B, P] unless said."""

    outputs: DenseOutputs
    coder: Coder
    positive: Tensor
    counted: Tensor  # positive or background, rather than ignored
    labels: Tensor  # BACKGROUND where not positive
    boxes: Tensor  # [B, P, 4] the prior itself where not positive, which is harmless in any loss
    quality: Tensor | None = None  # the assigner's
    heat: Tensor | None = None  # [B, P, C]

    @cached_property
    def predicted(self) -> Tensor:
        """[B, P, 4] corners, with their gradient."""
        return self.coder.decode(self.outputs.offsets, self.outputs.grid)

    @cached_property
    def iou(self) -> Tensor:
        """Of `predicted` with `boxes`, detached."""
        return iou(self.predicted.detach(), self.boxes)

    def class_sums(self, loss: ClassificationLoss, weights: Tensor) -> Tensor:
        """The loss at priors of these weights [B, P], summed for each image."""
        quality = self.iou if loss.wants_quality and self.quality is None else self.quality
        return loss(self.outputs.logits, ClassTargets(self.labels, weights.float(), quality, self.heat))

    def box_sums(self, loss: BoxLoss, weights: Tensor) -> Tensor:
        """The loss at priors of these weights [B, P], summed for each image."""
        if loss.wants_corners:
            terms = loss(self.predicted, self.boxes)
        else:
            terms = loss(self.outputs.offsets, self.coder.encode(self.boxes, self.outputs.grid))
        return (terms * weights).sum(1)


class DenseDetector(Detector):
    family = "dense"
    static_methods = ("loss",)

    def __init__(
        self,
        parts: Parts,
        backbone: Backbone,
        neck: Neck,
        head: nn.Module,
        priors: Priors,
        coder: Coder,
        class_loss: ClassificationLoss,
        score_threshold: float,
    ) -> None:
        """`head` maps the neck's levels to `HeadOutputs`. `parts` brings the rest of what the user chose."""
        super().__init__()
        self.backbone, self.neck, self.head, self.priors = backbone, neck, head, priors
        self.coder, self.class_loss, self.box_loss = coder, class_loss, parts.box_loss()
        self.assigner: Assigner = parts.build("assigner")
        self.suppression, self.score_threshold = parts.suppression(), score_threshold

    def forward(self, batch: Batch) -> DenseOutputs:
        levels = self.neck.extract(self.backbone, batch.images, batch.sizes)
        logits, raw, quality = self.head(levels)
        grid = self.grid(levels, batch)
        return DenseOutputs(
            logits, self.coder.activate(raw.float()), None if quality is None else quality.float(), grid
        )

    def grid(self, levels: list[Tensor], batch: Batch) -> Grid:
        return self.priors(levels, batch.images.shape[2:])

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        outputs = self(batch)
        with torch.autocast(batch.images.device.type, enabled=False):
            return self.loss_terms(self.match(outputs, batch.targets), batch)

    @torch.no_grad()
    def match(self, outputs: DenseOutputs, targets: Targets) -> Match:
        grid = outputs.grid
        guesses = Guesses(
            lambda: self.coder.decode(outputs.offsets, grid),
            lambda: self.scores(outputs),
            self.class_loss.num_classes,
        )
        assigned = self.assigner(grid, targets, guesses)
        positive, ignored = assigned.positive, in_ignored_region(grid, targets)
        if assigned.ignored is not None:
            ignored |= assigned.ignored
        labels = torch.where(positive, at_slots(targets.labels, assigned.objects), BACKGROUND)
        boxes = torch.where(positive[..., None], at_slots(targets.boxes, assigned.objects), grid.boxes)
        return Match(
            outputs, self.coder, positive, positive | ~ignored, labels, boxes, assigned.quality, assigned.heat
        )

    def loss_terms(self, match: Match, batch: Batch) -> dict[str, Tensor]:
        return {
            "class": self.normalised(match.class_sums(self.class_loss, match.counted), match),
            "box": self.normalised(match.box_sums(self.box_loss, match.positive), match),
        }

    def normalised(self, sums: Tensor, match: Match) -> Tensor:
        """Each image's sum [B] -> the term. Most papers divide by the positives of the device's whole batch."""
        return sums.sum() / match.positive.sum().clamp(min=1)

    def scores(self, outputs: DenseOutputs) -> Tensor:
        """[B, P, C], by which detections are ranked."""
        return self.class_loss.scores(outputs.logits)

    @torch.no_grad()
    def predict(self, batch: Batch) -> list[Detections]:
        return self.detect(self(batch), batch.sizes)

    def detect(self, outputs: DenseOutputs, sizes: Tensor) -> list[Detections]:
        detections = []
        with torch.autocast(sizes.device.type, enabled=False):
            for index, size in enumerate(sizes):
                # Image by image, since a batch's scores in float32 can be larger than all of its features.
                one = outputs.of_image(index)
                scores, rows, labels = self._candidates(self.ranked_scores(one)[0], outputs.grid.counts)
                boxes = clip(self.coder.decode(one.offsets, one.grid)[0, rows], size)
                found = Detections(boxes, scores, labels)
                detections.append(self.suppression(found, self.score_threshold, self.max_dets))
        return detections

    def ranked_scores(self, outputs: DenseOutputs) -> Tensor:
        """`scores`, with zero for any prior that can't become a detection."""
        return self.scores(outputs)

    def _candidates(self, scores: Tensor, counts: list[int]) -> tuple[Tensor, Tensor, Tensor]:
        """The best of each level in [P, C] that pass the threshold, as scores, rows and labels."""
        classes, start = scores.shape[1], 0
        most, chosen = CANDIDATES_PER_DETECTION * max(100, self.max_dets), []
        for level in scores.split(counts):
            # A level's k best scores lie in its k best rows, and finding those first is C times less sorting.
            rows = level.amax(1).topk(min(most, len(level)), sorted=False).indices
            flat = level[rows].flatten()
            best = flat.topk(min(most, len(flat))).indices
            chosen.append(torch.stack([start + rows[best // classes], best % classes]))
            start += len(level)
        rows, labels = torch.cat(chosen, dim=1)
        passed = (scores[rows, labels] > self.score_threshold).nonzero().flatten()
        return scores[rows[passed], labels[passed]], rows[passed], labels[passed]
