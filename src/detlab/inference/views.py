"""The views of an image that a detector is shown: tiles, mirror images and scales. And how their findings merge."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import batched, product
from typing import Annotated, NamedTuple

import numpy as np
import torch
from pydantic import Field

from detlab.data.images import Size
from detlab.data.pipeline.resize import Resize
from detlab.errors import DetlabError
from detlab.evaluation.matching import find_pairs, spans
from detlab.ops.boxes import area, intersection, iou
from detlab.ops.nms import nms
from detlab.settings import Settings
from detlab.structures import Detections

MOST_VIEWS = 100_000  # of one image
SAME_OBJECT_IOU = 0.6
EDGE_SHARE = 0.01  # of a tile; a box that ends so near its edge was probably cut by it
COVERED_SHARE = 0.8  # of a cut box, for a whole one to replace it


class View(NamedTuple):
    window: tuple[int, int, int, int]  # its corners in the image
    size: Size  # at the network's input
    flipped: bool

    def in_image(self, found: Detections) -> Detections:
        (left, top, right, bottom), (height, width) = self.window, self.size
        boxes, masks = found.boxes.double(), found.masks
        if self.flipped:
            x1, y1, x2, y2 = boxes.unbind(1)
            boxes = torch.stack([width - x2, y1, width - x1, y2], 1)
            masks = None if masks is None else masks.flip(2)
        scales = boxes.new_tensor([(right - left) / width, (bottom - top) / height] * 2)
        return replace(found, boxes=boxes * scales + boxes.new_tensor([left, top] * 2), masks=masks)


class Search(Settings):
    """By default, one view: the whole image, resized as in validation."""

    tile: Annotated[int, Field(ge=32)] | None = None  # a side, in the image's own pixels
    tile_overlap: Annotated[float, Field(ge=0.05, le=0.75)] = 0.25
    flip: bool = False
    scales: Annotated[tuple[Annotated[float, Field(ge=0.25, le=4)], ...], Field(min_length=1)] = (1.0,)

    @property
    def is_plain(self) -> bool:
        return not self.tile and not self.flip and self.scales == (1,)

    def views(self, size: Size, resize: Resize) -> list[View]:
        """Window by window. The whole image comes first, for the objects that no tile holds."""
        (height, width), flips = size, (False, True)[: 1 + self.flip]
        windows = [(0, 0, width, height)]
        if self.tile and max(size) > self.tile:
            rows, columns = (self._spans(side, self.tile) for side in size)
            if len(rows) * len(columns) * len(self.scales) * len(flips) > MOST_VIEWS:
                raise DetlabError(
                    f"tile={self.tile} makes more than {MOST_VIEWS:,} views of {width}x{height} pixels; raise it."
                )
            windows += [(left, top, right, bottom) for (top, bottom), (left, right) in product(rows, columns)]
        views = []
        for window, scale, flipped in product(windows, self.scales, flips):
            rows_in, columns_in = resize(np.array([window[3] - window[1], window[2] - window[0]])).tolist()
            shape = max(1, round(scale * rows_in)), max(1, round(scale * columns_in))
            views.append(View(window, shape, flipped))
        return views

    def _spans(self, side: int, tile: int) -> list[tuple[int, int]]:
        """The fewest that overlap enough, evenly spread."""
        if side <= tile:
            return [(0, side)]
        count = 1 + math.ceil((side - tile) / (tile * (1 - self.tile_overlap)))
        return [
            (start, start + tile) for start in np.linspace(0, side - tile, count).round().astype(int).tolist()
        ]

    def merged(self, views: Sequence[View], found: Sequence[Detections], each: int, cap: bool) -> Detections:
        """Of each view's findings in the image's pixels, at most `each` for a window, or with `cap` in all."""
        per_window = len(self.scales) * (1 + self.flip)
        whole, *tiles = (_voted(own, each) for own in batched(found, per_window, strict=True))
        if not tiles:
            return whole
        assert self.tile
        overlap, image = self.tile * self.tile_overlap, torch.tensor(views[0].window)
        parts, cuts = [], []
        for view, own in zip(views[per_window::per_window], tiles, strict=True):
            window = torch.tensor(view.window)
            cut = ((own.boxes - window).abs() < EDGE_SHARE * self.tile) & (window != image)
            # The next tile shows all of a piece that lies within their overlap, and more of its object.
            short = (own.boxes[:, 2:] - own.boxes[:, :2] < overlap - 2 * EDGE_SHARE * self.tile).repeat(1, 2)
            kept = ~(cut & short).any(1)
            parts.append(own.at(kept))
            cuts.append(cut[kept].any(1))
        tiled, cut = Detections.joined(parts), torch.cat(cuts)
        pieces, uncut = tiled.at(cut), tiled.at(~cut)
        # The model never learned objects as small as the whole image shows them, so tiles must bear those out.
        borne_out = _holding(whole, pieces)[0] & _longer(whole, overlap)
        complete = Detections.joined([whole.at(borne_out | _longer(whole, self.tile)), uncut])
        held = _holding(complete.at(_longer(complete, overlap)), pieces)[1]
        every = Detections.joined([complete, pieces.at(~held)])
        return every.at(_apart(every)[: each if cap else None])


def _voted(views: Sequence[Detections], limit: int) -> Detections:
    """Each object keeps its best score, and takes the mean of the boxes that agree with it, weighted by theirs."""
    if len(views) == 1:
        return views[0]
    every = Detections.joined(views)
    best = every.at(nms(every.boxes.float(), every.scores.float(), every.labels, SAME_OBJECT_IOU, limit))
    agree = (iou(best.boxes[:, None], every.boxes) > SAME_OBJECT_IOU) & (best.labels[:, None] == every.labels)
    weights = agree * every.scores.double().clamp(min=1e-6)
    total = weights.sum(1, keepdim=True)  # 0 for a box without area, which agrees not even with itself
    return replace(best, boxes=torch.where(total > 0, weights @ every.boxes / total, best.boxes))


def _longer(found: Detections, side: float) -> torch.Tensor:
    return (found.boxes[:, 2:] - found.boxes[:, :2] > side).any(1)


def _holding(holders: Detections, pieces: Detections) -> tuple[torch.Tensor, torch.Tensor]:
    """Which boxes hold a piece of their class, with at least half its score, and which pieces are so held."""
    holding, held = torch.zeros_like(holders.labels, dtype=torch.bool), []
    for rows in torch.arange(len(pieces.scores)).split(256):
        some = pieces.at(rows).map(lambda values: values[:, None])
        holds = intersection(some.boxes, holders.boxes) > COVERED_SHARE * area(some.boxes)
        holds &= (some.labels == holders.labels) & (some.scores < 2 * holders.scores)
        holding |= holds.any(0)
        held.append(holds.any(1))
    return holding, torch.cat(held)


def _apart(every: Detections) -> torch.Tensor:
    """NMS, best first. Only boxes that touch are compared, since a large image holds hundreds of thousands."""
    order = every.scores.argsort(descending=True, stable=True)
    boxes, labels = every.boxes[order].numpy(), every.labels[order].numpy()
    # Each band of rows is a group, which a box enters for every band that it touches.
    band = max(1.0, 2 * float(np.median(boxes[:, 3] - boxes[:, 1]))) if len(boxes) else 1.0
    first, last = (boxes[:, 1::2] // band).astype(np.int64).T
    rows = np.repeat(np.arange(len(boxes)), last - first + 1)
    groups = spans(first, last - first + 1) * (labels.max(initial=0) + 1) + labels[rows]
    pairs = find_pairs(boxes[rows], groups, boxes[rows], groups, np.zeros(len(rows), bool), SAME_OBJECT_IOU)
    kept = [True] * len(boxes)
    for worse, better in zip(rows[pairs.detections].tolist(), rows[pairs.objects].tolist(), strict=True):
        if better < worse and kept[better]:
            kept[worse] = False
    return order[torch.tensor(kept, dtype=torch.bool)]
