"""One stage of a region detector: it classifies each region and refines its box."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from detlab.models.dense.assigners.base import at_slots
from detlab.models.dense.coders import DeltaCoder
from detlab.models.dense.detector import DenseOutputs, Match
from detlab.models.dense.priors import Grid
from detlab.models.losses.box import BoxLoss
from detlab.models.losses.classification import ClassificationLoss
from detlab.models.region.extractors import Pool
from detlab.models.region.sampling import Pairing
from detlab.structures import BACKGROUND, Regions, Targets

SHIFT_UNIT, GROWTH_UNIT = 0.1, 0.2  # the usual deviations of the first stage's targets


@dataclass(frozen=True)
class Losses:
    """The user's, and the layout of outputs that follows from them."""

    classes: ClassificationLoss
    boxes: BoxLoss | None  # None where the network learns no boxes
    per_class_boxes: bool

    @property
    def spare(self) -> int:
        """Where background has a logit it has a box and a mask too, which nothing uses, as in the released models."""
        return int(len(self.classes.initial_bias()) > self.classes.num_classes)

    @property
    def box_columns(self) -> int:
        return 4 * (self.spare + (self.classes.num_classes if self.per_class_boxes else 1)) * bool(self.boxes)

    def labels_of_columns(self, classifiers: int) -> Tensor:
        """Of a stage's logits, and then of its boxes."""
        boxes = torch.arange(self.box_columns) // 4 - self.spare
        shared = torch.full_like(boxes, BACKGROUND)
        return torch.cat(
            [self.classes.labels_of_columns().repeat(classifiers), boxes if self.per_class_boxes else shared]
        )


class StageOutputs(NamedTuple):
    logits: Tensor  # [B, R, classifiers, K]
    offsets: Tensor  # [B, R, C or 1, 4]
    regions: Regions

    def offsets_for(self, labels: Tensor) -> Tensor:
        """[B, R] -> [B, R, 4]."""
        slots = labels.clamp(0, self.offsets.shape[2] - 1)
        return self.offsets.take_along_dim(slots[..., None, None], dim=2).squeeze(2)


class Stage(nn.Module):
    """It has a classifier for each of `ious`, and learns boxes at the first. A later stage's offsets are `finer`."""

    def __init__(
        self,
        make_head: Callable[[Tensor, int], nn.Module],
        losses: Losses,
        ious: Sequence[float],
        finer: int = 1,
    ) -> None:
        super().__init__()
        self.losses, self.ious, self.spare = losses, list(ious), losses.spare
        class_bias = losses.classes.initial_bias().repeat(len(ious))
        self.class_columns, self.head = len(class_bias), make_head(class_bias, losses.box_columns)
        self.coder = DeltaCoder(SHIFT_UNIT / finer, GROWTH_UNIT / finer)

    def forward(self, pool: Pool, regions: Regions, images: Tensor) -> StageOutputs:
        """`images` [B] are those of the rows of `regions`."""
        shape = regions.valid.shape
        pooled = pool(regions.boxes.flatten(0, 1), images.repeat_interleave(shape[1]))
        rows = self.head(pooled).float().unflatten(0, shape)
        logits = rows[..., : self.class_columns].unflatten(2, (len(self.ious), -1))
        if not self.losses.boxes:
            return StageOutputs(logits, rows.new_zeros(*shape, 1, 4), regions)
        offsets = rows[..., self.class_columns :].unflatten(2, (-1, 4))
        return StageOutputs(logits, offsets[:, :, self.spare :], regions)

    def scores(self, outputs: StageOutputs) -> Tensor:
        """[B, R, C], the mean of the classifiers'."""
        return self.losses.classes.scores(outputs.logits).mean(2) * outputs.regions.valid[..., None]

    @torch.no_grad()
    def refined(self, outputs: StageOutputs, sizes: Tensor) -> Regions:
        """Each region's box for its likeliest class, inside images of these `sizes` [B, 2]."""
        offsets = outputs.offsets_for(self.scores(outputs).argmax(2))
        boxes = self.coder.decode(offsets, Grid.of(outputs.regions.boxes))
        return Regions.of(
            boxes.clamp(min=0).minimum(sizes.flip(1).repeat(1, 2)[:, None]), outputs.regions.valid
        )

    def errors(self, outputs: StageOutputs, pairing: Pairing, targets: Targets) -> dict[str, Tensor]:
        """Each region's loss [B, R], by term."""
        with torch.autocast(outputs.logits.device.type, enabled=False):
            matches = [self._match(outputs, index, pairing, targets) for index in range(len(self.ious))]
            classes = [match.class_sums(self.losses.classes, match.counted) for match in matches]
            errors = {"class": torch.stack(classes).sum(0)}
            if self.losses.boxes:
                errors["box"] = matches[0].box_sums(self.losses.boxes, matches[0].positive)
        return {name: each.view_as(pairing.overlap) for name, each in errors.items()}

    def _match(self, outputs: StageOutputs, classifier: int, pairing: Pairing, targets: Targets) -> Match:
        """With each region as an image of its own, since the losses give a sum for each image."""
        positive, boxes = pairing.overlap >= self.ious[classifier], outputs.regions.boxes
        labels = torch.where(positive, at_slots(targets.labels, pairing.slots), BACKGROUND)
        true = torch.where(positive[..., None], at_slots(targets.boxes, pairing.slots), boxes)
        logits, offsets, boxes, positive, counted, labels, true = (
            each.flatten(0, 1)[:, None]
            for each in (
                *(outputs.logits[:, :, classifier], outputs.offsets_for(labels), boxes),
                *(positive, positive | pairing.may_be_background, labels, true),
            )
        )
        return Match(
            DenseOutputs(logits, offsets, None, Grid.of(boxes)), self.coder, positive, counted, labels, true
        )
