"""YOLOv1 and Fast YOLO. Redmon et al., "You Only Look Once", 2016.

The S x S grid covers each image, whatever its shape and its batch's padding, so boxes are learned in a square frame
and stretched back. The head holds the layers that the paper adds for detection. By default it is far narrower than
the paper's, and starts cell by cell, since a few hundred images can't teach each cell its own weights. It also reads
stride 16, since below 448 px stride 32 has fewer cells than the 14 x 14 that it works on. `experiment=yolov1_voc` has
the paper's head. The convolutions have batch norms, which add 13,184 parameters to the paper's 271,703,550.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from detlab.models.dense.detector import DenseOutputs, Match
from detlab.models.dense.levels import LevelNumber
from detlab.models.dense.priors import Grid, Priors
from detlab.models.dense.yolo.base import YOLO, raw_objectness
from detlab.models.dense.yolo.coders import RootCoder
from detlab.models.dense.yolo.connected import ConnectedHead, Halving, resample_images
from detlab.models.parts import Parts
from detlab.settings import Share
from detlab.structures import Batch, Detections, Targets

CELL = 64  # a cell's side in the frame, which with 7 cells is the paper's input
NO_OBJECT_WEIGHT = 0.5


@dataclass(frozen=True)
class FrameGrid(Grid):
    sizes_of_images: Tensor  # [B, 2] height and width


class YOLOv1(YOLO):
    coder: RootCoder

    def forward(self, batch: Batch) -> DenseOutputs:
        (level,) = self.neck.extract(self.backbone, batch.images, batch.sizes)
        frame = int(self.coder.image_side)
        level = resample_images(level, batch.sizes / self.neck.levels[0].stride, 2 * frame // CELL)
        logits, offsets, confidence = self.head([level])
        grid = self.priors([level[..., ::2, ::2]], (frame, frame))
        in_frame = FrameGrid(**vars(grid), sizes_of_images=batch.sizes)
        return DenseOutputs(logits, offsets.float(), confidence.float(), in_frame)

    def match(self, outputs: DenseOutputs, targets: Targets) -> Match:
        assert isinstance(outputs.grid, FrameGrid)
        boxes = targets.boxes / self._stretch(outputs.grid.sizes_of_images)[:, None]
        return super().match(outputs, replace(targets, boxes=boxes))

    def detect(self, outputs: DenseOutputs, sizes: Tensor) -> list[Detections]:
        found = super().detect(outputs, torch.full_like(sizes, self.coder.image_side))
        pairs = zip(found, self._stretch(sizes), sizes.flip(1).repeat(1, 2), strict=True)
        # Rounding could carry a box that ends on the frame's edge just past the image's.
        return [replace(one, boxes=(one.boxes * stretch).minimum(edges)) for one, stretch, edges in pairs]

    def objectness(self, outputs: DenseOutputs) -> Tensor:
        return raw_objectness(outputs).clamp(0, 1)

    def objectness_errors(self, match: Match) -> Tensor:
        confidence = raw_objectness(match.outputs)
        return torch.where(match.positive, (confidence - match.iou) ** 2, NO_OBJECT_WEIGHT * confidence**2)

    def _stretch(self, sizes: Tensor) -> Tensor:
        """[B, 4] from corners in the frame to those in each image."""
        return sizes.flip(1).repeat(1, 2) / self.coder.image_side


def yolov1(
    parts: Parts,
    *,
    grid: PositiveInt = 7,
    boxes_per_cell: PositiveInt = 2,
    level: LevelNumber = 4,
    width: PositiveInt = 256,
    convolutions: Annotated[Sequence[PositiveInt], Field(min_length=2)] = (256, 256, 256, 64),
    halving: Halving = "convolution",
    hidden: Annotated[Sequence[PositiveInt], Field(min_length=1)] | Literal["auto"] = "auto",
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0,
    box_weight: NonNegativeFloat = 5.0,
    score_threshold: Share = 0.005,
) -> YOLOv1:
    """`level` and `width` are the neck's. `hidden=auto` is one layer as wide as its input, started cell by cell."""
    backbone, neck = parts.features([2**level], width)
    class_loss = parts.class_loss(background=False)
    head = ConnectedHead(
        [width, *convolutions], halving, hidden, dropout, grid, boxes_per_cell, class_loss.initial_bias()
    )
    # There are no anchors. To an assigner that goes by overlap, a box stands for its cell.
    priors = Priors([CELL], [torch.full((boxes_per_cell, 2), CELL)])
    network = (backbone, neck, head, priors, RootCoder(grid * CELL), class_loss)
    return YOLOv1(parts, network, score_threshold, box_weight)
