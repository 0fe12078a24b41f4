"""Priors: the reference boxes that a dense head's outputs are relative to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from detlab.models.dense.anchors import Fitting, clustered, reaching_small_objects
from detlab.ops.boxes import centres_and_sizes, corners


class Layout(NamedTuple):
    """How one level's priors are ordered: row by row, then cell by cell, then within the cell."""

    rows: int
    columns: int
    per_cell: int


@dataclass(frozen=True)
class Grid:
    """The P priors of one batch, finest level first. Pairs are (x, y) or (width, height), in pixels."""

    centres: Tensor  # [P, 2] those of the cells too
    sizes: Tensor  # [P, 2]
    cells: Tensor  # [P, 2] the size of each prior's cell, which is its level's stride unless spread evenly
    levels: Tensor  # [P] an index into `layouts`
    layouts: tuple[Layout, ...]

    @classmethod
    def of(cls, boxes: Tensor) -> Grid:
        """Any boxes [..., 4] as priors, for a coder. They lie on no level."""
        centres, sizes = centres_and_sizes(boxes)
        return Grid(centres, sizes, sizes, boxes.new_zeros(0, dtype=torch.int64), ())

    @property
    def boxes(self) -> Tensor:
        return corners(self.centres, self.sizes)

    @property
    def counts(self) -> list[int]:
        """The number of priors on each level."""
        return [math.prod(layout) for layout in self.layouts]


class Priors(nn.Module):
    """The same shapes at each cell of a level. A point, as in FCOS, is a level with one shape."""

    shapes: Tensor  # [sum(per_cell), 2]. A buffer, so that fitted shapes reach the checkpoint.

    def __init__(
        self,
        strides: Sequence[int],
        shapes: Sequence[Tensor],
        fitting: Fitting = "fixed",
        *,
        design_size: int | None = None,
        spread_from: float = math.inf,
        spreads_all: bool = False,
        like_torchvision: bool = False,
    ) -> None:
        """`shapes` holds each level's widths and heights [A, 2] in pixels.

        With `design_size`, those are for an input of that size, and scale with the one trained on. Levels of stride
        `spread_from` or more divide the image evenly among however many cells they have. `auto` spreads the finest
        level's shapes, or with `spreads_all` those of every level. torchvision puts priors on the cells' corners.
        """
        super().__init__()
        self.strides, self.fitting, self.design_size = list(strides), fitting, design_size
        self.spread_from, self.spreads_all, self.like_torchvision = spread_from, spreads_all, like_torchvision
        self.per_cell = [len(level) for level in shapes]
        self.register_buffer("shapes", torch.cat(list(shapes)).float())

    def fit(self, object_sizes: Tensor, input_size: int) -> None:
        """Called once before training, with the objects' widths and heights [M, 2] in input pixels."""
        if self.design_size:
            self.shapes *= input_size / self.design_size
        if self.fitting == "kmeans":
            self.shapes.copy_(clustered(object_sizes, len(self.shapes)))
        elif self.fitting == "auto" and self.spreads_all:
            areas = self.shapes.prod(1)
            octaves = max(1.0, float((areas.max() / areas.min()).log2()) / 2)
            self.shapes.copy_(reaching_small_objects(self.shapes, self.strides[0], object_sizes, octaves))
        elif self.fitting == "auto":
            finest = self.shapes[: self.per_cell[0]]
            finest.copy_(reaching_small_objects(finest, self.strides[0], object_sizes))

    def forward(self, maps: Sequence[Tensor], image_size: Sequence[int]) -> Grid:
        """`maps` give each level's rows and columns, and `image_size` is the padded height and width."""
        layouts, tables = [], []
        for level, (x, shapes) in enumerate(zip(maps, self.shapes.split(self.per_cell), strict=True)):
            layouts.append(Layout(*x.shape[2:], len(shapes)))  # type: ignore[call-arg]
            table = shapes.new_full((*layouts[-1], 7), level)
            table[..., 2:4] = shapes
            for axis in (0, 1):
                count = x.shape[3 - axis]
                first, step, cell = self._spacing(self.strides[level], count, image_size[1 - axis])
                positions = first + step * torch.arange(count, dtype=torch.float32, device=shapes.device)
                table[..., axis] = positions.view(-1, 1, 1) if axis else positions.view(-1, 1)
                table[..., 4 + axis] = cell
            tables.append(table.flatten(0, 2))
        centres, sizes, cells, levels = torch.cat(tables).split(2, dim=1)
        return Grid(
            centres.contiguous(), sizes.contiguous(), cells.contiguous(), levels[:, 0].long(), tuple(layouts)
        )

    def _spacing(self, stride: int, count: int, pixels: int) -> tuple[float, float, float]:
        """Along one axis: the first centre, the distance between centres, and the size of a cell."""
        if self.like_torchvision:
            return 0, pixels // count, stride
        step = pixels / count if stride >= self.spread_from else stride
        return step / 2, step, step
