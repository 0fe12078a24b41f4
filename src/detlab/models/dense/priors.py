"""Priors: the reference boxes that a dense head's outputs are relative to."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from detlab.ops.boxes import corners

PAPER_SCALE = 4.0


class Priors(nn.Module, ABC):
    per_cell: int

    @abstractmethod
    def forward(self, maps: Sequence[Tensor], image_size: Sequence[int]) -> list[Tensor]:
        """For each map, its priors as boxes [H * W * per_cell, 4], cell by cell."""

    def fit(self, object_sizes: Tensor) -> None:
        """Adapt to the training objects' widths and heights [M, 2], in input pixels, before training."""


class Anchors(Priors):
    """Ren et al., "Faster R-CNN", 2015: at each cell, boxes of every aspect ratio and size.

    A level's smallest anchor is `scale` strides wide, and its `octaves` sizes divide the way to the next
    level's. `scale="auto"` is the papers' 4, with the finest level's sizes spread down to reach the small
    training objects. Shrinking the other levels too would leave each object fewer positives, and slow the
    learning. torchvision's convention rounds the anchors and centres them on the cells' corners.
    """

    shapes: Tensor  # [L, per_cell, 2] width and height. A buffer, so that fitted sizes reach the checkpoint.

    def __init__(
        self,
        strides: Sequence[int],
        scale: float | Literal["auto"],
        octaves: int,
        ratios: Sequence[float],
        convention: Literal["paper", "torchvision"] = "paper",
    ) -> None:
        super().__init__()
        self.strides, self.octaves, self.ratios = list(strides), octaves, list(ratios)
        self.fitted, self.like_torchvision = scale == "auto", convention == "torchvision"
        self.per_cell = octaves * len(ratios)
        scale = PAPER_SCALE if scale == "auto" else scale
        self.register_buffer("shapes", self._shapes(scale, scale))

    def fit(self, object_sizes: Tensor) -> None:
        if self.fitted:
            sides = object_sizes.prod(1).sqrt()
            small = float(sides.kthvalue(1 + len(sides) // 50).values)
            # An anchor much narrower than its stride would leave gaps that no anchor covers.
            self.shapes.copy_(self._shapes(PAPER_SCALE, min(PAPER_SCALE, max(1.5, small / self.strides[0]))))

    def _shapes(self, scale: float, finest_scale: float) -> Tensor:
        octaves = torch.arange(self.octaves, dtype=torch.float64) / self.octaves
        sides = scale * torch.tensor(self.strides)[:, None] * 2**octaves
        sides[0] *= (finest_scale / scale) ** (1 - octaves)
        if self.like_torchvision:
            sides = sides.floor()
        stretch = torch.tensor(self.ratios).sqrt()
        shapes = sides.float()[:, None, :, None] * torch.stack([1 / stretch, stretch], dim=1)[:, None]
        return ((shapes / 2).round() * 2 if self.like_torchvision else shapes).flatten(1, 2)

    def forward(self, maps: Sequence[Tensor], image_size: Sequence[int]) -> list[Tensor]:
        anchors = []
        for x, stride, shapes in zip(maps, self.strides, self.shapes, strict=True):
            axes = []
            for cells, pixels in zip(x.shape[2:], image_size, strict=True):
                index = torch.arange(cells, dtype=torch.float32, device=shapes.device)
                axes.append(index * (pixels // cells) if self.like_torchvision else (index + 0.5) * stride)
            centres = torch.stack(torch.meshgrid(axes[1], axes[0], indexing="xy"), dim=-1)
            anchors.append(corners(centres[:, :, None], shapes).flatten(0, 2))
        return anchors
