"""Corner pooling and the prediction module of Law and Deng, "CornerNet", 2018."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from detlab.models.dense.heads import as_rows, output_conv
from detlab.models.layers import conv_norm, conv_norm_act
from detlab.ops.portable import exporting

DOUBLINGS = 10  # for maps of up to 1,024 cells a side


class CornerMaps(NamedTuple):
    """Of both kinds of corner: the top-left ones at index 0, and the bottom-right ones at 1. Cells go row by row."""

    logits: Tensor  # [2, B, P, K]
    embeddings: Tensor  # [2, B, P] float32
    offsets: Tensor  # [2, B, P, 2] float32; x and y from the cell's centre, in cells
    shape: tuple[int, int]  # rows and columns


def corner_pool(x: Tensor, dim: int, towards_end: bool) -> Tensor:
    """The maximum of each cell and all those after it along `dim`, or else of all those before it."""
    if exporting():  # ONNX has no cumulative maximum, so each cell's reach doubles until it spans any map
        cells = torch.arange(x.shape[dim])
        for shift in (2**power for power in range(DOUBLINGS)):
            others = (cells + shift).minimum(cells[-1]) if towards_end else (cells - shift).clamp(min=0)
            x = x.maximum(x.index_select(dim, others))
        return x
    return x.flip(dim).cummax(dim).values.flip(dim) if towards_end else x.cummax(dim).values


def branch(channels: int, width: int, size: int, bias: Tensor) -> nn.Sequential:
    hidden = output_conv(channels, torch.zeros(width), size, std=(2 / channels) ** 0.5 / size)
    return nn.Sequential(hidden, nn.ReLU(inplace=True), output_conv(width, bias, size=1))


class CornerModule(nn.Module):
    """For one kind of corner. A top-left one has its object below it and to its right, so it looks there."""

    def __init__(self, width: int, size: int, class_bias: Tensor, top_left: bool) -> None:
        super().__init__()
        self.top_left, half = top_left, max(1, width // 2)
        self.vertical, self.horizontal = conv_norm_act(width, half, 3), conv_norm_act(width, half, 3)
        self.merge, self.shortcut = conv_norm(half, width, 3), conv_norm(width, width, 1)
        self.smooth = conv_norm_act(width, width, 3)
        self.heat, self.embedding, self.offset = (
            branch(width, width, size, bias) for bias in (class_bias.clone(), torch.zeros(1), torch.zeros(2))
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        pooled = corner_pool(self.vertical(x), 2, self.top_left) + corner_pool(
            self.horizontal(x), 3, self.top_left
        )
        x = self.smooth((self.merge(pooled) + self.shortcut(x)).relu_())
        return [as_rows([y], y.shape[1]) for y in (self.heat(x), self.embedding(x), self.offset(x))]


class CornerHead(nn.Module):
    def __init__(self, width: int, size: int, class_bias: Tensor) -> None:
        """`size` is that of the kernel that begins each branch."""
        super().__init__()
        self.top_left, self.bottom_right = (
            CornerModule(width, size, class_bias, kind) for kind in (True, False)
        )

    def forward(self, x: Tensor) -> CornerMaps:
        logits, embeddings, offsets = map(
            torch.stack, zip(self.top_left(x), self.bottom_right(x), strict=True)
        )
        return CornerMaps(logits, embeddings[..., 0].float(), offsets.float(), (x.shape[2], x.shape[3]))
