"""CornerNet-Saccade. Law et al., "CornerNet-Lite: Efficient Keypoint Based Object Detection", 2019.

One network looks through square windows, each resampled to `view` pixels. Two hold the whole image, and their attention
maps and boxes say where the further ones zoom in. A training image gives one window of each kind.

Crops are taken from the image at `data.size`, not from the original. A box from the first look is zoomed by its size
class, as a peak of attention is.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torchvision.ops import roi_align

from detlab.models.corner.cornernet import CornerNet
from detlab.models.corner.head import CornerMaps, branch
from detlab.models.corner.targets import cells_at
from detlab.models.dense.assigners.base import at_slots
from detlab.models.losses.classification import ClassTargets
from detlab.models.losses.focal import FocalLoss
from detlab.models.parts import Parts
from detlab.ops.boxes import centres_and_sizes
from detlab.ops.nms import nms
from detlab.ops.portable import exporting
from detlab.settings import Share
from detlab.structures import BACKGROUND, Batch, Detections, Regions, Targets

SMALLER_VIEW = 192 / 255
MEDIUM, LARGE = 32, 96  # the longer side, in a view, from which an object is of that size class
SMALL_ZOOM = 4  # and half of it for each class after
SAME_PLACE_IOU = 0.5  # of two windows
EDGE = 8  # pixels of a view
ZOOM_JITTER, SHIFT_JITTER = 0.3, 0.3  # in training: octaves, and sides of the window


class Windows(NamedTuple):
    corners: Tensor  # [..., 2] the top left, in the image's pixels
    sides: Tensor  # [..., 1]

    @property
    def boxes(self) -> Tensor:
        return torch.cat([self.corners, self.corners + self.sides], -1)

    @classmethod
    def around(cls, centres: Tensor, sides: Tensor, extent: Tensor) -> Windows:
        """As near the centres as they can be without leaving an image of this width and height."""
        return cls((centres - sides / 2).minimum(extent - sides).clamp(min=0), sides)


def size_classes(boxes: Tensor) -> Tensor:
    """0 for small, 1 for medium and 2 for large, from boxes in a view's pixels."""
    longer = centres_and_sizes(boxes)[1].amax(-1)
    return (longer >= MEDIUM).long() + (longer > LARGE)


class CornerNetSaccade(CornerNet):
    levels_read = 3  # an attention map for each size class

    def __init__(
        self,
        parts: Parts,
        *,
        view: PositiveInt = 255,
        crops: NonNegativeInt = 12,
        attention_threshold: Share = 0.3,
        **options: Any,
    ) -> None:
        """Prediction zooms in on at most `crops` places."""
        super().__init__(parts, **options)
        self.view, self.crops, self.attention_threshold = view, crops, attention_threshold
        self.attention_loss, width = FocalLoss(1, True, alpha=None), self.neck.levels[0].channels
        self.attention = nn.ModuleList(
            nn.ModuleList(
                branch(level.channels, width, 3, self.attention_loss.initial_bias())
                for level in self.neck.levels
            )
            for _ in self.heads
        )

    def through(self, windows: Windows, images: Tensor, batch: Batch) -> Tensor:
        """What N windows show of their `images` [N], as [N, 3, view, view]. Beyond an image lies the mean colour."""
        with torch.autocast(images.device.type, enabled=False):
            pixels = self.backbone.normalise(batch.images, batch.sizes)
            seen = roi_align(pixels, torch.cat([images[:, None], windows.boxes], 1), self.view, aligned=True)
        return seen * self.backbone.std + self.backbone.mean

    def seen(self, windows: Windows, images: Tensor, batch: Batch) -> Batch:
        """With the objects in each window's pixels. One that its edge cuts is neither learned nor background."""
        targets, scale = batch.targets, self.view / windows.sides[:, None]
        whole = (targets.boxes[images] - windows.corners.repeat(1, 2)[:, None]) * scale
        boxes, visible = (shown := Regions.of(whole.clamp(0, self.view))).boxes, shown.valid
        valid = targets.valid[images] & visible & ((whole - boxes).abs().amax(-1) < 1)
        ignore = (targets.valid | targets.ignore)[images] & visible & ~valid
        sizes = batch.sizes.new_full((len(images), 2), self.view)
        return Batch(
            self.through(windows, images, batch), sizes, Targets(boxes, targets.labels[images], valid, ignore)
        )

    def attended(self, stack: int, levels: Sequence[Tensor]) -> list[Tensor]:
        """Logits [N, H, W] for small, medium and large objects."""
        return [layer(x)[:, 0] for layer, x in zip(self.attention[stack].children(), levels, strict=True)]

    def training_windows(self, batch: Batch) -> Windows:
        """For each image one of the two whole views, and then for each a zoom on one of its objects."""
        targets, extent = batch.targets, batch.sizes.flip(1).float()
        draws = torch.rand(len(extent), 5, device=extent.device)
        whole = extent.amax(1, keepdim=True) / torch.where(draws[:, :1] < 0.5, 1, SMALLER_VIEW)
        slots = (torch.rand_like(targets.boxes[..., 0]) + targets.valid).argmax(1, keepdim=True)
        boxes = at_slots(targets.boxes, slots)[:, 0]
        octaves = size_classes(boxes * self.view / whole)[:, None] + ZOOM_JITTER * (2 * draws[:, 1:2] - 1)
        sides = whole * 2**octaves / SMALL_ZOOM
        near = centres_and_sizes(boxes)[0] + SHIFT_JITTER * sides * (2 * draws[:, 2:4] - 1)
        centres = torch.where(targets.valid.gather(1, slots), near, extent * draws[:, 2:4])
        zoomed = Windows.around(centres, sides, extent)
        return Windows(torch.cat([torch.zeros_like(extent), zoomed.corners]), torch.cat([whole, sides]))

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        images = torch.arange(len(batch.images), device=batch.images.device).repeat(2)
        seen = self.seen(self.training_windows(batch), images, batch)
        pyramids = self.pyramids(seen)
        errors = [self._attention_term(self.attended(*each), seen.targets) for each in enumerate(pyramids)]
        return self.corner_terms(pyramids, seen.targets) | {"attention": torch.stack(errors).mean()}

    def attention_labels(self, attention: Sequence[Tensor], targets: Targets) -> list[Tensor]:
        """[N, H W] for each map. The cell at an object's centre is positive, in the map of its size class."""
        centres, classes, labels = centres_and_sizes(targets.boxes)[0], size_classes(targets.boxes), []
        for size_class, (logits, level) in enumerate(zip(attention, self.neck.levels, strict=True)):
            cells = cells_at(centres, level.stride, logits.shape[1:])
            own = torch.where(targets.valid & (classes == size_class), 0, BACKGROUND)
            labels.append(
                own.new_full(logits.flatten(1).shape, BACKGROUND).scatter_reduce(1, cells, own, "amax")
            )
        return labels

    def _attention_term(self, attention: Sequence[Tensor], targets: Targets) -> Tensor:
        labels = torch.cat(self.attention_labels(attention, targets), 1)
        logits = torch.cat([x.flatten(1) for x in attention], 1)[..., None]
        sums = self.attention_loss(logits, ClassTargets(labels, torch.ones_like(labels, dtype=torch.float32)))
        return sums.sum() / targets.valid.sum().clamp(min=1)

    @torch.no_grad()
    def predict(self, batch: Batch) -> list[Detections]:
        return [self._saccade(batch, index) for index in range(len(batch.images))]

    def look(self, seen: Batch, with_attention: bool) -> tuple[CornerMaps, list[Tensor]]:
        levels = self.neck.extract(self.backbone, seen.images, seen.sizes)
        return self.heads[-1](levels[0]), self.attended(-1, levels) if with_attention else []

    def _saccade(self, batch: Batch, index: int) -> Detections:
        one = batch.of_images([index])
        extent = one.sizes[0].flip(0).float()
        views = Windows(extent.new_zeros(2, 2), extent.max() / extent.new_tensor([[1], [SMALLER_VIEW]]))
        maps, attention = self.look(self.seen(views, one.sizes.new_zeros(2), one), with_attention=True)
        first = [self.paired(maps, view) for view in range(2)]
        found = [self.in_image(each, window, extent) for each, window in zip(first, views.boxes, strict=True)]
        crops = self.places(first, attention, views, extent)
        if count := len(crops.sides):
            maps, _ = self.look(self.seen(crops, one.sizes.new_zeros(count), one), with_attention=False)
            found += [
                self.in_image(self.paired(maps, i), window, extent) for i, window in enumerate(crops.boxes)
            ]
        return self.finished(Detections.joined(found), one.sizes[0])

    def places(
        self, first: Sequence[Detections], attention: Sequence[Tensor], views: Windows, extent: Tensor
    ) -> Windows:
        """Where to zoom in. Boxes rank above attention, and a place too near a better one of its zoom is dropped."""
        rows = []  # x and y in a view, size class, rank, and view
        for view, found in enumerate(first):
            sure = found.at(found.scores > self.attention_threshold)
            columns = size_classes(sure.boxes).float(), 1 + sure.scores, torch.full_like(sure.scores, view)
            rows.append(torch.cat([centres_and_sizes(sure.boxes)[0], torch.stack(columns, 1)], 1))
        for size_class, (logits, level) in enumerate(zip(attention, self.neck.levels, strict=True)):
            scores = logits.float().sigmoid()
            peaks = (scores > self.attention_threshold) & (
                scores == F.max_pool2d(scores, 3, stride=1, padding=1)
            )
            cells, ranks = peaks.nonzero(), scores[peaks]
            points = (cells[:, 1:].flip(1) + 0.5) * level.stride
            columns = torch.full_like(ranks, size_class), ranks, cells[:, 0].float()
            rows.append(torch.cat([points, torch.stack(columns, 1)], 1))
        points, classes, ranks, of_view = torch.cat(rows).split([2, 1, 1, 1], dim=1)
        whole = views.sides[of_view[:, 0].long()]
        windows = Windows.around(points * whole / self.view, whole * 2**classes / SMALL_ZOOM, extent)
        kept = nms(windows.boxes, ranks[:, 0], classes[:, 0].long(), SAME_PLACE_IOU, self.crops)
        corners, sides = windows.corners[kept], windows.sides[kept]
        if exporting():  # it looks as often whatever it sees, and the spare windows lie far outside the image
            spare = (0, 0, 0, self.crops - len(kept))
            corners, sides = F.pad(corners, spare, value=1e5), F.pad(sides, spare, value=1)
        return Windows(corners, sides)

    def in_image(self, found: Detections, window: Tensor, extent: Tensor) -> Detections:
        """A box that touches the window's edge may be part of an object, and goes unless the image ends there too."""
        inner = torch.cat([window[:2] > 0, window[2:] < extent - 0.5])
        touching = torch.cat([found.boxes[:, :2] < EDGE, found.boxes[:, 2:] > self.view - EDGE], 1)
        boxes = found.boxes * (window[2] - window[0]) / self.view + window[:2].repeat(2)
        whole = ~(touching & inner).any(1) & (boxes[:, :2] < extent).all(1)
        return Detections(boxes, found.scores, found.labels).at(whole)
