"""Felzenszwalb et al., "Object Detection with Discriminatively Trained Part-Based Models", 2010.

Each window is a component of its class's mixture, and is searched mirrored too. Parts read cells of half the size on
the root's own level. The image's edge is repeated outwards, in place of the truncation feature. There is no box
prediction from the parts, and no rescoring by context.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from detlab.models.classical.engine import Picture, ScaleStep, Side, Window, learned, patches
from detlab.models.classical.hog import GLYPH, LinearDetector, correlated, glyphs
from detlab.models.parts import Parts
from detlab.ops.distance_transform import distance_transform, shift_costs
from detlab.ops.hog import BINS, CELL, CELL_VALUES, cell_histograms, signed_votes

PART, REACH = 6, 4  # a part's side, and how far it may move, in its own cells
FIRST_COST, LEAST_COST = 0.02, 0.001  # of a shift's square
SHIFT_SCALE = 0.1  # of the shifts in a sample, which makes the SVM slow to change their costs


class Cells(NamedTuple):
    coarse: Tensor  # [N, 31, H / 8, W / 8]
    fine: Tensor | None  # twice as many each way, once there are parts


class DPM(LinearDetector):
    family = "dpm"
    rounds = 7
    mirrors = True
    anchors: Tensor  # [K, P, 2] the top and left of each part at rest, in fine cells from the root's

    def __init__(
        self,
        parts: Parts,
        *,
        window: Side = 56,
        scale_step: ScaleStep = 1.15,
        cost: PositiveFloat = 0.002,
        part_count: PositiveInt = 8,
        **options: Any,
    ) -> None:
        super().__init__(parts, window, CELL // 2, scale_step, **options)
        self.cost, self.part_count = cost, part_count
        self.roots, self.biases, self.parts, self.costs = (learned(0) for _ in range(4))
        self.register_buffer("anchors", torch.zeros(0, dtype=torch.int64))

    def allocate(self, count: int, rows: int, columns: int) -> None:
        self.roots, self.biases = learned(count, CELL_VALUES, rows // CELL, columns // CELL), learned(count)

    @property
    def has_parts(self) -> bool:
        return len(self.parts) > 0

    def root(self, index: int, window: Window) -> Tensor:
        return self.roots[index, :, : window.rows // CELL, : window.columns // CELL]

    def add_parts(self) -> None:
        """Each in turn covers the most of the root's positive energy that is left, and starts as the root there."""
        count = len(self.table), self.part_count
        self.parts, self.costs = learned(*count, CELL_VALUES, PART, PART), learned(*count, 2, 2)
        self.costs[..., 0], self.anchors = FIRST_COST, torch.zeros(*count, 2, dtype=torch.int64)
        for index, window in enumerate(self.windows):
            finer = F.interpolate(self.root(index, window)[None], scale_factor=2, mode="bicubic")[0]
            energy = finer.clamp(min=0).square().sum(0)
            for part in range(self.part_count):
                covered = F.avg_pool2d(energy[None], PART, stride=1)[0]
                y, x = divmod(int(covered.argmax()), covered.shape[1])
                self.anchors[index, part] = torch.tensor([y, x])
                self.parts[index, part] = finer[:, y : y + PART, x : x + PART] / 2
                energy[y : y + PART, x : x + PART] *= (
                    0.1  # not to zero, or the last parts would have no preference
                )

    def describe(self, pixels: Tensor) -> Cells:
        votes = signed_votes(pixels)
        return Cells(
            cell_histograms(votes, CELL), cell_histograms(votes, CELL // 2) if self.has_parts else None
        )

    def margins(self, features: Cells, index: int, window: Window) -> Tensor:
        total = correlated(features.coarse, self.root(index, window)) + self.biases[index]
        if features.fine is not None:
            placed = distance_transform(
                F.conv2d(features.fine[:1], self.parts[index])[0], self.costs[index], REACH
            )
            for best, (y, x) in zip(placed, self.anchors[index].tolist(), strict=True):
                total += best[y::2, x::2][: total.shape[0], : total.shape[1]]
        return total

    def samples(
        self, features: Cells, index: int, window: Window, images: Tensor, ys: Tensor, xs: Tensor
    ) -> Tensor:
        """The root's cells, each part's where it scores best, and how far each has moved."""
        ys, xs = ys // CELL, xs // CELL
        root = patches(features.coarse, images, ys, xs, *self.root(index, window).shape[1:]).flatten(1)
        if features.fine is None:
            return root
        at_rest = 2 * torch.stack([ys, xs], 1)[:, None] + self.anchors[index]  # [n, P, 2]
        scores = F.pad(F.conv2d(features.fine, self.parts[index]), (REACH,) * 4, value=-torch.inf)
        side, every = 2 * REACH + 1, torch.arange(self.part_count)
        around = scores.unfold(2, side, 1).unfold(3, side, 1)[
            images[:, None], every, at_rest[..., 0], at_rest[..., 1]
        ]
        down, across = shift_costs(self.costs[index], REACH).unbind(1)
        best = (around - down[:, :, None] - across[:, None]).flatten(2).argmax(2)
        shifts = torch.stack([best // side, best % side], -1) - REACH
        tops, lefts = (at_rest + shifts).unbind(-1)
        cells = patches(features.fine, images[:, None], tops, lefts, PART, PART)
        return torch.cat(
            [root, cells.flatten(1), -SHIFT_SCALE * torch.stack([shifts**2, shifts], -1).flatten(1)], 1
        )

    def set_weights(self, index: int, window: Window, weights: Tensor) -> None:
        tensors = [
            self.root(index, window),
            *([self.parts[index], self.costs[index]] if self.has_parts else []),
        ]
        for tensor, values in zip(tensors, weights[:-1].split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(values.view(tensor.shape))
        if self.has_parts:
            self.costs[index].mul_(SHIFT_SCALE)[..., 0].clamp_(min=LEAST_COST)
        self.biases[index] = weights[-1]

    def pictures(self) -> Iterator[Picture]:
        for index, window in enumerate(self.windows):
            root = self.root(index, window)
            yield Picture(window.label, "root", glyphs(_unsigned(root), first=0))
            if self.has_parts:
                laid = torch.zeros(BINS, 2 * root.shape[1], 2 * root.shape[2])
                for part, (y, x) in zip(self.parts[index], self.anchors[index].tolist(), strict=True):
                    laid[:, y : y + PART, x : x + PART] = _unsigned(part)
                starts = self.anchors[index].flip(1)
                yield Picture(
                    window.label,
                    "parts",
                    glyphs(laid, first=0),
                    GLYPH * torch.cat([starts, starts + PART], 1),
                )


def _unsigned(weights: Tensor) -> Tensor:
    return weights[: 3 * BINS].clamp(min=0).unflatten(0, (3, BINS)).sum(0)
