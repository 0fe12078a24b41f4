"""What every neck promises, and the adapter that keeps the promise for it."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from detlab.ops.convolution import Conv2d
from detlab.structures import Level


def linear_conv(in_channels: int, out_channels: int, size: int, stride: int = 1) -> Conv2d:
    """A convolution initialised to keep its input's variance, as suits one with no activation after it."""
    conv = Conv2d(in_channels, out_channels, size, stride, padding=size // 2)
    nn.init.kaiming_uniform_(conv.weight, a=1)
    assert conv.bias is not None
    nn.init.zeros_(conv.bias)
    return conv


class Neck(nn.Module):
    """Maps the backbone's list of levels to one map of `width` channels for each of the model's strides."""

    def __init__(self, strides: Sequence[int], width: int) -> None:
        super().__init__()
        self.levels = [Level(stride, width) for stride in strides]


class LevelAdapter(nn.Module):
    """Brings any levels to the wanted ones.

    A 1x1 convolution corrects the width. Coarser levels come from a chain of strided convolutions, as
    RetinaNet's P6 and P7 do; finer ones by upsampling.
    """

    def __init__(
        self, given: Sequence[Level], wanted: Sequence[Level], top_channels: int | None = None
    ) -> None:
        """`top_channels` is the width of the `top` map that `forward` gets, if it gets one."""
        super().__init__()
        self.strides = [level.stride for level in given]
        self.wanted = [level.stride for level in wanted]
        width, coarsest = wanted[0].channels, given[-1].stride
        self.sources = {
            stride: next(i for i, level in enumerate(given) if level.stride >= stride)
            for stride in self.wanted
            if stride <= coarsest
        }
        self.projections = nn.ModuleList(
            nn.Identity() if given[i].channels == width else linear_conv(given[i].channels, width, 1)
            for i in self.sources.values()
        )
        halvings = max(0, (self.wanted[-1] // coarsest).bit_length() - 1)
        first = top_channels or given[-1].channels
        self.extras = nn.ModuleList(
            linear_conv(width if i else first, width, 3, stride=2) for i in range(halvings)
        )

    def forward(self, maps: Sequence[Tensor], top: Tensor | None = None) -> list[Tensor]:
        by_stride = {}
        for (stride, source), project in zip(self.sources.items(), self.projections, strict=True):
            x, factor = project(maps[source]), self.strides[source] // stride
            by_stride[stride] = F.interpolate(x, scale_factor=factor) if factor > 1 else x
        x = maps[-1] if top is None else top
        for i, halve in enumerate(self.extras):
            x = by_stride[self.strides[-1] << (i + 1)] = halve(F.relu(x) if i else x)
        return [by_stride[stride] for stride in self.wanted]


class NoNeck(Neck):
    """The backbone's own levels, with nothing passed between them."""

    def __init__(self, given: Sequence[Level], strides: Sequence[int], width: int) -> None:
        super().__init__(strides, width)
        self.adapter = LevelAdapter(given, self.levels)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return self.adapter(maps)
