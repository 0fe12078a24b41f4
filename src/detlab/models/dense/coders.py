"""Coders: between boxes [B, P, 4] and the offsets from priors that a head outputs."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from detlab.models.dense.priors import Grid
from detlab.ops.boxes import centres_and_sizes, corners

MAX_LOG_GROWTH = math.log(1000 / 16)  # keeps exp finite early in training


class Coder(ABC):
    def activate(self, raw: Tensor) -> Tensor:
        """From the head's float32 output to the offsets that `encode` gives and `decode` takes."""
        return raw

    @abstractmethod
    def encode(self, boxes: Tensor, grid: Grid) -> Tensor: ...

    @abstractmethod
    def decode(self, offsets: Tensor, grid: Grid) -> Tensor:
        """No box comes out with its corners swapped."""


class DeltaCoder(Coder):
    """Girshick et al., "R-CNN", 2014: the centre's shift in units of the prior's size, and the log of the growth.

    SSD divides the two by its "variances".
    """

    def __init__(self, shift_unit: float = 1.0, growth_unit: float = 1.0) -> None:
        self.shift_unit, self.growth_unit = shift_unit, growth_unit

    def encode(self, boxes: Tensor, grid: Grid) -> Tensor:
        centres, sizes = centres_and_sizes(boxes)
        shift = (centres - grid.centres) / (grid.sizes * self.shift_unit)
        return torch.cat([shift, (sizes / grid.sizes).log() / self.growth_unit], dim=-1)

    def decode(self, offsets: Tensor, grid: Grid) -> Tensor:
        shift, growth = offsets.split(2, dim=-1)
        sizes = (growth * self.growth_unit).clamp(max=MAX_LOG_GROWTH).exp() * grid.sizes
        return corners(grid.centres + shift * (grid.sizes * self.shift_unit), sizes)
