"""Stacked hourglasses (Newell et al., 2016), in the three designs of Law et al.: "CornerNet", 2018, and
"CornerNet-Lite", 2019.

The levels are the maps on the last hourglass's way back up, so even the finest has seen the coarsest.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from detlab.models.backbones.adapted import AdaptedBackbone, Classifier, FetchWeights
from detlab.models.backbones.base import levels_in_use
from detlab.models.layers import resize_like
from detlab.structures import Level

PIXEL_MEAN, PIXEL_STD = (0.470, 0.447, 0.408), (0.278, 0.274, 0.289)  # COCO's


def _normed(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


def _activated(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    return _normed(inputs, outputs, size, stride).append(nn.ReLU(inplace=True))


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.branch = _activated(inputs, outputs, 3, stride) + _normed(outputs, outputs, 3)
        self.shortcut = (
            nn.Identity() if (inputs, stride) == (outputs, 1) else _normed(inputs, outputs, 1, stride)
        )

    def forward(self, x: Tensor) -> Tensor:
        return (self.branch(x) + self.shortcut(x)).relu_()


class FireModule(nn.Module):
    """SqueezeNet's, with a depthwise 3x3: squeeze to half the width, and expand by two convolutions side by side."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        half, self.residual = outputs // 2, (inputs, stride) == (outputs, 1)
        self.squeeze, self.norm = _normed(inputs, half, 1), nn.BatchNorm2d(outputs)
        self.pointwise = nn.Conv2d(half, half, 1, stride, bias=False)
        self.depthwise = nn.Conv2d(half, half, 3, stride, 1, groups=half, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        squeezed = self.squeeze(x)
        expanded = self.norm(torch.cat([self.pointwise(squeezed), self.depthwise(squeezed)], dim=1))
        return (expanded + x if self.residual else expanded).relu()


class Design(NamedTuple):
    stacks: int
    stride: int  # of the stem
    widths: Sequence[int]  # of each level
    depth: int  # the blocks on each path of a level
    middle_depth: int
    block: Callable[..., nn.Module]
    learned_upsampling: bool


DESIGNS = {
    "104": Design(2, 4, (256, 256, 384, 384, 384, 512), 2, 4, ResidualBlock, False),
    "54": Design(3, 4, (256, 384, 384, 512), 1, 1, ResidualBlock, False),
    "squeeze": Design(2, 8, (256, 256, 384, 384, 512), 2, 4, FireModule, True),
}


class Hourglass(nn.Module):
    """It comes back up only as far as the level `finest`."""

    def __init__(self, design: Design, finest: int) -> None:
        super().__init__()
        block, widths, steps = design.block, design.widths, list(pairwise(design.widths))

        def same(width: int, count: int) -> nn.Sequential:
            return nn.Sequential(*(block(width, width) for _ in range(count)))

        more = design.depth - 1
        self.down = nn.ModuleList(same(below, more).insert(0, block(own, below, 2)) for own, below in steps)
        self.middle = same(widths[-1], design.middle_depth)
        self.skips = nn.ModuleList(same(own, design.depth) for own, _ in steps[finest:])
        self.up = nn.ModuleList(same(below, more).append(block(below, own)) for own, below in steps[finest:])
        self.enlargements = nn.ModuleList(
            nn.ConvTranspose2d(own, own, 4, 2, 1) if design.learned_upsampling else nn.Identity()
            for own, _ in steps[finest:]
        )
        self.finest, self.output = finest, nn.Identity() if finest else _activated(widths[0], widths[0], 3)

    def forward(self, x: Tensor) -> list[Tensor]:
        """A map for each level: from the way up, and for those that it does not reach, from the way down."""
        maps = [x, *(x := down(x) for down in self.down)]
        maps[-1] = self.middle(x)
        for index in reversed(range(len(self.up))):
            level = self.finest + index
            own, below = (
                self.skips[index](maps[level]),
                self.enlargements[index](self.up[index](maps[level + 1])),
            )
            # Doubling an odd side's half overshoots by a cell.
            maps[level] = own + resize_like(below[:, :, : own.shape[2], : own.shape[3]], own)
        return [self.output(maps[0]), *maps[1:]]


class Junction(nn.Module):
    """The next hourglass starts from the sum of what the last one was given and what it gave."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.given, self.gave = _normed(width, width, 1), _normed(width, width, 1)
        self.block = ResidualBlock(width, width)

    def forward(self, given: Tensor, gave: Tensor) -> Tensor:
        return self.block((self.given(given) + self.gave(gave)).relu_())


class StackedHourglasses(nn.Module):
    def __init__(self, design: Design, finest: int, levels: int) -> None:
        super().__init__()
        width, self.levels = design.widths[0], levels
        self.stem = nn.Sequential(_activated(3, width // 2, 7, 2), ResidualBlock(width // 2, width, 2))
        if design.stride == 8:
            self.stem.append(ResidualBlock(width, width, 2))
        self.hourglasses = nn.ModuleList(
            Hourglass(design, each) for each in [0] * (design.stacks - 1) + [finest]
        )
        self.junctions = nn.ModuleList(Junction(width) for _ in range(design.stacks - 1))

    def each(self, pixels: Tensor) -> list[list[Tensor]]:
        x = self.stem(pixels)
        stacks = [self.hourglasses[0](x)]
        for junction, hourglass in zip(self.junctions, self.hourglasses[1:], strict=True):
            x = junction(x, stacks[-1][0])
            stacks.append(hourglass(x))
        return stacks

    def forward(self, pixels: Tensor) -> list[Tensor]:
        return self.each(pixels)[-1][: self.levels]


class HourglassBackbone(AdaptedBackbone):
    network: StackedHourglasses

    def __init__(
        self,
        strides: Sequence[int],
        fetch_weights: FetchWeights,
        *,
        design: Literal[104, 54, "squeeze"] = 104,
        stacks: PositiveInt | Literal["auto"] = "auto",
        width_multiple: PositiveFloat = 1.0,
        **options: Any,
    ) -> None:
        chosen = DESIGNS[str(design)]
        widths = [8 * max(1, round(width * width_multiple / 8)) for width in chosen.widths]
        self.stacks = chosen.stacks if stacks == "auto" else stacks
        chosen = chosen._replace(widths=widths, stacks=self.stacks)
        levels = [Level(chosen.stride << index, width) for index, width in enumerate(widths)]
        finest = levels_in_use([level.stride for level in levels], strides)[0]
        classifier = Classifier(
            "the hourglass",
            levels,
            PIXEL_MEAN,
            PIXEL_STD,
            None,
            lambda count, _: StackedHourglasses(chosen, finest, count),
        )
        super().__init__(classifier, strides, fetch_weights, **options)
        self.takes_feedback = False

    def each_stack(self, images: Tensor, sizes: Tensor) -> list[list[Tensor]]:
        return [[maps[i] for i in self.stages] for maps in self.network.each(self.normalise(images, sizes))]
