"""He et al., "Mask R-CNN", 2017: a small mask for each region, learned only for its object's class.

Over a cascade there is one mask head, which learns from the first stage's samples.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from detlab.models.parts import Parts
from detlab.models.region.detector import RegionDetector
from detlab.models.region.extractors import Extractor, RoIAlign, Scene
from detlab.models.region.heads import strongest
from detlab.models.region.sampling import paired
from detlab.models.region.stage import Stage
from detlab.ops.convolution import Conv2d
from detlab.ops.roi import SAMPLES, bilinear_taps, sample_points, spans
from detlab.structures import Batch, Detections, PackedMasks, Regions

type Convention = Literal["paper", "torchvision"]


class MaskHead(nn.Module):
    """3x3 convolutions, then a transposed one that doubles the size. Each of PANet's levels has its own first."""

    def __init__(self, extractor: Extractor, width: int, depth: int, columns: int) -> None:
        super().__init__()
        self.first = nn.ModuleList(
            Conv2d(extractor.channels, width, 3, padding=1) for _ in range(extractor.branches)
        )
        self.later = nn.ModuleList(Conv2d(width, width, 3, padding=1) for _ in range(depth - 1))
        self.enlarge = nn.ConvTranspose2d(width, width, 2, stride=2)
        self.output = nn.Linear(width, columns)
        for layer in (*self.first, *self.later, self.enlarge, self.output):
            assert isinstance(layer.weight, Tensor) and isinstance(layer.bias, Tensor)  # noqa: PT018
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            nn.init.zeros_(layer.bias)
        nn.init.normal_(self.output.weight, std=0.001)

    def forward(self, pooled: Sequence[Tensor], columns: Tensor) -> Tensor:
        """The logits [N, 2S, 2S] of each region's own column [N]. Those of the other classes are never computed."""
        x = strongest([conv(each) for conv, each in zip(self.first, pooled, strict=True)]).relu()
        for conv in self.later:
            x = conv(x).relu_()
        x = self.enlarge(x).relu_().permute(0, 2, 3, 1)
        logits = (x.flatten(1, 2) @ self.output.weight[columns, :, None]).view(x.shape[:3])
        return logits.float() + self.output.bias[columns, None, None]


def mask_targets(
    masks: PackedMasks,
    images: Tensor,
    slots: Tensor,
    boxes: Tensor,
    size: int,
    extent: Sequence[int],
    convention: Convention,
) -> Tensor:
    """[N, size, size] the objects' masks as RoIAlign sees them through `boxes`, in a batch of this height and width.

    The paper's are binary. torchvision's are soft, lie half a pixel off, and sample every pixel of a bin.
    """
    starts, lengths = spans(boxes, half_pixel=convention == "paper")
    samples = torch.full_like(lengths, SAMPLES) if convention == "paper" else (lengths / size).ceil()
    most, taps = SAMPLES if convention == "paper" else int(samples.max()), []
    for axis in (0, 1):
        count = samples[:, axis, None, None]
        points = sample_points(starts[:, axis], lengths[:, axis], size, count, most)
        pixels, weights = bilinear_taps(points, extent[1 - axis])
        taps.append((pixels, weights * (torch.arange(2 * most, device=count.device) % most < count) / count))
    (xs, across), (ys, down) = taps
    images, slots = (each.view(-1, 1, 1, 1, 1) for each in (images, slots))
    values = masks.at(images, slots, xs[:, None, None], ys[..., None, None])
    shares = ((values * across[:, None, None]).sum(4) * down[..., None]).sum(2)
    return (shares >= 0.5).float() if convention == "paper" else shares


class MaskDetector(RegionDetector):
    predicts_masks = True

    def __init__(
        self,
        parts: Parts,
        *,
        mask_size: PositiveInt = 14,
        mask_width: PositiveInt = 256,
        mask_depth: PositiveInt = 4,
        mask_convention: Convention = "paper",
        **options: Any,
    ) -> None:
        """Regions are pooled to `mask_size`, by RoIAlign if the boxes' extractor can't. Masks are twice that."""
        super().__init__(parts, **options)
        self.mask_extractor: Extractor = (
            parts.build("roi", self.neck, None, size=mask_size)
            if self.extractor.suits_masks
            else RoIAlign(self.neck, None, size=mask_size)
        )
        first = self.stages[0]
        assert isinstance(first, Stage)
        self.spare, self.positive_iou, self.mask_convention = first.spare, first.ious[0], mask_convention
        self.mask_head = MaskHead(self.mask_extractor, mask_width, mask_depth, self.spare + parts.num_classes)

    @property
    def reads_levels(self) -> bool:
        return True

    def further_terms(self, scene: Scene, regions: Regions) -> dict[str, Tensor]:
        targets = scene.batch.targets
        assert targets.masks is not None
        pairing = paired(regions, targets)
        wanted = (pairing.overlap >= self.positive_iou) & targets.masks.present.gather(1, pairing.slots)
        # With no positive the head still runs, on one region of no weight, or other ranks would wait for its gradient.
        chosen = wanted.clone()
        chosen[0, 0] |= ~wanted.any()
        images, rows = chosen.nonzero().unbind(1)
        boxes, slots = regions.boxes[images, rows], pairing.slots[images, rows]
        pooled = self.mask_extractor.over(scene)(boxes, images)
        logits = self.mask_head(pooled, self.spare + targets.labels[images, slots])
        extent = scene.batch.images.shape[2:]
        true = mask_targets(
            targets.masks, images, slots, boxes, logits.shape[1], extent, self.mask_convention
        )
        errors = F.binary_cross_entropy_with_logits(logits, true, reduction="none").mean((1, 2))
        return {"mask": (errors * wanted[images, rows]).mean()}

    @torch.no_grad()
    def predict(self, batch: Batch) -> list[Detections]:
        scene, detections = self.scene(batch), []
        pool = self.mask_extractor.over(scene)
        for index, found in enumerate(self.detect(scene)):
            # One region more, since not every layer takes none.
            boxes, labels = F.pad(found.boxes, (0, 0, 0, 1)), F.pad(found.labels, (0, 1))
            logits = self.mask_head(pool(boxes, torch.full_like(labels, index)), self.spare + labels)
            detections.append(replace(found, masks=logits[:-1].sigmoid()))
        return detections
