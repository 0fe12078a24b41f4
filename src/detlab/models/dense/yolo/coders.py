"""The YOLOs' boxes. A centre is measured from its cell's top left corner, in cells; sizes differ by version."""

import math
from abc import abstractmethod

import torch
from torch import Tensor

from detlab.models.dense.coders import MAX_LOG_GROWTH, Coder
from detlab.models.dense.priors import Grid
from detlab.ops.boxes import centres_and_sizes, corners


class CellCoder(Coder):
    reach = math.inf
    """How far a box's centre can lie from its cell's, in cells."""

    @abstractmethod
    def encode_sizes(self, sizes: Tensor, grid: Grid) -> Tensor: ...

    @abstractmethod
    def decode_sizes(self, offsets: Tensor, grid: Grid) -> Tensor: ...

    def encode(self, boxes: Tensor, grid: Grid) -> Tensor:
        centres, sizes = centres_and_sizes(boxes)
        return torch.cat(
            [(centres - grid.centres) / grid.cells + 0.5, self.encode_sizes(sizes, grid)], dim=-1
        )

    def decode(self, offsets: Tensor, grid: Grid) -> Tensor:
        places, sizes = offsets.split(2, dim=-1)
        return corners(grid.centres + (places - 0.5) * grid.cells, self.decode_sizes(sizes, grid))


class RootCoder(CellCoder):
    """YOLOv1: the square root of a side's share of the image's, so that an error weighs more in a small box."""

    def __init__(self, image_side: float) -> None:
        self.image_side = image_side

    def encode_sizes(self, sizes: Tensor, grid: Grid) -> Tensor:
        return (sizes / self.image_side).sqrt()

    def decode_sizes(self, offsets: Tensor, grid: Grid) -> Tensor:
        return offsets.square() * self.image_side


class LogCoder(CellCoder):
    """YOLOv2 and v3: centre = cell + sigmoid(t), and size = anchor x exp(t).

    As in Darknet's YOLOv3, a centre's error reaches t without the sigmoid's slope, which makes the gradient of half
    its square that of the cross-entropy. With the slope, centres would learn at most a quarter as fast as sizes.
    """

    reach = 0.5

    def activate(self, raw: Tensor) -> Tensor:
        logits = raw[..., :2]
        return torch.cat([logits.detach().sigmoid() + (logits - logits.detach()), raw[..., 2:]], dim=-1)

    def encode_sizes(self, sizes: Tensor, grid: Grid) -> Tensor:
        return (sizes / grid.sizes).log()

    def decode_sizes(self, offsets: Tensor, grid: Grid) -> Tensor:
        return offsets.clamp(max=MAX_LOG_GROWTH).exp() * grid.sizes


class BoundedCoder(CellCoder):
    """YOLOv5: centre = cell + 2 sigmoid(t) - 0.5, and size = anchor x (2 sigmoid(t))^2."""

    reach = 1.0

    def activate(self, raw: Tensor) -> Tensor:
        places, roots = (2 * raw.sigmoid()).split(2, dim=-1)
        return torch.cat([places - 0.5, roots.square()], dim=-1)

    def encode_sizes(self, sizes: Tensor, grid: Grid) -> Tensor:
        return sizes / grid.sizes

    def decode_sizes(self, offsets: Tensor, grid: Grid) -> Tensor:
        return offsets * grid.sizes
