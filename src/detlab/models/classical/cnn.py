"""A classifier with box regression, slid over an image pyramid. Sermanet et al., "OverFeat", 2014.

Its fully connected layers are convolutions, so one pass scores every window of a level. It learns by gradients from
all of them at once, as a dense detector, and the loss mines the hard negatives.
"""

from collections.abc import Sequence
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from detlab.errors import MeaninglessCombination
from detlab.models.classical.shapes import unit_shapes
from detlab.models.dense.assigners.base import at_slots
from detlab.models.dense.coders import DeltaCoder
from detlab.models.dense.detector import DenseDetector, DenseOutputs, Match
from detlab.models.dense.heads import HeadOutputs, as_rows, output_conv
from detlab.models.dense.levels import LevelNumber, strides_of
from detlab.models.dense.priors import Grid, Priors
from detlab.models.detector import Detector, without_padding
from detlab.models.parts import Parts
from detlab.ops.boxes import area, clip
from detlab.settings import Share
from detlab.structures import BACKGROUND, Batch, Detections

SIZES = (2**-0.5, 1.0)  # of a window's objects, so that levels an octave apart leave no gap
CODER = DeltaCoder(0.1, 0.2)


class WindowHead(nn.Module):
    """A hidden layer over a window of `cells` x `cells`, and from it a box and the classes for each kind of object."""

    def __init__(self, width: int, cells: int, kinds: int, class_bias: Tensor, padded: bool) -> None:
        super().__init__()
        self.columns = 4 + len(class_bias)
        self.hidden = output_conv(width, torch.zeros(width), cells, std=(2 / width) ** 0.5 / cells)
        self.hidden.padding = self.hidden.padding if padded else (0, 0)
        self.output = output_conv(width, torch.cat([torch.zeros(4), class_bias]).repeat(kinds), size=1)

    def forward(self, levels: Sequence[Tensor]) -> HeadOutputs:
        rows = as_rows([self.output(self.hidden(x).relu_()) for x in levels], self.columns)
        return HeadOutputs(rows[..., 4:], rows[..., :4])


class WindowPriors(Priors):
    """The same windows on every level. Their shapes come from the training boxes."""

    def __init__(self, strides: Sequence[int], side: int, shapes: int) -> None:
        sides = side * torch.tensor(SIZES).repeat(shapes)[:, None].expand(-1, 2)
        super().__init__(strides, [stride * sides for stride in strides])

    def fit(self, object_sizes: Tensor, input_size: int) -> None:
        units = unit_shapes(object_sizes, self.per_cell[0] // len(SIZES))
        self.shapes *= units.repeat_interleave(len(SIZES), 0).repeat(len(self.strides), 1)


class Localiser(Detector):
    """The whole image is the one window. It learns the largest object, and finds one box."""

    family = "whole_image"
    sees_padding = True

    def __init__(self, parts: Parts, level: int, width: int, cells: int, score_threshold: float) -> None:
        super().__init__()
        self.backbone, self.neck = parts.features([2**level], width)
        self.class_loss, self.box_loss, self.suppression = (
            parts.class_loss(),
            parts.box_loss(),
            parts.suppression(),
        )
        self.head = WindowHead(width, cells, 1, self.class_loss.initial_bias(), padded=False)
        self.cells, self.score_threshold = cells, score_threshold

    def forward(self, batch: Batch) -> DenseOutputs:
        (x,) = self.neck.extract(self.backbone, batch.images, batch.sizes)
        images = F.pad(batch.sizes.flip(1), (2, 0)).float()[:, None]
        # Each image's own part of the map, as `cells` x `cells`, whatever its padding.
        places = (torch.arange(2 * self.cells, device=x.device) + 0.5) / self.cells
        covered = images[:, None, :, 2:] / self.neck.levels[0].stride
        grid = torch.stack(torch.meshgrid(places, places, indexing="xy"), -1) * covered
        grid = torch.stack([grid[..., 0] / x.shape[3], grid[..., 1] / x.shape[2]], -1) - 1
        window = F.avg_pool2d(F.grid_sample(x.float(), grid, padding_mode="border", align_corners=False), 2)
        logits, offsets, _ = self.head([window])
        return DenseOutputs(logits, offsets.float(), None, Grid.of(images))

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        outputs, targets = self(batch), batch.targets
        largest = (area(targets.boxes) * targets.valid).argmax(1, keepdim=True)
        positive = at_slots(targets.valid, largest)
        labels = torch.where(positive, at_slots(targets.labels, largest), BACKGROUND)
        counted = positive | ~targets.ignore.any(1, keepdim=True)
        match = Match(outputs, CODER, positive, counted, labels, at_slots(targets.boxes, largest))
        with torch.autocast(batch.images.device.type, enabled=False):
            return {
                "class": match.class_sums(self.class_loss, counted).mean(),
                "box": match.box_sums(self.box_loss, positive).mean(),
            }

    @torch.no_grad()
    def predict(self, batch: Batch) -> list[Detections]:
        return without_padding(batch, self._detect)

    def _detect(self, batch: Batch) -> list[Detections]:
        outputs = self(batch)
        scores, labels = self.class_loss.scores(outputs.logits).max(2)
        boxes = clip(CODER.decode(outputs.offsets, outputs.grid), batch.sizes[0])
        found = map(Detections, boxes, scores, labels, strict=True)
        return [each.at(each.scores > self.score_threshold) for each in found]


def sliding_cnn(
    parts: Parts,
    *,
    min_level: LevelNumber = 4,
    max_level: LevelNumber = 7,
    width: PositiveInt = 128,
    cells: Annotated[int, Field(ge=3, le=15)] = 5,
    shapes: PositiveInt = 2,
    whole_image: bool = False,
    score_threshold: Share = 0.01,
) -> Detector:
    """A window is `cells` wide on its level's map. The outermost are context, and the rest the object."""
    if cells % 2 == 0:
        raise MeaninglessCombination(f"model.cells={cells} leaves a window no middle cell; make it odd.")
    if whole_image:
        parts.used.add("assigner")  # so that this one setting is enough; the one window needs none
        return Localiser(parts, min_level, width, cells, score_threshold)
    strides, class_loss = strides_of(min_level, max_level), parts.class_loss()
    backbone, neck = parts.features(strides, width)
    priors = WindowPriors(strides, cells - 2, shapes)
    head = WindowHead(width, cells, priors.per_cell[0], class_loss.initial_bias(), padded=True)
    return DenseDetector(parts, backbone, neck, head, priors, CODER, class_loss, score_threshold)
