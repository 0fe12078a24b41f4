"""Coders: between boxes and the offsets from priors that a head outputs."""

import math
from typing import Protocol

import torch
from torch import Tensor

from detlab.ops.boxes import centres_and_sizes, corners


class Coder(Protocol):
    def encode(self, boxes: Tensor, priors: Tensor) -> Tensor: ...

    def decode(self, offsets: Tensor, priors: Tensor) -> Tensor: ...


class DeltaCoder:
    """Girshick et al., "R-CNN", 2014: the centre's shift in units of the prior's size, and the log of the growth."""

    MAX_LOG_GROWTH = math.log(1000 / 16)  # keeps exp finite early in training

    def encode(self, boxes: Tensor, priors: Tensor) -> Tensor:
        (centres, sizes), (prior_centres, prior_sizes) = centres_and_sizes(boxes), centres_and_sizes(priors)
        return torch.cat([(centres - prior_centres) / prior_sizes, (sizes / prior_sizes).log()], dim=-1)

    def decode(self, offsets: Tensor, priors: Tensor) -> Tensor:
        shift, growth = offsets.float().split(2, dim=-1)
        centres, sizes = centres_and_sizes(priors)
        return corners(centres + shift * sizes, growth.clamp(max=self.MAX_LOG_GROWTH).exp() * sizes)
