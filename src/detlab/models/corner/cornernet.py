"""CornerNet. Law and Deng, "CornerNet: Detecting Objects as Paired Keypoints", 2018.

CornerNet-Squeeze (Law et al., "CornerNet-Lite", 2019) is the same on a lighter hourglass, a level coarser, with 1x1
branches. The Gaussians have the radius of the authors' corrected release.
"""

from collections.abc import Sequence
from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from detlab.models.corner.head import CornerHead, CornerMaps
from detlab.models.corner.targets import CornerTargets, corner_targets
from detlab.models.dense.levels import LevelNumber
from detlab.models.dense.priors import Grid, Priors
from detlab.models.detector import Detector, without_padding
from detlab.models.parts import Parts
from detlab.ops.boxes import clip
from detlab.settings import Share
from detlab.structures import Batch, Detections, Targets

PUSH_MARGIN = 1.0
CANDIDATES_PER_DETECTION = 10


def pull_and_push(embeddings: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """The paper's equations 4 and 5, from both corners' embeddings [2, B, G], averaged over the images."""
    means, count = embeddings.mean(0), valid.sum(1)
    pull = ((embeddings - means).square().sum(0) * valid).sum(1) / count.clamp(min=1)
    others = (
        valid[:, :, None] & valid[:, None] & ~torch.eye(valid.shape[1], dtype=torch.bool, device=valid.device)
    )
    shortfalls = (PUSH_MARGIN - (means[:, :, None] - means[:, None]).abs()).relu() * others
    return pull.mean(), (shortfalls.sum((1, 2)) / (count * (count - 1)).clamp(min=1)).mean()


class CornerNet(Detector):
    family = "corner"
    static_methods = ("pyramids",)
    sees_padding = True
    levels_read = 1

    def __init__(
        self,
        parts: Parts,
        *,
        level: LevelNumber = 2,
        width: PositiveInt | Literal["backbone"] = "backbone",
        branch_kernel: Literal[1, 3] = 3,
        min_iou: Annotated[float, Field(gt=0, lt=1)] = 0.3,
        pull_weight: NonNegativeFloat = 0.1,
        push_weight: NonNegativeFloat = 0.1,
        corners: PositiveInt = 100,
        max_gap: PositiveFloat = 0.5,
        gap_penalty: NonNegativeFloat = 0.0,
        score_threshold: Share = 0.01,
    ) -> None:
        """The best `corners` of each kind are paired, where their embeddings differ by no more than `max_gap`.

        A `gap_penalty` ranks the surer pairs first, which the paper does not do.
        """
        super().__init__()
        self.stride = 2**level
        strides = [self.stride << index for index in range(self.levels_read)]
        self.backbone, self.neck = parts.features(strides, width, any_width=True)
        self.class_loss, self.box_loss = parts.class_loss(), parts.box_loss()
        # Every hourglass of a stack has a head that learns, and the last one's predicts.
        self.heads = nn.ModuleList(
            CornerHead(self.neck.levels[0].channels, branch_kernel, self.class_loss.initial_bias())
            for _ in range(1 if self.neck.runs_backbone else self.backbone.stacks)
        )
        self.cells = Priors([self.stride], [torch.full((1, 2), self.stride)])
        self.min_iou, self.pull_weight, self.push_weight = min_iou, pull_weight, push_weight
        self.corners, self.max_gap, self.gap_penalty = corners, max_gap, gap_penalty
        self.suppression, self.score_threshold = parts.suppression(), score_threshold

    def pyramids(self, batch: Batch) -> list[list[Tensor]]:
        """The levels that each head reads."""
        if len(self.heads) == 1:
            return [self.neck.extract(self.backbone, batch.images, batch.sizes)]
        return [self.neck(maps) for maps in self.backbone.each_stack(batch.images, batch.sizes)]

    def forward(self, batch: Batch) -> CornerMaps:
        return self.heads[-1](self.neck.extract(self.backbone, batch.images, batch.sizes)[0])

    def grid(self, maps: CornerMaps) -> Grid:
        return self.cells([maps.embeddings.new_empty(0, 0, *maps.shape)], maps.shape)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return self.corner_terms(self.pyramids(batch), batch.targets)

    def corner_terms(self, pyramids: Sequence[Sequence[Tensor]], targets: Targets) -> dict[str, Tensor]:
        stacks = [head(levels[0]) for head, levels in zip(self.heads, pyramids, strict=True)]
        with torch.autocast(targets.boxes.device.type, enabled=False):
            wanted = self.wanted(stacks[0], targets)
            each = [self.terms(maps, wanted, targets) for maps in stacks]
        return {name: torch.stack([terms[name] for terms in each]).mean() for name in each[0]}

    def wanted(self, maps: CornerMaps, targets: Targets) -> CornerTargets:
        return corner_targets(
            targets, self.grid(maps), self.stride, self.class_loss.num_classes, self.min_iou
        )

    def terms(self, maps: CornerMaps, wanted: CornerTargets, targets: Targets) -> dict[str, Tensor]:
        count = targets.valid.sum().clamp(min=1)
        offsets, centres = (
            torch.cat(each.unbind(), -1)
            for each in (maps.offsets.take_along_dim(wanted.cells[..., None], 2), wanted.centres)
        )
        if self.box_loss.wants_corners:
            first, second = (centres + self.stride * offsets).split(2, dim=-1)
            errors = self.box_loss(
                torch.cat([first.minimum(second), first.maximum(second)], -1), targets.boxes
            )
        else:
            errors = self.box_loss(offsets, (targets.boxes - centres) / self.stride)
        pull, push = pull_and_push(maps.embeddings.gather(2, wanted.cells), targets.valid)
        return {
            "class": self.class_loss(maps.logits.flatten(0, 1), wanted.classes).sum() / count,
            "offset": (errors * targets.valid).sum() / count,
            "pull": self.pull_weight * pull,
            "push": self.push_weight * push,
        }

    @torch.no_grad()
    def predict(self, batch: Batch) -> list[Detections]:
        return without_padding(batch, lambda exact: self.detect(self(exact), exact.sizes))

    def detect(self, maps: CornerMaps, sizes: Tensor) -> list[Detections]:
        return [self.finished(self.paired(maps, index), size) for index, size in enumerate(sizes)]

    def finished(self, found: Detections, size: Tensor) -> Detections:
        found = Detections(clip(found.boxes, size), found.scores, found.labels)
        best = found.scores.topk(
            min(CANDIDATES_PER_DETECTION * max(100, self.max_dets), len(found.scores))
        ).indices
        return self.suppression(found.at(best), self.score_threshold, self.max_dets)

    def paired(self, maps: CornerMaps, image: int) -> Detections:
        """Two corners make a box if they have one class, lie the right way round, and have like embeddings."""
        heat = self.class_loss.scores(maps.logits[:, image]).unflatten(1, maps.shape).permute(0, 3, 1, 2)
        peaks = (heat * (heat == F.max_pool2d(heat, 3, stride=1, padding=1))).permute(0, 2, 3, 1).flatten(1)
        scores, best = peaks.topk(min(self.corners * max(100, self.max_dets) // 100, peaks.shape[1]))
        cells, labels = best // heat.shape[1], best % heat.shape[1]
        offsets = maps.offsets[:, image].take_along_dim(cells[..., None], 1)
        points = self.grid(maps).centres[cells] + self.stride * offsets
        embeddings = maps.embeddings[:, image].gather(1, cells)

        gaps = (embeddings[0, :, None] - embeddings[1]).abs()
        together = (scores[0, :, None] + scores[1]) / 2 * (-self.gap_penalty * gaps).exp()
        fit = (
            (labels[0, :, None] == labels[1])
            & (points[0, :, None] < points[1]).all(-1)
            & (gaps <= self.max_gap)
        )
        fit &= (together > self.score_threshold) & (scores[0, :, None] * scores[1] > self.score_threshold**2)
        first, second = fit.nonzero().unbind(1)
        return Detections(
            torch.cat([points[0, first], points[1, second]], 1), together[first, second], labels[0, first]
        )
