"""YOLOv1's head: convolutions down to S x S cells, and fully connected layers over all of them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from detlab.models.backbones.darknet import LEAKY
from detlab.models.dense.heads import HeadOutputs
from detlab.models.layers import conv_norm_act

type Halving = Literal["convolution", "pooling"]
"""YOLOv1's second added convolution has stride 2; Fast YOLO pools before its first."""


def resample_images(x: Tensor, extents: Tensor, side: int) -> Tensor:
    """[B, C, H, W] -> [B, C, side, side], from each image's own `extents` [B, 2]: its height and width in cells.

    Bilinear and antialiased. So a cell covers the same part of an image whatever its batch is padded to.
    """
    rows, columns = (_weights(extents[:, axis], x.shape[2 + axis], side).to(x.dtype) for axis in (0, 1))
    by_row = (rows @ x.permute(0, 2, 3, 1).flatten(2)).unflatten(2, (x.shape[3], -1))
    return (columns[:, None] @ by_row).permute(0, 3, 1, 2)


def _weights(extents: Tensor, given: int, wanted: int) -> Tensor:
    """[B, wanted, given], each row summing to 1."""
    step = extents[:, None, None] / wanted
    last = extents.ceil().clamp(max=given)[:, None, None] - 1
    sources = torch.arange(given, device=extents.device)
    places = (torch.arange(wanted, device=extents.device)[:, None] + 0.5) * step - 0.5
    distances = (places.clamp(min=0).minimum(last) - sources).abs()
    weights = (1 - distances / step.clamp(min=1)).clamp(min=0) * (sources <= last)
    return weights / weights.sum(2, keepdim=True)


class CellwiseLinear(nn.Linear):
    """A fully connected layer that starts by treating every cell alike and alone, as a 1x1 convolution would.

    The layers before it then learn from all cells at once. Adam moves each weight by the same step, and nearly all
    of these join two different cells, so the input is scaled down and the first weights up, to slow their drift.
    """

    def __init__(self, cells: int, block: Tensor) -> None:
        """`block` [outputs, inputs] is the map that each cell starts with."""
        super().__init__(cells * block.shape[1], cells * block.shape[0])
        self.input_scale = 1 / cells
        self.weight = nn.Parameter(torch.kron(torch.eye(cells), block / self.input_scale))
        nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x * self.input_scale)


class ConnectedHead(nn.Module):
    """Reads a map of 2S x 2S. Each cell has `boxes` boxes with a confidence each, and one set of class outputs."""

    def __init__(
        self,
        channels: Sequence[int],
        halving: Halving,
        hidden: Sequence[int] | Literal["auto"],
        dropout: float,
        side: int,
        boxes: int,
        class_bias: Tensor,
    ) -> None:
        """`channels` are the input's, and then each convolution's."""
        super().__init__()
        self.cells, self.boxes = side**2, boxes
        self.convolutions = nn.Sequential(*([nn.MaxPool2d(2)] if halving == "pooling" else []))
        for index, (before, after) in enumerate(pairwise(channels)):
            stride = 2 if halving == "convolution" and index == 1 else 1
            self.convolutions.append(conv_norm_act(before, after, 3, stride, LEAKY))

        cell_as_box = torch.tensor([0.5, 0.5, side**-0.5, side**-0.5, 0])
        bias, width = torch.cat([cell_as_box.repeat(boxes), class_bias]), channels[-1]
        layers: list[nn.Linear]
        if hidden == "auto":
            layers = [CellwiseLinear(self.cells, torch.eye(width))]
            # Each output starts with a spread like its target's. That of a size's root is far the smallest.
            spreads = torch.tensor([0.15, 0.15, 0.03, 0.03, 0.15] * boxes + [0.2] * len(class_bias))
            block = torch.randn(len(bias), width) * spreads[:, None] / width**0.5
            self.output: nn.Linear = CellwiseLinear(self.cells, block)
        else:
            layers = [nn.Linear(*sizes) for sizes in pairwise([self.cells * width, *hidden])]
            self.output = nn.Linear(hidden[-1], self.cells * len(bias))
        self.output.bias = nn.Parameter(bias.repeat(self.cells))
        self.hidden = nn.Sequential(
            *(step for layer in layers for step in (layer, LEAKY())), nn.Dropout(dropout)
        )

    def forward(self, levels: Sequence[Tensor]) -> HeadOutputs:
        features = self.convolutions(levels[0]).permute(0, 2, 3, 1).flatten(1)
        cells = self.output(self.hidden(features)).unflatten(1, (self.cells, -1))
        boxes = cells[..., : 5 * self.boxes].reshape(len(cells), -1, 5)
        logits = cells[..., None, 5 * self.boxes :].expand(-1, -1, self.boxes, -1).flatten(1, 2)
        return HeadOutputs(logits, boxes[..., :4], boxes[..., 4])
