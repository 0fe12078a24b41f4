"""The region proposal network. Ren et al., "Faster R-CNN", 2015; on a pyramid, Lin et al., "FPN", 2017.

Its loss reads a few hundred anchors of an image's many thousands. So the head runs over the maps without a gradient,
and again with one at those anchors alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from detlab.errors import DetlabError, MeaninglessCombination
from detlab.models.dense.anchors import Fitting, Ratios, rounded_to_corners, with_ratios
from detlab.models.dense.assigners.base import Assigner, Guesses, at_slots, in_ignored_region
from detlab.models.dense.assigners.iou import IoUAssigner
from detlab.models.dense.coders import DeltaCoder
from detlab.models.dense.detector import DenseOutputs, Match
from detlab.models.dense.heads import as_rows, hidden_conv, output_conv
from detlab.models.dense.priors import Grid, Priors
from detlab.models.losses.box import BoxLoss, SmoothL1Loss
from detlab.models.losses.classification import ClassificationLoss
from detlab.models.losses.sigmoid import BinaryCrossEntropy
from detlab.models.parts import Parts
from detlab.models.region.proposals.base import Count, Proposals, Proposed
from detlab.models.region.sampling import balanced_sample
from detlab.ops.boxes import clip
from detlab.ops.nms import nms
from detlab.ops.portable import exporting
from detlab.ops.roi import Maps
from detlab.settings import Share
from detlab.structures import BACKGROUND, Batch, Level, Regions

SINGLE_LEVEL_SIDES = (32, 64, 128, 256, 512)
PYRAMID_SIDE = 8  # in strides
MAX_WIDTH = 512
POSITIVE_SHARE = 0.5
FAR_AWAY = -1e5

type Sides = Annotated[Sequence[PositiveFloat], Field(min_length=1)] | Literal["auto"]


class RPN(Proposals):
    learned = True

    def __init__(
        self,
        parts: Parts,
        levels: Sequence[Level],
        losses: tuple[ClassificationLoss, BoxLoss] | None = None,
        *,
        count: Count = "auto",
        candidates: PositiveInt = 1000,
        training_count: PositiveInt = 1000,
        training_candidates: PositiveInt = 1000,
        nms_iou: Share = 0.7,
        samples: PositiveInt = 256,
        anchors: Fitting = "auto",
        anchor_sizes: Sides = "auto",
        anchor_ratios: Ratios = (0.5, 1.0, 2.0),
        anchor_convention: Literal["paper", "torchvision"] = "paper",
        border_anchors: bool = True,
        min_anchors: PositiveInt | Literal["auto"] = "auto",
    ) -> None:
        """Each level passes its best `candidates` to NMS. Without `border_anchors`, those over the edge never learn.

        An object's best `min_anchors` are positive whatever their overlap. The papers have 1, which on one coarse
        level leaves small objects unproposed for long, so there `auto` is 9.
        """
        super().__init__(count)
        self.candidates, self.training_limits = candidates, (training_candidates, training_count)
        self.nms_iou, self.samples, self.border_anchors = nms_iou, samples, border_anchors
        strides = [level.stride for level in levels]
        strides += [2 * strides[-1]] * (len(levels) > 1)  # FPN's P6
        like_torchvision = anchor_convention == "torchvision"
        shapes = [with_ratios(sides, anchor_ratios) for sides in _sides(strides, anchor_sizes)]
        shapes = list(map(rounded_to_corners, shapes)) if like_torchvision else shapes
        self.priors = Priors(strides, shapes, anchors, spreads_all=True, like_torchvision=like_torchvision)
        self.coder = DeltaCoder()
        if parts.has("assigner") and min_anchors != "auto":
            raise MeaninglessCombination(
                "proposals.min_anchors is for the RPN's own rule; set it to auto, or assigner=none."
            )
        min_anchors = min_anchors if min_anchors != "auto" else 1 if len(levels) > 1 else 9
        self.assigner: Assigner = (
            parts.build("assigner")
            if parts.has("assigner")
            else IoUAssigner(positive_iou=0.7, negative_iou=0.3, min_priors=min_anchors)
        )
        self.class_loss, self.box_loss = losses or (BinaryCrossEntropy(1, True, prior=0.5), SmoothL1Loss())
        bias = torch.cat([torch.zeros(4), self.class_loss.initial_bias()])
        self.columns, width = len(bias), min(levels[0].channels, MAX_WIDTH)
        self.hidden = hidden_conv(levels[0].channels, width)
        self.output = output_conv(width, bias.repeat(self.priors.per_cell[0]), size=1)

    def forward(self, batch: Batch, levels: Maps, count: int, learning: bool) -> Proposed:
        maps = levels.maps + [levels.maps[-1][:, :, ::2, ::2]] * (len(levels.maps) > 1)
        outputs = self.outputs(maps, batch)
        with torch.autocast(batch.images.device.type, enabled=False):
            limits = self.training_limits if learning else (max(self.candidates, count), count)
            regions, scores = self.best(outputs, batch.sizes, *limits)
            terms = self.terms(outputs, Maps(maps, self.priors.strides), batch) if learning else {}
        return Proposed(regions, scores, terms)

    @torch.no_grad()
    def outputs(self, maps: Sequence[Tensor], batch: Batch) -> DenseOutputs:
        hidden = [x.relu_() for x in self.hidden.over_levels(maps)]
        rows = as_rows(self.output.over_levels(hidden), self.columns).float()
        return DenseOutputs(rows[..., 4:], rows[..., :4], None, self.priors(maps, batch.images.shape[2:]))

    def best(
        self, outputs: DenseOutputs, sizes: Tensor, candidates: int, count: int
    ) -> tuple[Regions, Tensor]:
        grid, scores = outputs.grid, self.class_loss.scores(outputs.logits)[..., 0]
        levels = zip(scores.split(grid.counts, 1), accumulate(grid.counts, initial=0), strict=False)
        rows = torch.cat([start + x.topk(min(candidates, x.shape[1])).indices for x, start in levels], 1)
        boxes = self.coder.decode(at_slots(outputs.offsets, rows), Grid.of(grid.boxes[rows]))
        best_boxes, best_scores = [], []
        for own, own_scores, own_rows, size in zip(boxes, at_slots(scores, rows), rows, sizes, strict=True):
            regions = Regions.of(clip(own, size))
            own, own_scores, own_rows = (x[regions.valid] for x in (regions.boxes, own_scores, own_rows))
            kept = nms(own, own_scores, grid.levels[own_rows], self.nms_iou, count)
            best_boxes.append(own[kept])
            best_scores.append(own_scores[kept])
        regions = Regions.padded(best_boxes, count if exporting() else None)
        most = regions.valid.shape[1]
        return regions, torch.stack([F.pad(each, (0, most - len(each))) for each in best_scores])

    def terms(self, outputs: DenseOutputs, maps: Maps, batch: Batch) -> dict[str, Tensor]:
        grid, targets = outputs.grid, replace(batch.targets, labels=torch.zeros_like(batch.targets.labels))
        guesses = Guesses(
            lambda: self.coder.decode(outputs.offsets, grid),
            lambda: self.class_loss.scores(outputs.logits),
            1,
        )
        allowed, usable = ~in_ignored_region(grid, targets), grid
        inside = torch.ones_like(allowed)
        if not self.border_anchors:
            inside = (grid.boxes[:, :2] >= 0).all(1) & (
                grid.boxes[:, 2:] <= batch.sizes.flip(1)[:, None]
            ).all(2)
            # Out of every object's reach, so that its best anchor is one of the others.
            usable = replace(grid, centres=torch.where(inside.any(0)[:, None], grid.centres, FAR_AWAY))
        assigned = self.assigner(usable, targets, guesses)
        positive, negative = assigned.positive & inside, ~assigned.positive & allowed & inside
        if assigned.ignored is not None:
            negative &= ~assigned.ignored
        rows, taken = balanced_sample(positive, negative, self.samples, POSITIVE_SHARE)

        anchors, positive = grid.boxes[rows], at_slots(positive, rows) & taken
        true = torch.where(
            positive[..., None], at_slots(targets.boxes, at_slots(assigned.objects, rows)), anchors
        )
        again = self.outputs_at(maps, grid, rows)
        sampled = DenseOutputs(again[..., 4:], again[..., :4], None, Grid.of(anchors))
        match = Match(sampled, self.coder, positive, taken, torch.where(positive, 0, BACKGROUND), true)
        count = taken.sum().clamp(min=1)
        return {
            "proposal_class": match.class_sums(self.class_loss, taken).sum() / count,
            "proposal_box": match.box_sums(self.box_loss, positive).sum() / count,
        }

    def outputs_at(self, maps: Maps, grid: Grid, rows: Tensor) -> Tensor:
        """The head at these anchors [B, n] alone, as [B, n, columns]."""
        levels, per_cell = grid.levels[rows], self.priors.per_cell[0]
        within = rows - rows.new_tensor(list(accumulate(grid.counts, initial=0)))[levels]
        patches = maps.patches(
            torch.arange(len(rows), device=rows.device)[:, None], levels, within // per_cell
        )
        hidden = F.linear(patches, self.hidden.weight.permute(0, 2, 3, 1).flatten(1), self.hidden.bias).relu()
        cells = F.linear(hidden, self.output.weight.flatten(1), self.output.bias).unflatten(
            -1, (per_cell, -1)
        )
        return cells.take_along_dim((within % per_cell)[..., None, None], dim=2).squeeze(2)


def _sides(strides: Sequence[int], sides: Sides) -> Sequence[Tensor]:
    """Each level's."""
    if sides == "auto":
        sides = SINGLE_LEVEL_SIDES if len(strides) == 1 else [PYRAMID_SIDE * stride for stride in strides]
    if len(sides) % len(strides):
        raise DetlabError(
            f"proposals.anchor_sizes has {len(sides)} sizes; give the same number to each of the {len(strides)} levels."
        )
    return torch.tensor(sides).chunk(len(strides))
