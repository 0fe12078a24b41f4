"""Dalal and Triggs, "Histograms of Oriented Gradients for Human Detection", 2005: a linear SVM on HOG blocks."""

import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor

from detlab.models.classical.engine import Picture, ScaleStep, Side, SlidingDetector, Window, learned, patches
from detlab.models.parts import Parts
from detlab.ops.hog import BINS, BLOCK_VALUES, CELL, block_histograms

GLYPH = 16  # pixels for a cell, in a picture


class LinearDetector(SlidingDetector):
    """A window's margin is the product of its sample with weights, plus a bias."""

    step = CELL
    cost: float  # the SVM's C
    biases: Tensor

    def has_learned(self, index: int) -> bool:
        return bool(self.biases[index] != 0)

    def set_weights(self, index: int, window: Window, weights: Tensor) -> None:
        """In the order of a sample's values, and then the bias."""
        raise NotImplementedError


class HOG(LinearDetector):
    family = "hog"
    rounds = 6

    def __init__(
        self,
        parts: Parts,
        *,
        window: Side = 64,
        scale_step: ScaleStep = 1.15,
        cost: PositiveFloat = 0.01,
        **options: Any,
    ) -> None:
        super().__init__(parts, window, CELL, scale_step, **options)
        self.cost, self.filters, self.biases = cost, learned(0), learned(0)

    def allocate(self, count: int, rows: int, columns: int) -> None:
        self.filters, self.biases = (
            learned(count, BLOCK_VALUES, rows // CELL - 1, columns // CELL - 1),
            learned(count),
        )

    def own(self, index: int, window: Window) -> Tensor:
        return self.filters[index, :, : window.rows // CELL - 1, : window.columns // CELL - 1]

    def describe(self, pixels: Tensor) -> Tensor:
        return block_histograms(pixels)

    def margins(self, features: Tensor, index: int, window: Window) -> Tensor:
        return correlated(features, self.own(index, window)) + self.biases[index]

    def samples(
        self, features: Tensor, index: int, window: Window, images: Tensor, ys: Tensor, xs: Tensor
    ) -> Tensor:
        return patches(features, images, ys // CELL, xs // CELL, *self.own(index, window).shape[1:]).flatten(
            1
        )

    def set_weights(self, index: int, window: Window, weights: Tensor) -> None:
        own = self.own(index, window)
        own.copy_(weights[:-1].view(own.shape))
        self.biases[index] = weights[-1]

    def pictures(self) -> Iterator[Picture]:
        for index, window in enumerate(self.windows):
            # A cell has a weight in each of up to four blocks.
            blocks = self.own(index, window).unflatten(0, (2, 2, BINS))
            cells = sum(F.pad(blocks[x, y], (x, 1 - x, y, 1 - y)) for x in (0, 1) for y in (0, 1))
            assert isinstance(cells, Tensor)
            for title, weights in (("positive weights", cells), ("negative weights", -cells)):
                yield Picture(window.label, title, glyphs(weights, first=0.5))


def correlated(features: Tensor, kernel: Tensor) -> Tensor:
    """The first of [N, C, H, W] with one kernel [C, h, w] -> [H', W'].

    A convolution with one output leaves the vector units idle, so each row of the kernel is an output, and they are
    summed along a diagonal.
    """
    rows = F.conv2d(features[:1], kernel.transpose(0, 1)[:, :, None])[0]
    return rows.unfold(1, len(rows), 1).diagonal(dim1=0, dim2=3).sum(-1)


def glyphs(weights: Tensor, first: float) -> Tensor:
    """[9, H, W] -> a picture with a star for each cell, whose strokes lie along the edges that it favours."""
    angles = ((torch.arange(BINS) + first) * math.pi / BINS)[:, None, None]
    places = torch.arange(GLYPH) - (GLYPH - 1) / 2
    strokes = (1 - (places * angles.cos() + places[:, None] * angles.sin()).abs()).clamp(min=0)
    strokes = strokes * (places**2 + places[:, None] ** 2 < (GLYPH / 2 - 1) ** 2)
    stars = (
        (weights.clamp(min=0)[:, :, None, :, None] * strokes[:, None, :, None])
        .amax(0)
        .flatten(2)
        .flatten(0, 1)
    )
    return stars / stars.max().clamp(min=1e-12)
